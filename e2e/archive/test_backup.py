import os
import secrets
import signal
import subprocess

import pytest
from kazoo.protocol.states import KazooState
from kazoo.security import make_digest_acl

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived, listing
from e2e.archive.command import Quorate, open_admin_ports
from e2e.archive.minio import BUCKET, Minio
from e2e.archive.trees import churn, dump
from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.tenants.service import Service


@pytest.fixture
def ensemble(make_ensemble):
    return make_ensemble(settings={"extendedTypesEnabled": "true"})


@pytest.fixture
def quorate(ensemble, tmp_path):
    key = tmp_path / "key"
    key.write_text(f"{secrets.token_urlsafe(32)}\n")
    admin = open_admin_ports(ensemble)
    ensemble.start()
    return Quorate({"QUORATE_ADMIN": admin, "QUORATE_ENCRYPTION_KEY_FILE": str(key)})


@pytest.fixture
def minio(ensemble, quorate, tmp_path):
    server = Minio(tmp_path / "minio", ensemble.ports.reserve())
    quorate.environment |= server.environment
    try:
        server.start()
        yield server
    finally:
        server.stop()


def without_sessions(nodes):
    """Each node's data and ACL. Dropping a session changes the Stat of its nodes' parents."""
    return {
        path: (data, acl) for path, (data, stat, acl) in nodes.items() if not stat.ephemeralOwner
    }


def test_a_moment_is_restored_from_s3_across_a_leader_kill_and_an_outage(ensemble, quorate, minio):
    store = f"s3://{BUCKET}/orders"
    client = ensemble.client(ensemble.followers()[0])
    churn(client, seed=1, count=500)
    with archiving(quorate, store):
        minio.stop()
        churn(client, seed=2, count=500)
        ensemble.kill_leader()
        ensemble.start()
        churn(client, seed=3, count=500)
        minio.start()
        client.restart()
        expected, moment = dump(client), a_moment_between_writes()
        churn(client, seed=4, count=200)
        await_archived(quorate, store, moment)
    assert len(listing(quorate, store)["windows"]) == 1
    assert "digest matches" in quorate.run("backup", "drill", "--from", store)
    assert listing(quorate, store)["backups"][0]["proven"]

    live = ensemble.members[0].data_directory
    assert "is not empty" in quorate.refusal("restore", "--from", store, "--into", live)
    states = []
    client.add_listener(states.append)
    for member in ensemble.members:
        member.kill()
        member.data_directory.rename(member.directory / "lost")
        into = member.data_directory
        quorate.run("restore", "--from", store, "--time", moment.isoformat(), "--into", into)
    ensemble.start()

    assert dump(ensemble.client()) == expected
    wait_for("the old client to learn of its expiry", lambda: KazooState.LOST in states)


def test_restoring_one_member_is_enough_and_ends_every_session(
    ensemble, quorate, make_ensemble, tmp_path
):
    client = ensemble.client()
    churn(client, seed=5, count=500)
    before = dump(client)
    assert before.keys() != without_sessions(before).keys()
    for member in ensemble.members:
        ensemble.client(member).sync("/")
    quorate.run("backup", "--to", tmp_path / "store")

    restored = make_ensemble(settings={"quorate.failureTimeoutMs": "30000"})
    quorate.run(
        "restore", "--from", tmp_path / "store", "--into", restored.members[0].data_directory
    )
    after = dump(restored.start().client(restored.members[2]))
    assert after.keys() == without_sessions(before).keys()
    assert without_sessions(after) == without_sessions(before)


def test_damage_gives_a_clear_error_and_leaves_nothing_half_restored(ensemble, quorate, tmp_path):
    store, into, client = tmp_path / "store", tmp_path / "restored", ensemble.client()
    client.create("/large", os.urandom(300_000))
    client.sync("/")
    with archiving(quorate, store):
        for number in range(2):
            client.create(f"/{number}")
            await_archived(quorate, store, a_moment_between_writes())
    (tree,) = store.glob("*/backups/*/tree")
    segment = min(store.glob("*/log/0*"))
    sound = tree.read_bytes()

    def refusal():
        said = quorate.refusal("restore", "--from", store, "--into", into)
        assert said.count("\n") == 1
        assert not into.exists()
        assert quorate.refusal("backup", "verify", "--from", store) == said
        return said

    tree.write_bytes(sound[:-1])
    assert "truncated or altered" in refusal()
    tree.write_bytes(sound[:100] + bytes([sound[100] ^ 1]) + sound[101:])
    assert "truncated or altered" in refusal()
    tree.write_bytes(sound)
    segment.unlink()
    assert "a segment is missing" in refusal()
    (tmp_path / "key").write_text(secrets.token_urlsafe(32))
    assert "the key is wrong" in refusal()


