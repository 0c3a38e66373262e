"""An ensemble whose members can be restarted in place, or replaced by another program."""

import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from e2e.archive.command import Quorate, open_admin_ports, status_of
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Host, Member
from e2e.harness.waiting import wait_for


def signal_restart(member: Member) -> None:
    assert member.process is not None
    member.process.send_signal(signal.SIGUSR2)


class Site:
    """Each member runs from a link of its own, which `install` points elsewhere."""

    def __init__(self, ensemble: Ensemble, cleanup: ExitStack) -> None:
        self.ensemble, self._cleanup = ensemble, cleanup
        self.admin = open_admin_ports(ensemble)
        self.quorate = Quorate({"QUORATE_ADMIN": self.admin})
        for member in ensemble.members:
            member.directory.mkdir(parents=True, exist_ok=True)
            member.binary = member.directory / "quorate"
            member.binary.symlink_to(self.quorate.binary)

    def install(self, member: Member, serve: str = "", keeper: str = "") -> None:
        """The next binary runs these shell commands before it serves, or before it keeps."""
        assert member.binary is not None
        member.binary.unlink()
        member.binary.write_text(
            "#!/bin/sh\n"
            f'case "$1 $2" in "serve --check") ;; keeper*) {keeper} ;; *) {serve} ;; esac'
            f'\nexec "{self.quorate.binary}" "$@"\n'
        )
        member.binary.chmod(0o755)

    def start_keeper(self, member: Member) -> subprocess.Popen[bytes]:
        """From its next start, the member uses this keeper when it is stopped."""
        # A socket's path must be short, so both run in the member's directory.
        socket = Path("keeper.socket")
        member.host = Host(
            enter=["env", f"--chdir={member.directory}", f"QUORATE_KEEPER_SOCKET={socket}"]
        )
        log = member.directory / "keeper.log"
        with log.open("wb") as output:
            keeper = subprocess.Popen(
                [self.quorate.binary, "keeper", "--socket", socket],
                cwd=member.directory,
                stdout=output,
                stderr=output,
            )
        self._cleanup.callback(keeper.wait)
        self._cleanup.callback(keeper.kill)
        wait_for("the keeper to listen", lambda: "keeping connections" in log.read_text())
        return keeper

    def restart(self, member: Member, through_keeper: bool = False) -> int:
        """Returns how many connections the successor has resumed, once it serves."""
        before = wait_for("a status", lambda: status_of(member))["process"]["id"]
        if through_keeper:
            assert member.terminate() == 0
            member.start()
        else:
            signal_restart(member)

        def successor() -> Any:
            member.check_alive()
            now = status_of(member)
            return now.get("serving") and now["process"]["id"] != before and now["process"]

        return int(wait_for("the successor to serve", successor)["resumedConnections"])
