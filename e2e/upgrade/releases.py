"""Members that change their release, and what they then say of their feature levels."""

import enum
import secrets
from pathlib import Path

from e2e.archive.command import Quorate, open_admin_ports, status_of
from e2e.harness import tools
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Member
from e2e.harness.waiting import wait_for


class Release(enum.StrEnum):
    OLD = "old"
    NEW = "new"

    def binary(self) -> Path:
        if self is Release.OLD:
            return tools.install("first-release") / "quorate"
        return tools.built("QUORATE_BINARY", "quorate")


OLD, NEW = Release


def install(release: Release, *members: Member) -> None:
    """It takes effect at their next start."""
    for member in members:
        member.binary = release.binary()


def command_lines(ensemble: Ensemble, directory: Path) -> tuple[Quorate, Quorate]:
    """The old release's and the new one's, which share a key. Call it before the start."""
    key = directory / "key"
    key.write_text(f"{secrets.token_urlsafe(32)}\n")
    environment = {
        "QUORATE_ADMIN": open_admin_ports(ensemble),
        "QUORATE_ENCRYPTION_KEY_FILE": str(key),
    }
    return Quorate(environment, OLD.binary()), Quorate(environment, NEW.binary())


def restart_on(release: Release, member: Member) -> None:
    assert member.terminate() == 0
    install(release, member)
    member.start()
    wait_for(f"member {member.id} to serve on {release}", member.mode)


def leader_last(ensemble: Ensemble) -> list[Member]:
    leader = ensemble.leader()
    return sorted(ensemble.members, key=lambda member: member is leader)


def await_synced(member: Member) -> None:
    """A member may apply an entry before its own disk has it."""
    applied = int(status_of(member)["appliedZxid"], 16)
    wait_for("its disk", lambda: int(status_of(member)["lastZxid"], 16) >= applied)


def await_admission(ensemble: Ensemble, member: Member) -> None:
    """A member on a new disk serves before its vote counts."""

    def is_admitted() -> bool:
        configuration = status_of(ensemble.leader())["configuration"]
        disks = [server["disk"] for server in configuration["members"]]
        return status_of(member)["disk"] in disks and not configuration["changing"]

    wait_for(f"member {member.id} to be admitted", is_admitted)


def level_of(member: Member) -> int | None:
    """None while it does not answer."""
    status = status_of(member)
    return int((status.get("featureLevels") or {"current": 1})["current"]) if status else None


def await_level(ensemble: Ensemble, level: int) -> None:
    wait_for(f"level {level}", lambda: set(map(level_of, ensemble.members)) == {level})


def raise_level(ensemble: Ensemble, quorate: Quorate) -> None:
    quorate.run("ensemble", "raise-level")
    await_level(ensemble, 2)
