"""Runs `quorate bench`, and reads what a server's process uses."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from e2e.harness import tools
from e2e.harness.member import Member


@dataclass(frozen=True)
class Run:
    per_second: float
    p50_ms: float
    p99_ms: float
    seconds: float
    generator_cores: float

    @classmethod
    def parse(cls, line: str) -> Self:
        seen = json.loads(line)
        latencies_ms = seen["p50Us"] / 1e3, seen["p99Us"] / 1e3
        return cls(seen["perSecond"], *latencies_ms, seen["seconds"], seen["generatorCores"])


@contextmanager
def running(servers: str, flags: str) -> Iterator[Run]:
    """Yields once the generator has reported, which is before it lets go of anything."""
    # Two builds of the server are comparable only under one generator.
    binary = os.environ.get("QUORATE_GENERATOR") or tools.built("QUORATE_BINARY", "quorate")
    command = [str(binary), "bench", "--json", "--server", servers, *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        if line := process.stdout.readline():
            yield Run.parse(line)
        if process.wait() != 0:
            raise RuntimeError(f"{' '.join(command)} failed")


def load(servers: str, flags: str) -> Run:
    with running(servers, flags) as run:
        return run


def resident_mib(member: Member) -> float:
    assert member.process is not None
    status = Path(f"/proc/{member.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def processor_s(process: subprocess.Popen[bytes] | None) -> float:
    assert process is not None
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
