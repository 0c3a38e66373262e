"""What the admin API lets each token do."""

import hashlib
import hmac
import json
import re
import ssl
from base64 import b64decode, b64encode
from contextlib import closing
from http.client import HTTPSConnection

import pytest

from e2e.archive.command import open_admin_ports
from e2e.clients.certificates import Authority
from e2e.harness.tools import REPOSITORY
from e2e.harness.waiting import wait_for
from e2e.upgrade.releases import OLD, install

VIEWERS = {
    ("GET", name) for name in ("status", "metrics", "recent-log", "facts", "activity", "history")
}
REPAIRERS = VIEWERS | {("POST", "handover"), ("GET", "history/values")}


class Api:
    """One member, with TLS on its admin port."""

    def __init__(self, ensemble, directory):
        (self.member,) = ensemble.members
        self.address = open_admin_ports(ensemble)
        self.authority = Authority(directory, "members")
        self.renew()
        self.member.settings |= {
            "quorate.audit": "json",
            "quorate.tls.certificate": str(self.own.certificate),
            "quorate.tls.key": str(self.own.key),
            "quorate.tls.ca": str(self.authority.own.certificate),
        }

    def renew(self):
        self.own = self.authority.issue("member", "/CN=member")

    def token(self, role):
        """As docs/administration.md derives it."""
        key, certificate = (
            b64decode("".join(file.read_text().splitlines()[1:-1]))
            for file in (self.own.key, self.own.certificate)
        )
        message = f"quorate-token:{role}:{hashlib.sha256(certificate).hexdigest()}"
        return hmac.new(key, message.encode(), "sha256").hexdigest()

    def call(self, method, route, token=None, as_member=False):
        context = ssl.create_default_context(cafile=self.authority.own.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if as_member:
            context.load_cert_chain(self.own.certificate, self.own.key)
        headers = {} if token is None else {"Quorate-Token": token}
        with closing(HTTPSConnection(self.address, context=context, timeout=60)) as connection:
            connection.request(method, f"/v1/{route}", headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def open_to(self, token):
        """Every route that there is, and one that there is not, with no body."""
        source = (REPOSITORY / "server/admin/src/lib.rs").read_text()
        routes = [*re.findall(r'"/v1/(.+)"', source), "added-later"]
        calls = [(method, it) for method in ("GET", "PUT", "POST", "DELETE") for it in routes]
        # With no valid time to measure, `activity` answers at once.
        return {
            (method, route)
            for method, route in calls
            if self.call(method, f"{route}?seconds=x", token)[0] != 403
        }


@pytest.fixture
def ensemble(make_ensemble):
    return make_ensemble(voters=1)


@pytest.fixture
def api(ensemble, tmp_path):
    return Api(ensemble, tmp_path)


def test_each_token_opens_its_own_routes_and_no_other(ensemble, api):
    ensemble.start().client().create("/app", b"a value")
    viewer, repairer = api.token("viewer"), api.token("repairer")

    assert api.open_to(viewer) == VIEWERS
    assert api.open_to(repairer) == REPAIRERS
    for wrong in (None, "", ",", viewer[:-1], api.token("member")):
        assert {api.call("GET", it, wrong)[0] for it in ("status", "snapshot", "absent")} == {403}
    assert api.call("GET", "tenants", as_member=True)[0] == 200

    status, history = api.call("GET", "history?path=/app", viewer)
    assert status == 200 and len(json.loads(history)["changes"]) == 1
    value = b64encode(b"a value").decode()
    assert value not in api.call("GET", "history?path=/app&values=true", viewer)[1]
    assert value in api.call("GET", "history/values?path=/app", repairer)[1]
    assert api.call("GET", "facts?windowMs=3600000", viewer)[0] == 400

    refusal = re.compile(r'"admin:viewer".*"downloadSnapshot".*"Forbidden"')
    wait_for("the refusal in the audit trail", lambda: refusal.search(api.member.log.read_text()))
    assert viewer not in api.member.log.read_text()


def test_a_token_ends_with_the_certificate(ensemble, api):
    ensemble.start()
    former = api.token("viewer")
    assert api.call("GET", "status", former)[0] == 200
    api.renew()
    both = f"{api.token('viewer')},{former}"

    def has_ended():
        assert api.call("GET", "status", both)[0] == 200
        return api.call("GET", "status", former)[0] == 403

    wait_for("the member to load its new certificate", has_ended)


def test_the_first_release_takes_no_token(ensemble, api):
    install(OLD, api.member)
    ensemble.start()
    assert api.call("GET", "status", as_member=True)[0] == 200
    with pytest.raises((ssl.SSLError, ConnectionError)):
        api.call("GET", "status", api.token("repairer"))
