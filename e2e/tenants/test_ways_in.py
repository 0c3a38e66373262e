"""Whatever rules the client port rules the console, the AdminServer and the words."""

import ssl
from contextlib import ExitStack

import pytest

from e2e.clients.certificates import Authority, install
from e2e.clients.raw import is_admitted
from e2e.harness.waiting import wait_for
from e2e.harness.web import fetch, poll
from e2e.tenants.service import SUPERUSER, command, http_port
from e2e.tenants.wire import NO_AUTH, WireClient

# Istio's sidecar opens every inbound connection from here.
MESH = "127.0.0.6"
LOGIN = dict(zip(("user", "password"), SUPERUSER.split(":"), strict=True))


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "authority")


@pytest.fixture
def start_with_tls(make_service, authority):
    def start(client_auth, plain_port):
        ensemble = make_service(voters=1).ensemble
        (member,) = ensemble.members
        member.settings |= {
            "secureClientPort": str(ensemble.ports.reserve()),
            "secureClientPortAddress": "127.0.0.1",
            "ssl.clientAuth": client_auth,
        }
        if not plain_port:
            del member.settings["clientPort"], member.settings["clientPortAddress"]
        install(member, "ssl", "PEM", authority.issue("member", "/CN=member"), authority)
        member.start()
        admin_server = int(member.settings["admin.serverPort"])
        wait_for("service", lambda: poll(admin_server, "/commands/ruok").get("error", "") is None)
        return member

    return start


def trusting(authority):
    context = ssl.create_default_context(cafile=authority.own.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def statuses(member, **options):
    """Of the console's page and login, and of a command with a password."""
    return {
        fetch(http_port(member), "/console/", **options)[0],
        fetch(http_port(member), "/console/api/login", body=LOGIN, **options)[0],
        command(member, "dump", SUPERUSER, **options)[0],
    }


def test_without_a_plain_client_port_passwords_are_taken_only_over_tls(start_with_tls, authority):
    member = start_with_tls("none", plain_port=False)

    assert statuses(member) == {403}
    assert statuses(member, tls=trusting(authority)) == {200}
    assert "https://" in fetch(http_port(member), "/")[1]
    assert command(member, "dump")[0] == 403
    for path in ("/livez", "/readyz", "/metrics"):
        assert fetch(http_port(member), path)[0] == 200
    assert fetch(http_port(member), "/absent")[0] == 404


def test_a_certificate_that_clients_need_is_needed_here_too(start_with_tls, authority):
    member, context = start_with_tls("need", plain_port=False), trusting(authority)
    for attempt in (
        lambda: fetch(http_port(member), "/console/", tls=context),
        lambda: command(member, "dump", SUPERUSER, tls=context),
    ):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            attempt()

    client = authority.issue("client", "/CN=client")
    context.load_cert_chain(client.certificate, client.key)
    assert statuses(member, tls=context) == {200}


def test_a_plain_client_port_on_loopback_allows_plaintext_only_from_this_host(
    start_with_tls, authority
):
    member = start_with_tls("want", plain_port=True)
    assert statuses(member) == statuses(member, tls=trusting(authority), source=MESH) == {200}
    assert statuses(member, source=MESH) == {403}


def test_where_authentication_is_required_a_caller_without_it_sees_no_client(make_service):
    settings = {"enforce.auth.enabled": "true", "enforce.auth.schemes": "digest"}
    (member,) = make_service(voters=1, settings=settings).start().ensemble.members
    with WireClient(member.client_port, "127.0.0.9").log_in("ann:password") as client:
        assert client.create_ephemeral("/held") == client.exists("/held", watch=True) == 0

        words = "".join(map(member.word, ["stat", "cons", "dump", "wchc", "wchp"]))
        commands = "".join(command(member, name)[1] for name in ("stats", "connections", "dump"))
        assert [trace for trace in ("127.0.0.9", "/held", "sid=", "ms\n") if trace in words] == []
        assert "127.0.0.9" not in commands and "/held" not in commands
        assert "127.0.0.9" in command(member, "connections", "ann:password")[1]


def test_a_meshs_address_shares_no_limit_and_gains_no_access(make_service):
    service = make_service(voters=1, settings={"maxClientCnxns": "8"}).start()
    (member,), shop = service.ensemble.members, service.add("--allow", "127.0.0.1/32")

    def log_in(login):
        return fetch(http_port(member), "/console/api/login", body=login, source=MESH)[0]

    with ExitStack() as stack:
        for source, has_room in [(MESH, True), ("127.0.0.7", False)]:
            for _ in range(8):
                client = stack.enter_context(WireClient(member.client_port, source))
                assert client.log_in(shop.credential).exists(shop.root) == NO_AUTH
            assert is_admitted(member.client_port, source=source) == has_room

    assert [log_in({"user": "ann", "password": "guess"}) for _ in range(6)] == [403] * 5 + [429]
    assert log_in(LOGIN) == 200
