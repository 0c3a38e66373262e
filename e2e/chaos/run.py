"""One run, inside the namespace that __main__.py makes."""

import argparse
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from e2e.chaos.nemesis import Nemesis
from e2e.chaos.network import Network
from e2e.chaos.workload import History, Workload
from e2e.harness import tools
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for

# Snapshots every few seconds, so that faults also meet them.
SETTINGS = {"snapCount": "200"}
RECONNECTION = {"max_tries": -1, "delay": 0.05, "max_delay": 0.5}


def checker() -> Path:
    return tools.built("QUORATE_CHECKER", "quorate-linearizability")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m e2e.chaos")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--members", type=int, choices=[3, 5, 7], default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    parser.add_argument("--server", type=Server, choices=list(Server), default=Server.QUORATE)
    parser.add_argument("--directory", type=Path, help="an empty one, for the history and the logs")
    return parser.parse_args()


def inject_faults(
    nemesis: Nemesis, workload: Workload, rng: random.Random, duration_s: float
) -> None:
    started = time.monotonic()
    inflicted: Counter[str] = Counter()
    for fault in nemesis.faults():
        if time.monotonic() - started > duration_s:
            break
        victim = nemesis.victim()
        print(f"{time.strftime('%X')} {fault.__name__} member {victim.id}", flush=True)
        inflicted[fault.__name__] += 1
        fault(victim)
        time.sleep(rng.uniform(0.3, 5))
        nemesis.heal()
        # Sometimes the next fault strikes while the members are still recovering from this one.
        if rng.random() < 0.3:
            time.sleep(rng.uniform(0, 0.3))
        else:
            await_progress(workload.history)
    print(f"{inflicted.total()} faults: {dict(inflicted)}")


def await_progress(history: History) -> None:
    wanted = history.counts["written"] + 10
    wait_for("writes to resume", lambda: history.counts["written"] >= wanted)


def run(arguments: argparse.Namespace, directory: Path, history: History) -> None:
    rng, duration_s = random.Random(arguments.seed), arguments.minutes * 60
    network = Network(arguments.members)
    with Ensemble(
        arguments.server,
        directory,
        voters=arguments.members,
        settings=SETTINGS,
        hosts=network.hosts,
    ) as ensemble:
        connect = partial(ensemble.start().client, connection_retry=RECONNECTION)
        # Clients that cannot leave their member are the ones that a deposed leader could mislead.
        clients = [connect(member, timeout_s=10) for member in ensemble.members]
        clients += [connect(timeout_s=timeout_s) for timeout_s in (4, 4, 10)]
        workload = Workload(history, clients[0], duration_s)
        threads = ThreadPoolExecutor(len(clients))
        drivers = [threads.submit(workload.drive, c, random.Random(rng.random())) for c in clients]
        try:
            inject_faults(Nemesis(ensemble, network, rng), workload, rng, duration_s)
        finally:
            workload.finished.set()
        ensemble.start()
        for driver in drivers:
            driver.result(timeout=120)

        # An acknowledged write that was lost, on any member, makes one of these reads illegal.
        for member in ensemble.members:
            client = connect(member)
            for register in workload.registers:
                wait_for("a read", lambda: workload.read(client, register) is not None)  # noqa: B023
            member.check_alive()


def main() -> int:
    arguments = parse_arguments()
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)
    directory = arguments.directory or Path(tempfile.mkdtemp(prefix="quorate-chaos-"))
    directory.mkdir(parents=True, exist_ok=True)
    print(f"seed {arguments.seed}; the history and the members' files are in {directory}")
    with (directory / "history.jsonl").open("x") as file:
        history = History(file)
        run(arguments, directory, history)
    print(f"{history.counts.total()} operations: {dict(history.counts)}", flush=True)
    return subprocess.run([checker(), file.name]).returncode


if __name__ == "__main__":
    sys.exit(main())
