"""Tenants that are bound to principals."""

from e2e.archive.command import Quorate


def test_a_principal_is_confined_to_its_tenant_through_a_follower_and_a_restart(
    start, realm, service
):
    ensemble = start(voters=3)
    admin = ",".join(member.settings["quorate.admin.address"] for member in ensemble.members)
    quorate = Quorate({"QUORATE_ADMIN": admin})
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
