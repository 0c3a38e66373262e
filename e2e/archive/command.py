"""Runs quorate's commands against an ensemble."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from e2e.harness import tools, web
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Member
from e2e.harness.waiting import PATIENCE_S


def open_admin_ports(ensemble: Ensemble) -> str:
    """Call it before the start. Returns the value for --admin."""
    for member in ensemble.members:
        member.settings["quorate.admin.address"] = f"127.0.0.1:{ensemble.ports.reserve()}"
    return ",".join(member.settings["quorate.admin.address"] for member in ensemble.members)


def admin_port(member: Member) -> int:
    return int(member.settings["quorate.admin.address"].rpartition(":")[2])


def status_of(member: Member) -> Any:
    """Empty while it does not answer."""
    return web.poll(admin_port(member), "/v1/status")


class Quorate:
    """It sees only the environment given, so no ambient credentials can reach a store."""

    def __init__(
        self, environment: Mapping[str, str] | None = None, binary: Path | None = None
    ) -> None:
        self.binary = binary or tools.built("QUORATE_BINARY", "quorate")
        self.environment = {"PATH": os.environ["PATH"], **(environment or {})}

    def start(self, *arguments: str | Path) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.binary, *arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments: str | Path, status: int = 0, timeout_s: float = PATIENCE_S) -> str:
        """All that it printed."""
        with self.start(*arguments) as process:
            try:
                output, _ = process.communicate(timeout=timeout_s)
            finally:
                process.kill()
        print(f"$ quorate {' '.join(map(str, arguments))}\n{output}")
        assert process.returncode == status, output
        return output

    def refusal(self, *arguments: str | Path) -> str:
        return self.run(*arguments, status=1)
