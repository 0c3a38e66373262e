"""Two ensembles from one zoo.cfg, which take the same load alternately."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from e2e.bench.load import Run, load
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server

SETTINGS = {"autopurge.purgeInterval": "1", "clientPortListenBacklog": "4096"}


@dataclass(frozen=True)
class Method:
    rounds: int
    seconds: int
    warm_up_s: int


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    apache: float
    quorate: float
    # Apache's, then quorate's.
    p99_ms: tuple[float, float] | None = None

    @property
    def speedup(self) -> float:
        """How many times better quorate is. More is better only for a rate."""
        if self.unit == "/s":
            return self.quorate / self.apache
        return self.apache / self.quorate if self.quorate else float("inf")


class EnsemblePair:
    def __init__(self, method: Method, ensembles: dict[Server, Ensemble]) -> None:
        self.method, self.ensembles = method, ensembles
        # What each is reached at, and how.
        self.servers = {server: each.connect_string for server, each in ensembles.items()}
        self.flags = ""

    def start(self) -> None:
        for ensemble in self.ensembles.values():
            ensemble.start()

    def load(self, server: Server, flags: str) -> Run:
        run = load(self.servers[server], f"{flags} {self.flags}")
        print(f"{server}: {flags}: {run}", file=sys.stderr)
        return run

    def warm_up(self) -> None:
        """Only a JVM has anything to gain."""
        self.load(Server.APACHE, f"mixed --reads 50 --seconds {self.method.warm_up_s}")

    def alternate(self, measure: Callable[[Server], Any]) -> tuple[list[Any], list[Any]]:
        pairs = [
            (measure(Server.APACHE), measure(Server.QUORATE)) for _ in range(self.method.rounds)
        ]
        return [theirs for theirs, _ in pairs], [ours for _, ours in pairs]

    def rate(self, name: str, flags: str) -> Row:
        theirs, ours = self._runs(flags)
        rates = [median(run.per_second for run in runs) for runs in (theirs, ours)]
        tails = [median(run.p99_ms for run in runs) for runs in (theirs, ours)]
        return Row(name, "/s", rates[0], rates[1], (tails[0], tails[1]))

    def time(self, name: str, flags: str, milliseconds: Callable[[Run], float]) -> Row:
        theirs, ours = self._runs(flags)
        return Row(name, "ms", median(map(milliseconds, theirs)), median(map(milliseconds, ours)))

    def _runs(self, flags: str) -> tuple[list[Run], list[Run]]:
        return self.alternate(
            lambda server: self.load(server, f"{flags} --seconds {self.method.seconds}")
        )


@contextmanager
def ensemble_pair(
    method: Method, settings: dict[str, str] | None = None, **options: Any
) -> Iterator[EnsemblePair]:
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
        yield EnsemblePair(method, ensembles)
