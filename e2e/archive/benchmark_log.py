"""Times listing, restoring and compacting a week of archived log, in a store with latency."""

import argparse
import re
import sys
import tempfile
import time
from contextlib import redirect_stdout
from datetime import timedelta
from pathlib import Path

from e2e.archive.command import Quorate
from e2e.archive.memory_store import URL, MemoryStore
from e2e.archive.steady_writes import INTERVAL, PATH, WRITES_PER_SEGMENT, write_archive
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server

DAY = timedelta(days=1)


def measure(quorate: Quorate, *arguments: str | Path) -> tuple[float, int]:
    """Seconds, and peak MiB. `wait4` would count this process's memory, which holds the store."""
    started, peak_kib = time.monotonic(), 0
    with quorate.start(*arguments, "--from", URL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.01)
        assert process.returncode == 0, process.communicate()[0]
    return time.monotonic() - started, peak_kib // 1024


def show(task: str, objects: int, seconds: float, peak_mib: int, segments: int) -> None:
    each = f"{1000 * seconds / segments:.3f} ms"
    print(f"| {task} | {objects:,} | {seconds:.1f} s | {each} | {peak_mib} MiB |", flush=True)


def run(directory: Path, days: int, latency_ms: int) -> None:
    per_day = DAY // INTERVAL
    with MemoryStore() as store:
        original = Ensemble(Server.QUORATE, directory / "original", voters=1)
        with original, redirect_stdout(sys.stderr):
            start = write_archive(original, store, days * per_day).start
        quorate, store.latency_s = Quorate(store.environment), latency_ms / 1000

        def command(task: str, *arguments: str) -> None:
            show(task, len(store.segments()), *measure(quorate, *arguments), days * per_day)

        def recover(count: int) -> None:
            """Until a client has read from a member that was started on the restored directory."""
            place, moment = Path(tempfile.mkdtemp(dir=directory)), start + count * DAY
            with Ensemble(Server.QUORATE, place / "restored", voters=1) as ensemble:
                flags = ["--time", moment.isoformat(), "--into", ensemble.members[0].data_directory]
                started = time.monotonic()
                _, peak_mib = measure(quorate, "restore", *map(str, flags))
                version = ensemble.start().client().exists(PATH).version
                seconds = time.monotonic() - started
            assert version == count * per_day * WRITES_PER_SEGMENT
            task = f"Recover with {count * 24} hours of log"
            show(task, len(store.segments()), seconds, peak_mib, count * per_day)

        print("| Task | Objects in the log | Time | For each 2 s of log | Peak memory |")
        print("|---|---|---|---|---|")
        command("`backup list`", "backup", "list")
        recover(1)
        command("`backup compact`", "backup", "compact")
        command("`backup list`", "backup", "list")
        recover(1)
        recover(days)
        command("`history`, all of it", "history", PATH, "--limit=1", "--values")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--latency-ms", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        run(Path(directory), arguments.days, arguments.latency_ms)


if __name__ == "__main__":
    main()
