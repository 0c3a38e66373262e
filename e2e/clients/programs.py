"""Builds and runs the client programs in java/ and c/."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from e2e.harness.ensemble import Ensemble
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import QUICK_JVM, QUIET_LOGGING

SOURCES = Path(__file__).parent


@dataclass(frozen=True)
class Java:
    classpath: str

    @classmethod
    def compile(cls, libraries: str, output: Path, *classes: str) -> Self:
        sources = SOURCES / "java"
        javac = ["javac", *(f"-J{flag}" for flag in QUICK_JVM), "-cp", libraries]
        files = [sources / f"{name}.java" for name in classes]
        subprocess.run([*javac, "-sourcepath", sources, "-d", output, *files], check=True)
        return cls(f"{output}:{libraries}")

    def command(self, *arguments: str) -> list[str]:
        return ["java", *QUICK_JVM, QUIET_LOGGING, "-cp", self.classpath, *arguments]


def run_across_a_leader_kill(command: Sequence[str | Path], ensemble: Ensemble) -> list[str]:
    """Runs a program that checks for itself and asks for the kill; returns what it said.

    Its last argument is the members' addresses, the leader's first.
    """
    leader = ensemble.leader()
    members = sorted(ensemble.members, key=lambda member: member is not leader)
    with InteractiveProgram([*command, ",".join(member.address for member in members)]) as program:
        said = program.read_until("^kill the leader$")
        ensemble.kill_leader()
        program.send_line("done")
        return said + program.read_until("^passed$")
