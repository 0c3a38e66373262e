"""An ensemble of quorate or of Apache ZooKeeper, from the same zoo.cfg."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from kazoo.client import KazooClient

from e2e.harness.member import Host, Member
from e2e.harness.ports import Ports
from e2e.harness.servers import Server
from e2e.harness.waiting import PATIENCE_S, wait_for

DEFAULT_SETTINGS = {
    "tickTime": "2000",
    "initLimit": "10",
    "syncLimit": "5",
    "maxClientCnxns": "0",
    "4lw.commands.whitelist": "*",
    "admin.enableServer": "false",
}

# kazoo's default backs off without bound, which would be mistaken for a slow server.
PROMPT_RECONNECTION = {"max_tries": -1, "delay": 0.01, "max_delay": 0.1}

# For a test that an election would spoil: a busy machine can hold a member up for a second.
SLOW_TO_ELECT = {"quorate.failureTimeoutMs": "5000"}


class Ensemble:
    """Nothing runs before `start`; leaving the `with` block ends its clients and members.

    One voter and no observers make a standalone server, with no server lines.
    """

    def __init__(
        self,
        server: Server,
        directory: Path,
        *,
        voters: int = 3,
        observers: int = 0,
        settings: Mapping[str, str] | None = None,
        jvm_flags: Sequence[str] = (),
        hosts: Sequence[Host] | None = None,
    ) -> None:
        self._cleanup = ExitStack()
        self.ports = Ports()
        self._cleanup.callback(self.ports.release)
        roles = ["participant"] * voters + ["observer"] * observers
        self.members = [
            Member(id, server, directory / f"member-{id}", host, self.ports.reserve())
            for id, host in enumerate(hosts or [Host()] * len(roles), start=1)
        ]
        layout = self._layout(roles)
        for member in self.members:
            member.settings = {**DEFAULT_SETTINGS, **layout, **(settings or {})}
            member.jvm_flags = list(jvm_flags)
            self._cleanup.callback(member.kill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def connect_string(self) -> str:
        return ",".join(member.address for member in self.members)

    def with_admin_servers(self) -> Self:
        """Call it before the start."""
        for member in self.members:
            member.settings |= {
                "admin.enableServer": "true",
                "admin.serverAddress": "127.0.0.1",
                "admin.serverPort": str(self.ports.reserve()),
            }
        return self

    def start(self) -> Self:
        """Starts the members that are down, and waits until all serve."""
        for member in self.members:
            if member.process is None:
                member.start()
        for member in self.members:
            wait_for(f"member {member.id} to serve", member.mode)
        return self

    def current_leader(self) -> Member | None:
        """The one member that says that it leads, if there is exactly one."""
        leaders = [member for member in self.members if member.mode() in ("leader", "standalone")]
        return leaders[0] if len(leaders) == 1 else None

    def leader(self) -> Member:
        return wait_for("a leader", self.current_leader)

    def followers(self) -> list[Member]:
        """All of them, once every member that runs is serving under a leader."""

        def settled() -> list[Member] | None:
            modes = {m: m.mode() for m in self.members if m.process and not m.frozen}
            if None in modes.values() or "leader" not in modes.values():
                return None
            return [member for member, mode in modes.items() if mode == "follower"]

        return wait_for("the followers", settled)

    def kill_leader(self) -> Member:
        """SIGKILLs the leader and returns it, without waiting for the next."""
        leader = self.leader()
        leader.kill()
        return leader

    def client(self, *members: Member, timeout_s: float = 30, **options: Any) -> KazooClient:
        """A connected kazoo client that uses only `members`, or any member if none is given."""
        client = KazooClient(
            ",".join(member.address for member in members or self.members),
            timeout=timeout_s,
            **{"connection_retry": PROMPT_RECONNECTION, **options},
        )
        client.start(PATIENCE_S)
        self._cleanup.callback(client.close)
        self._cleanup.callback(client.stop)
        return client

    def _layout(self, roles: Sequence[str]) -> dict[str, str]:
        if len(self.members) == 1:
            only = self.members[0]
            return {"clientPortAddress": only.host.address, "clientPort": str(only.client_port)}
        return {
            f"server.{member.id}": f"{member.host.address}:{self.ports.reserve()}"
            f":{self.ports.reserve()}:{role};{member.address}"
            for member, role in zip(self.members, roles, strict=True)
        }
