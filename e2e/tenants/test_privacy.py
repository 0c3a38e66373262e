"""Nobody but a superuser learns a tenant's name, root, usage or clients."""

import json
from dataclasses import dataclass

import pytest

from e2e.harness.clients import session_of
from e2e.harness.waiting import wait_for
from e2e.harness.web import fetch
from e2e.tenants.service import SUPERUSER, Tenant, command, http_port
from e2e.tenants.wire import WireClient

WORDS = ["stat", "cons", "dump", "wchs", "wchc", "wchp", "mntr", "conf", "srvr"]
COMMANDS = ["stats", "connections", "dump", "watches", "watches_by_path", "monitor"]
# The source of a client that has connected, and has yet to authenticate.
ARRIVING = "127.0.0.9"


@dataclass
class Traces:
    tenant: Tenant
    own: list[str]

    def among(self, text):
        return [trace for trace in [*self.own, ARRIVING] if trace in text]


@pytest.fixture
def leader(service):
    """Only a leader lists when sessions expire."""
    return service.ensemble.leader()


@pytest.fixture
def traces(service, leader):
    shop, superuser = service.add("--limit", "nodes=10"), service.superuser(leader)
    client = service.log_in(shop.credential, leader)
    client.create(f"{shop.root}/held", ephemeral=True)
    client.exists(f"{shop.root}/held", watch=id)
    # As Curator does.
    client.get("/zookeeper/config", watch=id)
    superuser.create(f"/zookeeper/quota{shop.root}/zookeeper_limits", b"count=9", makepath=True)
    superuser.create(f"/zookeeper/quota{shop.root}/zookeeper_stats")
    _, port = client._connection._socket.getsockname()
    with WireClient(leader.client_port, ARRIVING).log_in(None):
        own = [shop.name, "teams", f":{port}", session_of(client), str(client.client_id[0])]
        yield Traces(shop, own)
    client.stop()


def by_admin_server(member, credential=""):
    return "".join(command(member, name, credential)[1] for name in COMMANDS)


def test_no_word_shows_a_tenant_even_once_it_is_removed(service, leader, traces):
    service.ensemble.client(leader).create("/public", ephemeral=True)
    assert traces.among("".join(map(leader.word, WORDS))) == []
    assert "Total watches:0" in leader.word("wchs")
    assert "/public" in leader.word("dump")

    service.remove(traces.tenant)
    assert traces.among("".join(map(leader.word, WORDS)) + by_admin_server(leader)) == []


def test_the_admin_server_shows_a_tenant_only_to_itself_and_to_a_superuser(service, leader, traces):
    shop = traces.tenant
    for credential in ("", f"{shop.name}:guess", service.add().credential):
        assert traces.among(by_admin_server(leader, credential)) == []

    name, parent, port, _, session = traces.own
    assert traces.among(by_admin_server(leader, shop.credential)) == [name, parent, port, session]
    everything = by_admin_server(leader, SUPERUSER)
    assert traces.among(everything) == [name, parent, port, session, ARRIVING]
    assert "teams_quota_count_usage_per_namespace" in everything


def test_only_the_present_token_adds_the_tenants_series(service, leader, traces):
    def names_tenants(authorization):
        status, text = fetch(http_port(leader), "/metrics", authorization)
        assert status == 200 and "\nznode_count " in text
        return traces.among(text) != []

    assert not names_tenants("") and not names_tenants("Bearer first")
    service.token_file.write_text("\n")
    assert not names_tenants("Bearer ") and not names_tenants("Bearer first")
    service.token_file.write_text(" first\n")
    assert names_tenants("Bearer first")
    assert not any(map(names_tenants, ["", "Bearer firs", "Bearer first2", "Digest first"]))
    service.token_file.write_text("second")
    assert names_tenants("Bearer second") and not names_tenants("Bearer first")


def test_declaring_and_deleting_a_tenant_changes_nothing_for_an_anonymous_client(
    service, member, dial
):
    anonymous, recursive, events = service.ensemble.client(member), dial(), list[object]()
    anonymous.create("/open/mine", makepath=True)

    def view():
        stats = [anonymous.exists("/open"), anonymous.set("/open", b""), anonymous.get("/")[1]]
        listings = [anonymous.get_children(path) for path in ("/", "/open", "/zookeeper/quota")]
        return listings, [stat.numChildren for stat in stats], recursive.count_below("/")

    before = view()
    anonymous.get_children("/open", watch=events.append)
    assert recursive.watch_recursively("/") == 0
    for name, root in [("top", "/top"), ("inner", "/open/inner"), ("deep", "/open/deep/locks")]:
        service.declare(Tenant(name), "--root", root)
        assert view() == before
        service.remove(Tenant(name), "--delete-data")
        assert view() == before
    assert recursive.is_served() and set(recursive.events) == {"/open"}
    assert events == []

    anonymous.create("/open/second")
    wait_for("the watch that the tenants' roots did not use up", lambda: events)


def test_a_refusal_is_the_same_whether_or_not_the_name_exists(service, member):
    shop = service.add()

    def console(user):
        body = {"user": user, "password": "guess"}
        return fetch(http_port(member), "/console/api/login", body=body)

    def exam(credential):
        request = {"version": 1, "credential": credential, "withWatches": True}
        return member.word(f"exam{json.dumps(request)}\n")

    assert console(shop.name) == console("absent")
    assert exam(shop.credential) == exam(f"{shop.name}:guess") == exam("absent:guess")
