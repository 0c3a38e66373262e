"""Apache and quorate from one zoo.cfg, and the floor, which take the same load in turn."""

import enum
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2e.bench.floors import Floor, FloorEnsemble
from e2e.bench.load import Run, load, processor_s
from e2e.bench.network import DELAY_MS, delayed
from e2e.bench.table import Figure, Row
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for

SETTINGS = {"autopurge.purgeInterval": "1", "clientPortListenBacklog": "4096"}
# The start of each run, which is not measured.
LEAD_IN_S = 0.5
# The servers are at rest once they use no more than one tick of the processor's clock in this time.
REST_S, TICK_S = 0.15, 0.01

Contender = Server | Floor


@dataclass(frozen=True)
class Method:
    rounds: int
    seconds: int
    warm_up_s: int


class Through(enum.Enum):
    """Where the leader is differs between ensembles, and a follower is one hop further."""

    ALL = enum.auto()
    LEADER = enum.auto()
    FOLLOWER = enum.auto()


@dataclass(frozen=True)
class Workload:
    name: str
    flags: str
    floor: Floor | None = None
    through: Through = Through.ALL
    # The time to show, in place of the rate and its p99.
    milliseconds: Callable[[Run], float] | None = None
    delays_peers: bool = False

    def figure(self, runs: Sequence[Run]) -> Figure:
        cores = [run.generator_cores for run in runs]
        if self.milliseconds:
            return Figure([self.milliseconds(run) for run in runs], (), cores)
        return Figure([run.per_second for run in runs], [run.p99_ms for run in runs], cores)


class Contest:
    def __init__(self, method: Method, ensembles: dict[Server, Ensemble]) -> None:
        self.method, self.ensembles = method, ensembles
        self.floors: dict[Floor, FloorEnsemble] = {}
        # What each is reached at, and how.
        self.servers = {server: each.connect_string for server, each in ensembles.items()}
        self.flags = ""

    def start(self) -> None:
        for ensemble in self.ensembles.values():
            ensemble.start()

    def load(self, contender: Contender, flags: str, through: Through = Through.ALL) -> Run:
        run = load(self._addresses(contender, through), f"{flags} {self.flags}")
        print(f"{contender}: {flags}: {run}", file=sys.stderr)
        return run

    def warm_up(self, *workloads: Workload) -> None:
        """The workloads share the time. Only a JVM has anything to gain."""
        distinct = dict.fromkeys(workload.flags for workload in workloads)
        seconds = max(1, self.method.warm_up_s // len(distinct))
        for flags in distinct:
            # A workload that is done once, as `connect` is, ends early.
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                self.load(Server.APACHE, f"{flags} --seconds {seconds} --warm-up-seconds 0")

    def settle(self) -> None:
        """Waits out what the last run left: closing sessions, snapshots, a JVM's compiler."""
        members = [member for each in self.ensembles.values() for member in each.members]
        processes = [member.process for member in members if member.process]
        processes += [process for each in self.floors.values() for process in each.processes]

        def is_at_rest() -> bool:
            before = sum(map(processor_s, processes))
            os.sync()
            time.sleep(REST_S)
            return sum(map(processor_s, processes)) - before < 1.5 * TICK_S

        wait_for("the servers to come to rest", is_at_rest)

    def measure(self, workload: Workload) -> Row:
        flags = f"{workload.flags} --seconds {self.method.seconds} --warm-up-seconds {LEAD_IN_S}"
        contenders: list[Contender] = [Server.APACHE, Server.QUORATE]
        contenders += [workload.floor] if workload.floor else []
        runs: dict[Contender, list[Run]] = {contender: [] for contender in contenders}
        with ExitStack() as stack:
            delay = stack.enter_context(delayed(self._ports())) if workload.delays_peers else None
            for contender in contenders * self.method.rounds:
                self.settle()
                with _checked(delay, runs[contender]):
                    runs[contender].append(self.load(contender, flags, workload.through))
                assert runs[contender][-1].per_second > 0, "nothing completed; raise --seconds"
        unit = "ms" if workload.milliseconds else "/s"
        return Row(workload.name, unit, *map(workload.figure, runs.values()))

    def _addresses(self, contender: Contender, through: Through) -> str:
        if isinstance(contender, Floor):
            addresses = self.floors[contender].addresses
            if through is Through.ALL:
                return ",".join(addresses)
            return addresses[0 if through is Through.LEADER else 1]
        if through is Through.ALL:
            return self.servers[contender]
        ensemble = self.ensembles[contender]
        return (ensemble.leader() if through is Through.LEADER else ensemble.followers()[0]).address

    def _ports(self) -> Iterator[int]:
        """Those on which members talk to one another."""
        yield from (floor.leader_port for floor in self.floors.values())
        for ensemble in self.ensembles.values():
            for member in ensemble.members:
                yield from map(int, member.settings[f"server.{member.id}"].split(":")[1:3])


@contextmanager
def _checked(delay: subprocess.Popen[bytes] | None, runs: list[Run]) -> Iterator[None]:
    """Checks that the run went through the delay, if there is one, and tells what that cost."""
    if delay is None:
        yield
        return
    began, used = time.monotonic(), processor_s(delay)
    yield
    assert runs[-1].p99_ms >= 2 * DELAY_MS, "writes took less than one round trip between members"
    cores = (processor_s(delay) - used) / (time.monotonic() - began)
    print(f"the delay used {cores:.0%} of a core", file=sys.stderr)


@contextmanager
def contest(
    method: Method, settings: dict[str, str] | None = None, **options: Any
) -> Iterator[Contest]:
    """`options` are those of an ensemble. Nothing runs until `start`."""
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        ensembles = {
            server: stack.enter_context(
                Ensemble(
                    server, Path(directory, server), settings=SETTINGS | (settings or {}), **options
                )
            )
            for server in Server
        }
        yield Contest(method, ensembles)
