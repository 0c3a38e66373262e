"""Builds a copy of the simulator in which each rule can be broken, and breaks them one at a time.

The switches exist only in that copy. It prints a table, and fails if a fault goes unnoticed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from e2e.harness.tools import REPOSITORY
from e2e.mutations import bridge
from e2e.mutations.table import MUTATIONS

WORKSPACE = ["Cargo.toml", "Cargo.lock", "server", "operator", "e2e"]
SWITCH = """
fn broken(number: usize) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("BROKEN").ok()?.parse().ok());
    *CHOSEN == Some(number)
}
"""


def build(copy: Path) -> Path:
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir(parents=True)
    subprocess.run(["cp", "-Rp", *WORKSPACE, copy], cwd=REPOSITORY, check=True)
    for number, mutation in enumerate(MUTATIONS):
        file = copy / "server/core" / mutation.file
        new = mutation.new.replace("BROKEN", f"crate::broken({number})")
        file.write_text(file.read_text().replace(mutation.old, new))
    for crate in {Path(mutation.file).parts[0] for mutation in MUTATIONS}:
        root = copy / "server/core" / crate / "src/lib.rs"
        root.write_text("#![allow(unused_parens)]\n" + root.read_text() + SWITCH)
    target = copy.parent / "target"
    cargo = ["cargo", "build", "--profile", "sim", "-p", "quorate-sim", "--target-dir"]
    subprocess.run([*cargo, target], cwd=copy, check=True)
    return target / "sim/quorate-sim"


def first_failure(simulator: Path, seeds: int, broken: int) -> tuple[str, str] | None:
    """The seed, and the check that failed."""
    environment = {**os.environ, "BROKEN": str(broken)}
    command = [str(simulator), "0", str(seeds)]
    if MUTATIONS[broken] in bridge.MUTATIONS:
        command.append("--bridge")
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    found = re.search(r"^seed (\d+) FAILED check (\w+)", output.stdout, re.MULTILINE)
    return (found[1], found[2]) if found else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20_000, help="the most to try for each")
    parser.add_argument("only", type=int, nargs="*", help="positions in the table, from 0")
    arguments = parser.parse_args()
    simulator = build(REPOSITORY / "target/mutations/workspace")

    missed = 0
    print("| ZOOKEEPER- | Fault | Check that fails | First seed |\n|---|---|---|---|")
    for number in arguments.only or range(len(MUTATIONS)):
        failure = first_failure(simulator, arguments.seeds, number)
        if failure is None:
            missed += 1
        else:
            # It counts only if that seed passes with nothing broken.
            baseline = subprocess.run([simulator, failure[0]], capture_output=True, check=False)
            assert baseline.returncode == 0, baseline.stdout
        seed, check = failure or ("-", "NONE")
        mutation = MUTATIONS[number]
        print(f"| {mutation.bugs} | {mutation.fault} | {check} | {seed} |", flush=True)
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
