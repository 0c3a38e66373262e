"""Clients that go on working through a move, and notice what they must not."""

import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kazoo.client import KazooClient
from kazoo.retry import KazooRetry

from e2e.chaos.run import checker
from e2e.chaos.workload import History, Workload
from e2e.clients.programs import Java
from e2e.harness.ensemble import PROMPT_RECONNECTION
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import apache_classpath
from e2e.harness.waiting import PATIENCE_S, wait_for

LONGEST_RUN_S = 300


class Application:
    """A kazoo session with an ephemeral node and a watch."""

    def __init__(self, address: str, name: str) -> None:
        self.client = KazooClient(address, timeout=40, connection_retry=PROMPT_RECONNECTION)
        self.client.start(PATIENCE_S)
        self.states: list[str] = []
        self.client.add_listener(self.states.append)
        self.path = self.client.create(f"/registry/{name}", ephemeral=True, makepath=True)
        self.session = self.client.client_id[0]
        self.seen: list[int] = []
        self.client.DataWatch(
            "/signal", lambda _, stat: self.seen.append(stat.mzxid if stat else 0)
        )

    def close(self) -> None:
        self.client.stop()
        self.client.close()


class Applications:
    def __init__(
        self, rivals: InteractiveProgram, members: list[Application], history: History
    ) -> None:
        self.rivals, self.members, self.history = rivals, members, history
        self._verdict = rivals.read_until("^overlaps: ")[-1]
        assert (
            self._verdict.startswith("overlaps: 0, lost: 0") and self._verdict.count("rival") == 1
        )

    def check(self) -> None:
        """Everyone gets on, with the sessions, the watches and the leader that they began with."""
        self.rivals.send_line("check")
        assert self.rivals.read_until("^overlaps: ")[-1] == self._verdict
        retry, client = KazooRetry(max_tries=-1, deadline=PATIENCE_S), self.members[0].client
        retry(client.ensure_path, "/signal")
        zxid = retry(client.set, "/signal", str(time.time()).encode()).mzxid
        wait_for("every watch", lambda: all(zxid in member.seen for member in self.members))
        for member in self.members:
            assert retry(client.exists, member.path).ephemeralOwner == member.session
            assert "LOST" not in member.states and member.seen == sorted(member.seen)
        wanted = self.history.counts["written"] + 5
        wait_for("more writes", lambda: self.history.counts["written"] >= wanted)

    def disconnections(self) -> list[int]:
        return [member.states.count("SUSPENDED") for member in self.members]


@contextmanager
def applications(addresses: Sequence[str], directory: Path) -> Iterator[Applications]:
    """A Curator and a kazoo client at each address. Their history is checked at the end."""
    java, path = Java.compile(apache_classpath(), directory, "Rivals"), directory / "history.jsonl"
    with ExitStack() as stack:
        history = History(stack.enter_context(path.open("x")))
        members = [Application(address, str(index)) for index, address in enumerate(addresses)]
        for member in members:
            stack.callback(member.close)
        rivals = stack.enter_context(InteractiveProgram(java.command("Rivals", *addresses)))
        workload = Workload(history, members[0].client, LONGEST_RUN_S)
        threads = ThreadPoolExecutor()
        drivers = [
            threads.submit(workload.drive, it.client, random.Random(seed))
            for seed, it in enumerate(members)
        ]
        try:
            yield Applications(rivals, members, history)
        finally:
            workload.finished.set()
        for driver in drivers:
            driver.result(PATIENCE_S)
        # An acknowledged write that was lost makes one of these reads illegal.
        for register in workload.registers:
            assert workload.read(members[0].client, register) is not None
    subprocess.run([checker(), path], check=True)
