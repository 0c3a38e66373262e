"""The least that a row can cost on this machine. floor/src/main.rs describes the program."""

import enum
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2e.harness import tools

# What ZooKeeper stores of a Stat: six longs and three ints.
STAT_BYTES = 60


class Floor(enum.StrEnum):
    """Where the floor syncs its log. Each row names the way that is faster for it."""

    INLINE = "inline"
    THREAD = "thread"


@dataclass(frozen=True)
class FloorEnsemble:
    # The leader's comes first.
    addresses: list[str]
    leader_port: int
    processes: list[subprocess.Popen[bytes]]


def floor_binary() -> Path:
    return tools.built("QUORATE_FLOOR", "quorate-floor")


@contextmanager
def floor_ensemble(floor: Floor) -> Iterator[FloorEnsemble]:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        addresses, leader_port, processes = [], 0, []
        for id in (1, 2, 3):
            flags = [f"--id={id}", f"--leader-port={leader_port}", f"--sync={floor}"]
            command = [str(floor_binary()), "member", *flags, f"--log={directory}/{id}"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert process.stdout is not None
            client_port, leader_port = map(int, process.stdout.readline().split())
            addresses.append(f"127.0.0.1:{client_port}")
            processes.append(process)
        yield FloorEnsemble(addresses, leader_port, processes)


def payload_bytes(nodes: int) -> int:
    """The paths, values and Stats that the generator's `fill` makes by default."""
    paths = sum(len(f"/quorate-bench/p{node // 1000}/n{node}") for node in range(nodes))
    return paths + nodes * (100 + STAT_BYTES)


def milliseconds_to_read(size: int) -> float:
    """From a file into new memory. The file is cached, as a restarting server's are."""
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(size))
        file.seek(0)
        began = time.monotonic()
        contents = file.read()
        elapsed_s = time.monotonic() - began
    assert len(contents) == size
    return elapsed_s * 1e3
