"""The rows that need nothing but the generator and three members."""

from e2e.bench.contest import Through, Workload
from e2e.bench.floors import Floor

WRITES = "mixed --reads 0"
ALONE = "--connections 1 --in-flight 1"
MANY_CLIENTS = "mixed --connections 256 --in-flight 1"

HEADLINE = [
    Workload("setData, 32 connections x 32 in flight", WRITES, Floor.THREAD),
    Workload("90% getData, the same", "mixed --reads 90", Floor.INLINE),
    Workload("getData, the same", "mixed --reads 100", Floor.INLINE),
    Workload("90% getData, 256 connections x 1", MANY_CLIENTS, Floor.INLINE),
    Workload(
        "90% getData, 2,560 connections x 1", "mixed --connections 2560 --in-flight 1", Floor.INLINE
    ),
    Workload(
        "one reader, one at a time", f"mixed --reads 100 {ALONE}", Floor.INLINE, Through.FOLLOWER
    ),
    Workload(
        "one writer, one at a time, through a follower",
        f"{WRITES} {ALONE}",
        Floor.INLINE,
        Through.FOLLOWER,
    ),
    Workload("the same, at the leader", f"{WRITES} {ALONE}", Floor.INLINE, Through.LEADER),
    Workload("lock handovers among 100 contenders", "lock --connections 100", Floor.THREAD),
    Workload(
        "one change to 10,000 watchers",
        "fan-out --connections 10000",
        Floor.INLINE,
        milliseconds=lambda run: run.p50_ms,
    ),
    Workload(
        "10,000 sessions connect at once",
        "connect --connections 10000",
        Floor.INLINE,
        milliseconds=lambda run: run.seconds * 1e3,
    ),
    Workload(
        "1 ms each way between members: 90% getData, 256 x 1",
        MANY_CLIENTS,
        Floor.INLINE,
        delays_peers=True,
    ),
    Workload(
        "1 ms each way between members: one writer, through a follower",
        f"{WRITES} {ALONE}",
        Floor.INLINE,
        Through.FOLLOWER,
        delays_peers=True,
    ),
]

VARIETY = [
    Workload("setData of 1 KiB", f"{WRITES} --value-bytes 1024"),
    Workload("create and delete", "create-delete"),
    Workload("multi of 10 setData", "multi"),
    Workload(
        "getChildren of 100,000",
        f"children --nodes 100000 --per-parent 100000 {ALONE}",
        milliseconds=lambda run: run.p50_ms,
    ),
    Workload(
        "setData of 100 KiB, 8 x 8",
        f"{WRITES} --value-bytes 102400 --nodes 100 --connections 8 --in-flight 8",
    ),
]
