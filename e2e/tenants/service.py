"""An ensemble that is shared among tenants, as its administrator and its clients see it."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kazoo.client import KazooClient
from kazoo.security import make_digest_acl_credential

from e2e.archive.command import Quorate, open_admin_ports
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Member
from e2e.harness.waiting import wait_for
from e2e.harness.web import fetch

SUPERUSER = "root:root-password"
Event = dict[str, Any]


@dataclass(frozen=True)
class Tenant:
    name: str

    @property
    def root(self) -> str:
        return f"/teams/{self.name}"

    @property
    def password(self) -> str:
        return f"password-of-{self.name}"

    @property
    def credential(self) -> str:
        return f"{self.name}:{self.password}"


class Service:
    """Settings may be changed between making it and `start`."""

    def __init__(self, ensemble: Ensemble, directory: Path) -> None:
        self.ensemble = ensemble
        self.quorate = Quorate({"QUORATE_ADMIN": open_admin_ports(ensemble)})
        self._directory = directory
        self._numbers = itertools.count(1)
        self.token_file = directory / "metrics-token"
        super_digest = make_digest_acl_credential(*SUPERUSER.split(":"))
        for member in ensemble.with_admin_servers().members:
            member.settings |= {
                "quorate.http.address": f"127.0.0.1:{ensemble.ports.reserve()}",
                "quorate.metrics.tokenFile": str(self.token_file),
                "DigestAuthenticationProvider.superDigest": super_digest,
                "quorate.audit": "json",
                "quorate.audit.file": str(trail_of(member)),
            }

    def start(self) -> Self:
        self.ensemble.start()
        return self

    def password_file(self, *passwords: str) -> Path:
        file = self._directory / f"passwords-{next(self._numbers)}"
        file.write_text("".join(f"{password}\n" for password in passwords))
        return file

    def add(self, *flags: str | Path) -> Tenant:
        """Declares a tenant with a new name."""
        tenant = Tenant(f"team-{next(self._numbers):03}")
        passwords = self.password_file(tenant.password)
        self.declare(tenant, "--root", tenant.root, "--password-file", passwords, *flags)
        return tenant

    def declare(self, tenant: Tenant, *flags: str | Path) -> None:
        self.quorate.run("tenant", "declare", tenant.name, *flags)
        self.settle()

    def remove(self, tenant: Tenant, *flags: str) -> None:
        self.quorate.run("tenant", "remove", tenant.name, *flags)
        self.settle()

    def settle(self) -> None:
        """Waits until every member has applied what any had."""

        def applied() -> list[int]:
            answers = (member.word("srvr") for member in self.ensemble.members)
            return [int(answer.split("Zxid: ")[1].split()[0], 16) for answer in answers]

        latest = max(applied())
        wait_for("the members to be level", lambda: min(applied()) >= latest)

    def register(self) -> dict[str, Any]:
        listed = json.loads(self.quorate.run("tenant", "list", "--json"))["tenants"]
        return {report["name"]: report for report in listed}

    def usage(self, tenant: Tenant) -> Any:
        return self.register()[tenant.name]["usage"]

    def log_in(self, credential: str, *members: Member, **options: Any) -> KazooClient:
        return self.ensemble.client(*members, auth_data=[("digest", credential)], **options)

    def client(self, tenant: Tenant, *members: Member, **options: Any) -> KazooClient:
        """In the tenant's root, as its connect string would put it."""
        client = self.log_in(tenant.credential, *members, **options)
        client.chroot = tenant.root
        return client

    def superuser(self, *members: Member) -> KazooClient:
        return self.log_in(SUPERUSER, *members)

    def trail(self) -> str:
        """Every member's whole lines."""
        texts = (trail_of(member).read_text() for member in self.ensemble.members)
        return "".join(text[: text.rfind("\n") + 1] for text in texts)

    def events(self, **fields: object) -> list[Event]:
        events = map(json.loads, self.trail().splitlines())
        return [event for event in events if fields.items() <= event.items()]

    def await_event(self, **fields: object) -> Event:
        return wait_for(f"an event with {fields}", lambda: self.events(**fields), 30)[0]


def trail_of(member: Member) -> Path:
    return member.directory / "audit.log"


def metrics(member: Member) -> dict[str, str]:
    return dict(line.removeprefix("zk_").split("\t") for line in member.word("mntr").splitlines())


def http_port(member: Member) -> int:
    return int(member.settings["quorate.http.address"].split(":")[1])


def command(member: Member, name: str, credential: str = "", **options: Any) -> tuple[int, str]:
    """What the AdminServer answers."""
    port, header = int(member.settings["admin.serverPort"]), credential and f"digest {credential}"
    return fetch(port, f"/commands/{name}", header, **options)


def owners_metrics(member: Member) -> Any:
    """With each tenant's, which only a superuser is told."""
    return json.loads(command(member, "monitor", SUPERUSER)[1])
