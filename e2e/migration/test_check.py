"""What `quorate migrate check` says before anything is touched."""

import json

import pytest
from kazoo.security import make_acl

from e2e.archive.trees import create_special
from e2e.harness.servers import Apache, Server
from e2e.migration.move import Move

SASL_PROVIDER = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"


def findings(move, **settings):
    output = move.quorate.refusal("migrate", "check", "--json", move.settings_file(**settings))
    found = json.JSONDecoder().raw_decode(output)[0]
    return " ".join(found["blockers"]), " ".join(found["warnings"])


def test_what_the_new_members_could_not_serve_is_named(make_ensemble):
    move = Move(make_ensemble)
    for member in move.apache.members:
        member.settings["authProvider.1"] = SASL_PROVIDER
    client = move.apache.start().client()
    client.create("/guarded", acl=[make_acl("sasl", "billing", all=True)])
    create_special(client, "/fleeting", ttl_ms=10**9).get()
    for number in range(40):
        client.create(f"/large-{number}", b"x" * 1_000_000)
    before = client.exists("/").pzxid

    blockers, warnings = findings(
        move, **{"quorate.memoryLimitMb": 64, "jute.maxbuffer": 500_000, "maxSessionTimeout": 9000}
    )

    for blocker in ('"sasl"', "TTL nodes: 1", "jute.maxbuffer: 40", "more memory"):
        assert blocker in blockers
    assert "maxSessionTimeout is 40000 on Apache, and 9000 here" in warnings
    assert f"Zxid: {before:#x}" in move.apache.leader().word("srvr")

    first, *others = move.ours.members[0].settings["quorate.bridge.servers"].split(",")
    aliased = ",".join([first, first.replace("127.0.0.1", "localhost"), *others])
    with_kerberos = {"quorate.bridge.servers": aliased, "quorate.kerberos.keytab": "keytab"}
    blockers, _ = findings(move, **with_kerberos)
    assert "are one member" in blockers
    assert "TTL nodes: 1" in blockers and '"sasl"' not in blockers


@pytest.mark.parametrize(("weight", "is_majority"), [("1", True), ("3", False)])
def test_groups_are_pointed_out_only_if_they_change_the_quorum(make_ensemble, weight, is_majority):
    move = Move(make_ensemble)
    for member in move.apache.members:
        member.settings |= {"group.1": "1:2:3", "weight.1": weight}
    move.apache.start()

    # The blocker makes the check fail, so that it can be read like the others.
    move.apache.client().create("/large", b"x" * 600_000)
    _, warnings = findings(move, **{"jute.maxbuffer": 500_000})

    assert ("no plain majority" not in warnings) == is_majority


def test_a_standalone_server_is_sent_to_the_import(make_ensemble):
    alone = make_ensemble(Server.APACHE, voters=1)
    alone.members[0].server = Apache("3.9")
    listed = {"quorate.bridge.servers": alone.start().connect_string}

    assert "quorate import" in findings(Move(make_ensemble), **listed)[0]


def test_an_ensemble_with_data_of_its_own_takes_over_from_nobody(make_ensemble):
    move = Move(make_ensemble)
    listed = [member.settings.pop("quorate.bridge.servers") for member in move.ours.members]
    client = move.ours.start().client()
    client.create("/own")
    client.stop()
    move.apache.start()
    for member, servers in zip(move.ours.members, listed, strict=True):
        member.settings["quorate.bridge.servers"] = servers
        member.restart()

    assert move.ours.start().client().exists("/own")
    assert "data of its own" in move.quorate.refusal("migrate", "status")
