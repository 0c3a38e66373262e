"""An Apache ensemble, and the quorate ensemble that takes over from it."""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from e2e.archive.command import Quorate, open_admin_ports
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Member
from e2e.harness.servers import Apache, Server
from e2e.harness.waiting import wait_for

FLAGS = ["-Dzookeeper.extendedTypesEnabled=true"]


class Move:
    """Nothing runs yet, so that a test can still change the settings of either side."""

    def __init__(
        self,
        make_ensemble: Callable[..., Ensemble],
        release: str = "3.9",
        settings: Mapping[str, str] | None = None,
        flags: Sequence[str] = (),
        **apache: Any,
    ) -> None:
        both = {"settings": settings, "jvm_flags": [*FLAGS, *flags]}
        self.apache = make_ensemble(Server.APACHE, **both, **apache)
        servers = []
        for member in self.apache.members:
            member.server = Apache(release)
            _, port, _, role = member.settings[f"server.{member.id}"].split(";")[0].split(":")
            servers.append(f"{member.address}:{port}" + (":observer" if role == "observer" else ""))
            member.settings["preAllocSize"] = "256"
            _use_client_port(member)
        self.ours = make_ensemble(Server.QUORATE, **both)
        self.quorate = Quorate({"QUORATE_ADMIN": open_admin_ports(self.ours)})
        for member in self.ours.members:
            member.settings["quorate.bridge.servers"] = ",".join(servers)
            _use_client_port(member)

    def start(self) -> "Move":
        self.apache.start()
        self.ours.start()
        # A server that stops before the bridge has seen it serve never counts as stopped.
        self.await_status(
            "every probe",
            lambda it: it["servers"] and None not in [one["clients"] for one in it["servers"]],
        )
        return self

    def settings_file(self, **changes: object) -> Path:
        """The first new member's zoo.cfg, whether or not it has run."""
        member = self.ours.members[0]
        member.directory.mkdir(parents=True, exist_ok=True)
        lines = {"dataDir": member.data_directory, "quorate.id": 1, **member.settings, **changes}
        path = member.directory / "trial.cfg"
        path.write_text("".join(f"{key}={value}\n" for key, value in lines.items()))
        return path

    def status(self) -> dict[str, Any]:
        """Empty while the new ensemble has no leader."""
        with self.quorate.start("migrate", "status", "--json") as process:
            output = process.communicate()[0]
        return json.JSONDecoder().raw_decode(output)[0] if output.startswith("{") else {}

    def await_status(self, what: str, holds: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
        return wait_for(what, lambda: ((it := self.status()) and holds(it) and it) or None)

    def await_following(self) -> dict[str, Any]:
        self.ours.start()
        return self.await_status("the bridge to follow", lambda it: it["lagMs"] is not None)

    def apache_member(self, address: str) -> Member:
        return next(member for member in self.apache.members if member.address == address)

    def stop_command(self) -> str:
        directory = self.apache.members[0].directory.parent
        for member in self.apache.members:
            if member.process:
                (directory / f"{member.client_port}.pid").write_text(str(member.process.pid))
        return f'cd {directory} && kill -9 "$(cat $APACHE_PORT.pid)" && touch $APACHE_PORT.killed'

    def data_directories(self) -> list[str]:
        voters = [
            it for it in self.apache.members if ":observer" not in it.settings[f"server.{it.id}"]
        ]
        flags = [f"--data-dir={member.data_directory}" for member in voters]
        return [*flags, f"--voters={','.join(str(member.id) for member in voters)}"]

    def cut_over(self, *flags: str, status: int = 0) -> str:
        """Kills Apache's members. Their files are the fallback, if their leader resigns first."""
        stopping = ["--stop-command", self.stop_command(), *self.data_directories()]
        try:
            return self.quorate.run(
                "migrate", "cut-over", "--yes", *stopping, *flags, status=status
            )
        finally:
            self.reap()

    def begin_cut_over(self, *flags: str) -> subprocess.Popen[str]:
        return self.quorate.start("migrate", "cut-over", "--yes", *flags)

    def reap(self) -> None:
        """Notes which of Apache's members the stop command has killed."""
        for member in self.apache.members:
            if (member.directory.parent / f"{member.client_port}.killed").exists():
                member.kill()


def _use_client_port(member: Member) -> None:
    """ZooKeeper 3.4 knows no other way, and Curator then keeps its connect string."""
    for key, value in member.settings.items():
        if key.startswith("server."):
            member.settings[key] = value.split(";")[0]
    member.settings["clientPortAddress"] = member.host.address
    member.settings["clientPort"] = str(member.client_port)
    if ":observer" in member.settings[f"server.{member.id}"]:
        member.settings["peerType"] = "observer"
