import itertools
import shutil

import pytest

from e2e.archive.command import Quorate
from e2e.archive.files import fingerprint
from e2e.archive.trees import churn, create_special, dump
from e2e.clients.programs import Java
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import Apache, Server, apache_classpath
from e2e.harness.waiting import PATIENCE_S, wait_for

quorate = Quorate()

SETTINGS = {"snapCount": "300", "maxSessionTimeout": "600000", "preAllocSize": "256"}
FLAGS = ["-Dzookeeper.extendedTypesEnabled=true", "-Dznode.container.checkIntervalMs=100000000"]


def start(ensemble, server):
    for member in ensemble.members:
        member.server = server
    return ensemble.start()


def stop(ensemble, keep_as):
    """Returns where the members' files now are, the leader's first."""
    leader = ensemble.leader()
    for member in ensemble.members:
        member.kill()
    for member in ensemble.members:
        member.data_directory.rename(member.directory / keep_as)
    members = sorted(ensemble.members, key=lambda member: member is not leader)
    return [member.directory / keep_as for member in members]


def read(ensemble):
    client = ensemble.client()
    nodes = dump(client)
    client.stop()
    return nodes


def load(ensemble, *, extended=True):
    """Makes enough for snapshots to overlap writes. Returns a client with ephemeral nodes."""
    client = ensemble.client(timeout_s=600)
    client.create("/ballast")
    ballast = [client.create_async(f"/ballast/{number}", b"x" * 2000) for number in range(1500)]
    ballast[-1].get(timeout=PATIENCE_S)
    client.create("/zookeeper/quota/a/zookeeper_limits", b"count=100000,bytes=-1", makepath=True)
    client.create("/zookeeper/quota/a/zookeeper_stats", b"count=0,bytes=0")
    client.create(f"/a/{'p' * 9_000}{'/d' * 300}", b"long and deep", makepath=True)
    for seed in range(3):
        passer_by = ensemble.client()
        churn(passer_by, seed, count=700, extended=extended)
        passer_by.stop()
    churn(client, seed=9, count=700, extended=extended)
    return client


def assert_same(found, expected):
    # Apache's running count may drift. It counts afresh at each start, as the import does.
    stats = "/zookeeper/quota/a/zookeeper_stats"
    subtree = [data or b"" for path, (data, *_) in expected.items() if f"{path}/".startswith("/a/")]
    assert found[stats][0].decode() == f"count={len(subtree)},bytes={sum(map(len, subtree))}"
    assert found | {stats: None} == expected | {stats: None}


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    return Java.compile(apache_classpath(), tmp_path_factory.mktemp("java"), "LockHolder")


@pytest.mark.parametrize(
    ("release", "voters", "compression"),
    [("3.9", 1, "snappy"), ("3.8", 1, "gz"), pytest.param("3.9", 3, "", marks=pytest.mark.full)],
)
def test_migration_from_apache_and_back(
    java, make_ensemble, tmp_path, release, voters, compression
):
    flags = [*FLAGS, f"-Dzookeeper.snapshot.compression.method={compression}"]
    ensemble = start(
        make_ensemble(voters=voters, settings=SETTINGS, jvm_flags=flags), Apache(release)
    )
    client = load(ensemble)
    # Apache skips a snapshot that falls due while it is still writing the last.
    files, seeds = ensemble.leader().data_directory, itertools.count(100)
    while len(list(files.glob("version-2/snapshot.*"))) <= 3:
        churn(client, next(seeds), count=300)
    with InteractiveProgram(java.command("LockHolder", ensemble.connect_string)) as holder:
        holder.read_until("^acquired$")
        expected, session = dump(client), client.client_id
        sources = stop(ensemble, "apache")
        source = sources[0]
        untouched = fingerprint(source)
        for member in ensemble.members:
            assert "matches ZooKeeper's digest" in quorate.run(
                "import", *sources, "--into", member.data_directory
            )
        assert fingerprint(source) == untouched

        assert_same(read(start(ensemble, Server.QUORATE)), expected)
        holder.send_line("well?")
        assert holder.read_until("^holds")[-1] == "holds: true"
        wait_for("the session to resume", lambda: client.client_id == session)

    churn(client, seed=10, count=500)
    expected = dump(client)
    # Apache may never answer a handshake that arrives while it starts, so the client is kept away.
    client.set_hosts(f"127.0.0.1:{ensemble.ports.reserve()}")
    ours = stop(ensemble, "quorate")
    for member in ensemble.members:
        quorate.run("export", *ours, "--into", member.data_directory)
    assert_same(read(start(ensemble, Server.APACHE)), expected)
    assert "zk_digest_mismatches_count\t0\n" in ensemble.leader().word("mntr")
    client.set_hosts(ensemble.connect_string)
    wait_for("the session to resume on Apache", lambda: client.client_id == session)

    # Every snapshot was taken amid writes, and each must lead to the same tree.
    snapshots = sorted(
        source.glob("version-2/snapshot.*"), key=lambda path: int(path.name.split(".")[1], 16)
    )
    assert len(snapshots) > 3
    assert all(path.name.endswith(compression) for path in snapshots)
    for newest in reversed(snapshots[1:]):
        newest.unlink()
        assert "matches ZooKeeper's digest" in quorate.run(
            "import", source, "--assume-complete", "--into", tmp_path / "again"
        )
        shutil.rmtree(tmp_path / "again")


@pytest.mark.full
def test_the_files_of_zookeeper_3_4_with_a_log_directory(make_ensemble, tmp_path):
    ensemble = make_ensemble(voters=1, settings={**SETTINGS, "dataLogDir": str(tmp_path / "log")})
    expected = dump(load(start(ensemble, Apache("3.4")), extended=False))
    (source,), (member,) = stop(ensemble, "apache"), ensemble.members
    del member.settings["dataLogDir"]

    assert "dataLogDir" in quorate.refusal("import", source, "--into", member.data_directory)
    quorate.run("import", source, "--log-dir", tmp_path / "log", "--into", member.data_directory)
    found = read(start(ensemble, Server.QUORATE))
    # 3.4 has no /zookeeper/config.
    del found["/zookeeper"], expected["/zookeeper"]
    assert_same(found, expected)


def test_imported_containers_and_ttl_nodes_still_end(make_ensemble):
    ensemble = start(make_ensemble(voters=1, jvm_flags=FLAGS), Apache("3.9"))
    client = ensemble.client()
    for path, ttl_ms in [("/used", None), ("/unused", None), ("/brief", 1), ("/lasting", 10**9)]:
        create_special(client, path, ttl_ms).get(timeout=PATIENCE_S)
    client.delete(client.create("/used/child"))
    (source,), (member,) = stop(ensemble, "apache"), ensemble.members
    quorate.run("import", source, "--into", member.data_directory)
    member.jvm_flags[-1] = "-Dznode.container.checkIntervalMs=100"

    client = start(ensemble, Server.QUORATE).client()
    wait_for(
        "the sweep", lambda: set(client.get_children("/")) == {"lasting", "unused", "zookeeper"}
    )
