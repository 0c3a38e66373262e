import re

import pytest
from kazoo.security import make_digest_acl

from e2e.archive.command import admin_port, status_of
from e2e.clients.certificates import install
from e2e.clients.test_tls import NETTY, Pki
from e2e.harness.clients import digest
from e2e.harness.waiting import wait_for
from e2e.harness.web import fetch
from e2e.overload.clients import AUTH_XID, add_auth
from e2e.restarts.site import signal_restart


def edit(member, line):
    with (member.directory / "zoo.cfg").open("a") as file:
        print(line, file=file)


def test_one_command_restarts_all_with_new_settings_and_the_leader_last(make_site):
    site = make_site()
    ensemble = site.ensemble.start()
    leader = ensemble.leader()
    clients, changes = [ensemble.client(it, **digest("ann", "pw")) for it in ensemble.members], []
    clients[0].create("/private", b"kept", acl=[make_digest_acl("ann", "pw", all=True)])
    for member, client in zip(ensemble.members, clients, strict=True):
        client.add_listener(changes.append)
        edit(member, "maxSessionTimeout=50000")

    said = site.quorate.run("ensemble", "restart")

    order = re.findall(r"member (\d) runs \S+, and has kept 1 connection", said)
    assert (sorted(order), order[-1]) == (["1", "2", "3"], str(leader.id))
    assert all("maxSessionTimeout=50000" in member.word("conf") for member in ensemble.members)
    assert [client.get("/private")[0] for client in clients] == [b"kept"] * 3
    assert changes == []


def test_bad_settings_are_refused_and_the_member_serves_on(make_site, witness):
    site = make_site(voters=1)
    (member,) = site.ensemble.start().members
    client, before = witness(member.client_port, "/own"), status_of(member)["process"]
    edit(member, "tickTime=soon")

    assert re.search(r"zoo.cfg line \d+: tickTime", site.quorate.refusal("ensemble", "restart"))
    signal_restart(member)
    wait_for("the refusal", lambda: "not restarting" in member.log.read_text())

    client.catch_up()
    assert status_of(member)["process"] == before


def test_a_request_waits_for_its_revision_and_restarts_once(make_site):
    (member,) = make_site(voters=1).ensemble.start().members
    request = {"process": status_of(member)["process"]["id"], "revision": "second"}

    assert fetch(admin_port(member), "/v1/restart", body=request)[0] == 503
    edit(member, "quorate.revision=second")
    assert fetch(admin_port(member), "/v1/restart", body=request)[0] == 204
    wait_for("it", lambda: status_of(member).get("process", {}).get("revision") == "second")
    assert fetch(admin_port(member), "/v1/restart", body=request)[0] == 409


def test_a_connection_does_not_outlive_the_settings_that_let_it_in(make_site, witness):
    site = make_site(voters=1)
    (member,) = site.ensemble.start().members
    anonymous, logged_in = witness(member.client_port, "/a"), witness(member.client_port, "/b")
    logged_in.socket.sendall(add_auth("root:old"))
    logged_in.reply(AUTH_XID)

    edit(member, "DigestAuthenticationProvider.superDigest=root:qiTlqPLK7XM2ht3HMn02qRpkKIE=")
    assert site.restart(member) == 1
    assert logged_in.is_closed()
    anonymous.catch_up()

    edit(member, f"clientPort={site.ensemble.ports.reserve()}")
    assert site.restart(member) == 0
    assert anonymous.is_closed()


@pytest.mark.parametrize("line", ["ssl.clientAuth=none", "ssl.enabledProtocols=TLSv1.2"])
def test_a_tls_connection_does_not_outlive_them_either(make_site, witness, tmp_path, line):
    site = make_site(voters=1, **NETTY, **{"ssl.clientAuth": "want"})
    (member,), pki, port = (
        site.ensemble.members,
        Pki(tmp_path, "ours"),
        site.ensemble.ports.reserve(),
    )
    member.settings |= {"secureClientPort": str(port), "secureClientPortAddress": "127.0.0.1"}
    install(member, "ssl", "PEM", pki.member, pki.authority)
    site.ensemble.start()
    client = witness(port, "/own", pki.context(pki.alice))
    assert site.restart(member) == 1

    edit(member, line)

    assert site.restart(member) == 0
    assert client.is_closed()
