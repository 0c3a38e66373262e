"""Declaring and removing tenants, and what becomes of them when members start again."""

import shutil

import pytest
from kazoo.exceptions import NoAuthError, QuotaExceededError

from e2e.harness.waiting import wait_for
from e2e.tenants.service import Tenant, metrics, owners_metrics


def test_a_refused_declaration_says_why(service):
    shop = service.add("--subject", "CN=taken")
    superuser = service.superuser()
    superuser.create("/occupied/node", makepath=True)
    superuser.create("/fleeting", ephemeral=True)
    before = service.register().keys()

    for flags, reason in [
        (["new"], "needs --root"),
        (["New_Name", "--root", "/new"], "lower-case"),
        (["new", "--root", "/"], "cannot be a root"),
        (["new", "--root", "new/"], "cannot be a root"),
        (["new", "--root", "/zookeeper/new"], "cannot be a root"),
        (["new", "--root", "/teams"], "overlaps"),
        (["new", "--root", f"{shop.root}/below"], f"belongs to tenant {shop.name}"),
        (["new", "--root", "/occupied"], "already holds data"),
        (["new", "--root", "/fleeting/below"], "ephemeral"),
        (["new", "--root", "/new", "--subject", "CN=taken"], "already belongs"),
        (["new", "--root", "/new", "--allow", "10.0.0.0/99"], "is not a network"),
        (["new", "--root", "/new", "--limit", "requestsPerSecond=0"], "at least 1"),
        ([shop.name, "--root", "/elsewhere"], "cannot change"),
    ]:
        assert reason in service.quorate.refusal("tenant", "declare", *flags)
    assert "there is no tenant" in service.quorate.refusal("tenant", "remove", "new")
    assert service.register().keys() == before


def test_a_change_keeps_the_other_fields_and_the_list_shows_it(service):
    shop = service.add("--owner", "ann@example.com", "--limit", "nodes=5")
    service.declare(shop, "--purpose", "Locks")

    rows = [line.split() for line in service.quorate.run("tenant", "list").splitlines()]
    assert [shop.name, shop.root, "active", *"0000", "ann@example.com", "Locks"] in rows
    assert service.register()[shop.name]["limits"]["nodes"]["max"] == 5
    service.client(shop).create("/still-works")


def test_adopting_a_root_takes_it_from_its_present_users(service):
    anonymous, legacy = service.ensemble.client(), Tenant("legacy")
    anonymous.create("/legacy/a/b", b"12345", makepath=True)
    passwords = service.password_file(legacy.password)
    service.declare(legacy, "--root", "/legacy", "--password-file", passwords, "--adopt")

    assert service.log_in(legacy.credential).get("/legacy/a/b")[0] == b"12345"
    assert (service.usage(legacy)["nodes"], service.usage(legacy)["bytes"]) == (2, 7)
    with pytest.raises(NoAuthError):
        anonymous.get("/legacy/a/b")


def test_removal_revokes_access_and_seals_the_data_until_it_is_declared_again(service):
    shop = service.add()
    client, path = service.client(shop), f"{shop.root}/kept"
    client.create("/kept", b"value")
    service.remove(shop)

    for attempt in (lambda: client.get("/kept"), lambda: service.ensemble.client().get(path)):
        with pytest.raises(NoAuthError):
            attempt()
    assert service.superuser().get(path)[0] == b"value"
    assert "keeps data" in service.quorate.refusal("tenant", "declare", "x", "--root", shop.root)

    service.declare(shop, "--password-file", service.password_file("new"))
    assert service.log_in(f"{shop.name}:new").get(path)[0] == b"value"
    with pytest.raises(NoAuthError):
        client.get("/kept")


def test_removal_with_the_data_leaves_nothing_and_frees_the_root(service):
    shop = service.add()
    client = service.client(shop)
    client.ensure_path("/a/b")
    client.create("/a/held", ephemeral=True)
    # More than one entry of the log can delete.
    multi = client.transaction()
    for number in range(600):
        multi.create(f"/a/b/{number:0800}")
    multi.commit()
    assert service.usage(shop)["nodes"] == 603

    service.remove(shop, "--delete-data")
    client.stop()

    assert shop.name not in service.register()
    assert service.superuser().exists(shop.root) is None
    service.declare(Tenant("successor"), "--root", shop.root)
    assert service.usage(Tenant("successor"))["nodes"] == 0


def populate(service):
    """A tenant that is at its limit, and a removed one."""
    shop, gone = service.add("--limit", "nodes=2"), service.add()
    service.client(shop).create("/a/b", b"value", makepath=True)
    service.client(gone).create("/kept")
    service.remove(gone)
    return shop, gone


def check_enforced(service, shop, gone, member):
    client = service.client(shop, member)
    assert client.get("/a/b")[0] == b"value"
    with pytest.raises(QuotaExceededError):
        client.create("/c")
    for path in (f"{shop.root}/a/b", f"{gone.root}/kept"):
        with pytest.raises(NoAuthError):
            service.log_in(gone.credential, member).get(path)
    assert owners_metrics(member)[f"quorate_tenant_usage_{shop.name}_bytes"] == 7


def test_tenants_survive_a_change_of_leader_and_a_restart_from_the_log(make_service):
    service = make_service().start()
    shop, gone = populate(service)
    service.ensemble.kill_leader()
    check_enforced(service, shop, gone, service.ensemble.leader())

    for member in service.ensemble.members:
        member.kill()
    check_enforced(service, shop, gone, service.start().ensemble.leader())


def test_tenants_survive_in_a_snapshot(make_service):
    service = make_service(settings={"snapCount": "20"}).start()
    shop, gone = populate(service)
    client, follower = service.client(shop), service.ensemble.followers()[0]
    before = int(metrics(follower)["cnt_snapshottime"])

    def has_two_more_snapshots():
        client.set("/a/b", b"value")
        return int(metrics(follower)["cnt_snapshottime"]) >= before + 2

    wait_for("a snapshot that holds the tenants", has_two_more_snapshots)
    follower.restart()
    check_enforced(service.start(), shop, gone, follower)

    follower.kill()
    shutil.rmtree(follower.data_directory)
    check_enforced(service.start(), shop, gone, follower)


def test_tenants_survive_backup_and_restore(make_service, tmp_path):
    service, restored = make_service(voters=1).start(), make_service(voters=1)
    shop, gone = populate(service)
    service.quorate.run("backup", "--to", tmp_path / "store")

    (member,) = restored.ensemble.members
    service.quorate.run("restore", "--from", tmp_path / "store", "--into", member.data_directory)
    check_enforced(restored.start(), shop, gone, member)
