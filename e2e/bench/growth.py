"""Whether quorate's costs grow faster than its work. Apache has no part in these."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from e2e.bench.contest import SETTINGS, Method
from e2e.bench.load import load, resident_mib, running
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server

MIB = 1 << 20
NEVER = str(10**9)
CHURN_S = 15


@dataclass(frozen=True)
class Growth:
    name: str
    unit: str
    base: float
    grown: float


@contextmanager
def started(voters: int = 1, settings: dict[str, str] | None = None) -> Iterator[Ensemble]:
    with (
        tempfile.TemporaryDirectory() as directory,
        Ensemble(
            Server.QUORATE, Path(directory), voters=voters, settings=SETTINGS | (settings or {})
        ) as ensemble,
    ):
        yield ensemble.start()


def nodes(method: Method, count: int, shape: str) -> dict[tuple[str, str], float]:
    with started() as ensemble:
        member, flags = ensemble.members[0], f"--nodes {count} {shape} --keep"
        empty = resident_mib(member)
        filling = load(member.address, f"fill {flags}")
        memory = (resident_mib(member) - empty) * MIB / count
        mixed = f"mixed {flags} --filled --seconds {method.seconds}"
        rate = load(member.address, mixed).per_second
    return {
        ("memory for each", "bytes"): memory,
        ("time for a create", "ns"): 1e9 / filling.per_second,
        ("time for a request, 90% getData", "ns"): 1e9 / rate,
    }


def watches(count: int) -> dict[tuple[str, str], float]:
    with started() as ensemble:
        member, flags = ensemble.members[0], f"--nodes {count} --keep"
        load(member.address, f"fill {flags}")
        member.terminate()
        ensemble.start()
        before = resident_mib(member)
        with running(member.address, f"watch {flags} --filled --seconds 1") as run:
            memory = (resident_mib(member) - before) * MIB / count
    return {("memory for each", "bytes"): memory, ("time to set one", "ns"): 1e9 / run.per_second}


def size(method: Method) -> Iterator[Growth]:
    cases: list[tuple[str, int, Callable[[int], dict[tuple[str, str], float]]]] = [
        ("znodes", 10_000_000, lambda count: nodes(method, count, "")),
        (
            "children of one parent",
            1_000_000,
            lambda count: nodes(method, count, f"--per-parent {count}"),
        ),
        ("watches", 1_000_000, watches),
    ]
    for what, count, measure in cases:
        rounds = [(measure(count // 10), measure(count)) for _ in range(method.rounds)]
        for name, unit in rounds[0][0]:
            yield Growth(
                f"{count // 10:,} to {count:,} {what}: {name}",
                unit,
                median(base[name, unit] for base, _ in rounds),
                median(grown[name, unit] for _, grown in rounds),
            )


def snapshots(method: Method) -> Iterator[Growth]:
    flags = "--nodes 1000000 --keep"
    mixed = f"mixed {flags} --filled --seconds {method.seconds}"
    with (
        started(settings={"snapCount": NEVER, "snapSizeLimitInKb": "-1"}) as never,
        started(settings={"snapCount": "1000"}) as always,
    ):
        members = never.members + always.members
        for member in members:
            load(member.address, f"fill {flags}")
        rounds = [[load(it.address, mixed).p99_ms for it in members] for _ in range(method.rounds)]
        written = [it.log.read_text().count("wrote a snapshot") for it in members]
        assert written[0] == 0, written
        assert written[1] > method.rounds, written
    tails = map(median, zip(*rounds, strict=True))
    yield Growth("p99 with a million znodes: no snapshot, to one after another", "ms", *tails)


def churn(_: Method) -> Iterator[Growth]:
    with started(voters=3) as ensemble:
        memory = []
        for _round in range(8):
            load(ensemble.connect_string, f"churn --seconds {CHURN_S} --warm-up-seconds 0 --keep")
            memory.append(max(map(resident_mib, ensemble.members)))
    name = f"memory under churn of sessions, nodes and watches: {2 * CHURN_S} s, to {8 * CHURN_S} s"
    yield Growth(name, "MiB", memory[1], memory[-1])


def audit(method: Method) -> Iterator[Growth]:
    with started(3) as plain, tempfile.TemporaryDirectory() as directory, started(3) as audited:
        for member in audited.members:
            member.settings |= {
                "quorate.audit": "json",
                "quorate.audit.file": f"{directory}/{member.id}",
            }
            member.restart()
        writes = f"mixed --reads 0 --seconds {method.seconds}"
        both = [plain, audited.start()]
        rounds = [
            [load(it.connect_string, writes).per_second for it in both]
            for _ in range(method.rounds)
        ]
    yield Growth("setData: audit off, to on", "/s", *map(median, zip(*rounds, strict=True)))


GROWTHS: dict[str, Callable[[Method], Iterator[Growth]]] = {
    each.__name__: each for each in (size, snapshots, churn, audit)
}