def test_a_backup_killed_half_way_is_no_backup(ensemble, quorate, tmp_path):
    store, client = tmp_path / "store", ensemble.client()
    for number in range(60):
        client.create(f"/{number}", os.urandom(1_000_000))
    for member in ensemble.members:
        ensemble.client(member).sync("/")

    # The kernel kills it when its file reaches this size, however fast it writes.
    limited = ["prlimit", "--fsize=30000000", "--core=0", quorate.binary, "backup", "--to", store]
    backup = subprocess.run(limited, env=quorate.environment, timeout=PATIENCE_S)
    assert backup.returncode == -signal.SIGXFSZ
    assert any(store.glob("*/backups/*/tree#*"))

    assert listing(quorate, store)["backups"] == []
    assert "no backup" in quorate.refusal(
        "restore", "--from", store, "--into", tmp_path / "restored"
    )
    quorate.run("backup", "--to", store)
    quorate.run("backup", "--to", store, "--keep", "1")
    assert [backup["nodes"] for backup in listing(quorate, store)["backups"]] == [64]


def test_a_deleted_subtree_is_put_back_into_the_running_ensemble(ensemble, quorate, tmp_path):
    store, client = tmp_path / "store", ensemble.client(auth_data=[("digest", "app:secret")])
    private = [make_digest_acl("app", "secret", all=True)]
    client.create("/config/private", b"one", acl=private, makepath=True)
    client.create("/config/queue/first", b"", makepath=True)
    client.delete("/config/queue/first")
    item = client.create("/config/queue/item-", b"", sequence=True)

    def settle():
        for member in ensemble.members:
            ensemble.client(member).sync("/")

    settle()
    quorate.run("backup", "--to", store)
    client.delete("/config", recursive=True)
    client.create("/config", b"newer")
    settle()
    restore = ("restore", "--from", store, "--subtree", "/config")

    assert 'create   "/config/private" (3 bytes)' in quorate.run(*restore)
    assert client.get_children("/config") == []

    assert "3 to change, 1 newer and kept" in quorate.run(*restore, "--yes")
    settle()
    assert (client.get("/config")[0], client.get("/config/private")[0]) == (b"newer", b"one")
    assert client.get_acls("/config/private")[0] == private
    assert client.create("/config/queue/item-", b"", sequence=True) > item

    settle()
    quorate.run(*restore, "--revert-newer", "--yes")
    settle()
    assert client.get("/config")[0] == b""
    assert client.get_children("/config/queue") == [item.rsplit("/", 1)[1]]


def test_long_and_deep_paths_are_put_back(ensemble, quorate, tmp_path):
    store, client = tmp_path / "store", ensemble.client()
    paths = [f"/app/{'n' * 1_000_000}", f"/app/{'p' * 9_000}{'/d' * 300}"]
    for path in paths:
        client.create(path, b"data", makepath=True)

    def settle():
        for member in ensemble.members:
            ensemble.client(member).sync("/")

    settle()
    quorate.run("backup", "--to", store)
    client.delete("/app", recursive=True)
    settle()
    quorate.run("restore", "--from", store, "--subtree", "/app", "--yes")
    settle()

    assert [client.get(path)[0] for path in paths] == [b"data", b"data"]


def test_a_deleted_tenants_nodes_come_back_only_behind_a_boundary(make_ensemble, tmp_path):
    service, store = Service(make_ensemble(voters=1), tmp_path).start(), tmp_path / "store"
    team, _ = service.add(), service.add()
    service.client(team).create("/open", b"secret")
    service.quorate.run("backup", "--to", store)
    service.remove(team, "--delete-data")
    restore = ("restore", "--from", store, "--subtree", team.root, "--yes")

    assert f"tenant declare {team.name}" in service.quorate.run(*restore, status=6)
    assert not service.superuser().exists(team.root)

    service.declare(team, "--root", team.root)
    service.quorate.run(*restore)
    assert service.superuser().get(f"{team.root}/open")[0] == b"secret"
