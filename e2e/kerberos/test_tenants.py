"""Tenants that are bound to principals."""

import pytest

from e2e.archive.command import Quorate, open_admin_ports
from e2e.harness.servers import Server
from e2e.upgrade.releases import NEW, OLD, install, restart_on


def command_line(ensemble):
    admin = ",".join(member.settings["quorate.admin.address"] for member in ensemble.members)
    return Quorate({"QUORATE_ADMIN": admin})


def test_a_principal_is_confined_to_its_tenant_through_a_follower_and_a_restart(
    start, realm, service
):
    ensemble = start(voters=3)
    quorate = command_line(ensemble)
    declare = ("tenant", "declare", "hbase", "--root=/hbase")
    quorate.run(*declare, "--principal=hbase/*@EXAMPLE.COM", "--reader-principal=ann@EXAMPLE.COM")
    for member in ensemble.members:
        member.kill()
    follower = ensemble.start().followers()[0]

    def create(principal, *paths):
        address = f"localhost:{follower.client_port}"
        return realm.kazoo(realm.kinit(principal), address, service, *paths)

    assert create("hbase/a.example.com", "/hbase/a", "/outside") == ["sasl:hbase", "NoAuth"]
    assert create("ann", "/hbase/b", "/outside") == ["NoAuth", "NoAuth"]
    assert create("bob", "/hbase/b", "/outside") == ["NoAuth", "sasl:bob@EXAMPLE.COM"]
    assert "hbase/*@EXAMPLE.COM" in quorate.run("tenant", "show", "hbase")

    other = ("tenant", "declare", "other", "--root=/other")
    assert "belongs to tenant hbase" in quorate.refusal(*other, "--principal=ann@EXAMPLE.COM")
    for mistake in ("bob", "*@EXAMPLE.COM", "bob/a*@EXAMPLE.COM"):
        assert "is not a principal" in quorate.refusal(*other, f"--principal={mistake}")
    quorate.run(*declare, "--principal=")
    assert create("hbase/a.example.com", "/hbase/c") == ["NoAuth"]


@pytest.mark.full
def test_a_bound_principal_keeps_its_root_after_an_export_to_apache(start, realm, service):
    ensemble = start()
    (member,), quorate = ensemble.members, command_line(ensemble)
    principals = ["--principal=ann@EXAMPLE.COM", "--principal=hbase/*@EXAMPLE.COM"]
    quorate.run("tenant", "declare", "team", "--root=/team", *principals)
    member.terminate()
    source = member.data_directory.rename(member.directory / "quorate")
    quorate.run("export", source, "--into", member.data_directory, "--narrow-acls")
    member.server = Server.APACHE
    ensemble.start()

    outcomes = [
        realm.kazoo(realm.kinit(name), f"localhost:{member.client_port}", service, "/team/node")
        for name in ("bob", "hbase/a.example.com", "ann")
    ]
    assert outcomes == [["NoAuth"], ["NoAuth"], ["sasl:ann@EXAMPLE.COM"]]


@pytest.mark.full
def test_a_leader_of_the_first_release_takes_a_principals_writes_and_no_binding(
    make_ensemble, realm, service
):
    provider = {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"}
    ensemble = make_ensemble(Server.QUORATE, settings=provider)
    open_admin_ports(ensemble)
    install(OLD, *ensemble.members)
    upgraded = ensemble.start().followers()[0]
    upgraded.settings["quorate.kerberos.keytab"] = str(realm.keytab(f"{service}/localhost"))
    upgraded.jvm_flags = realm.jvm_flags
    restart_on(NEW, upgraded)

    created = realm.kazoo(realm.kinit("ann"), f"localhost:{upgraded.client_port}", service, "/a")

    assert created == ["sasl:ann@EXAMPLE.COM"]
    assert ensemble.leader() is not upgraded
    declare = ("tenant", "declare", "team", "--root=/team", "--principal=ann@EXAMPLE.COM")
    for member, cause in [(upgraded, "feature level 2"), (ensemble.leader(), "first release")]:
        quorate = Quorate({"QUORATE_ADMIN": member.settings["quorate.admin.address"]})
        assert cause in quorate.refusal(*declare)
