"""An ensemble whose members serve the console, and the identities that may log in to it."""

import base64
import hashlib
import http.client
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from kazoo.client import KazooClient

from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Member
from e2e.harness.waiting import PATIENCE_S

SUPER = "super"


def password(user: str) -> str:
    return f"password of {user}"


def credential(user: str, secret: str | None = None) -> dict[str, str]:
    secret = secret or password(user)
    return {
        "digest": base64.b64encode(hashlib.sha1(f"{user}:{secret}".encode()).digest()).decode(),
        "sasl": hashlib.md5(f"{user}:zk-sasl-md5:{secret}".encode()).hexdigest(),
    }


def request(
    port: int, method: str, path: str, body: object = None, token: str = ""
) -> tuple[int, Any]:
    """The status, and the JSON if there is any."""
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.load(response) if is_json else None


class Site:
    """Without `zones` it is one standalone member."""

    def __init__(
        self, make_ensemble: Callable[..., Ensemble], zones: Sequence[str] = (), **options: Any
    ) -> None:
        observers = options.get("observers", 0)
        self.ensemble = make_ensemble(voters=len(zones) - observers or 1, **options)
        self.first = self.ensemble.members[0]
        for member in self.ensemble.members:
            member.settings |= {
                "quorate.http.address": f"127.0.0.1:{self.ensemble.ports.reserve()}",
                "quorate.admin.address": f"127.0.0.1:{self.ensemble.ports.reserve()}",
                "DigestAuthenticationProvider.superDigest": f"super:{credential(SUPER)['digest']}",
            }
            # A busy machine must not cause elections that the test did not ask for.
            member.settings.setdefault("quorate.failureTimeoutMs", "3000")
            if zones:
                member.settings["quorate.zone"] = zones[member.id - 1]
        self.ensemble.start()

    def port(self, member: Member | None = None, of: str = "http") -> int:
        return int((member or self.first).settings[f"quorate.{of}.address"].split(":")[1])

    def client(self, user: str | None = None, member: Member | None = None) -> KazooClient:
        logins = [("digest", f"{user}:{password(user)}")] if user else []
        return self.ensemble.client(member or self.first, auth_data=logins)

    def set_users(self, *names: str, secret: str | None = None) -> None:
        users = [{"name": name, "credentials": [credential(name, secret)]} for name in names]
        self._administer("/v1/access", {"users": users})

    def add_tenant(self, name: str, root: str, **fields: object) -> None:
        logins = {
            "credentials": [credential(name)],
            "readerCredentials": [credential(f"{name}_reader")],
        }
        self._administer("/v1/tenants", {"name": name, "root": root, **logins, **fields})

    def try_login(
        self, user: str, secret: str | None = None, member: Member | None = None
    ) -> tuple[int, Any]:
        body = {"user": user, "password": secret or password(user)}
        return request(self.port(member), "POST", "/console/api/login", body)

    def api(self, user: str, member: Member | None = None) -> Callable[[str], tuple[int, Any]]:
        """Logs in without a browser, to see what is sent and not only what is drawn."""
        status, answer = self.try_login(user, member=member)
        assert status == 200, answer
        token = answer["token"]
        return lambda route: request(self.port(member), "GET", f"/console/api/{route}", token=token)

    def _administer(self, route: str, body: object) -> None:
        status, answer = request(self.port(of="admin"), "PUT", route, body)
        assert status == 204, answer
