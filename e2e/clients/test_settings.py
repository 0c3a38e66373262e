import shutil
from contextlib import ExitStack

import pytest
from kazoo.exceptions import NotReadOnlyCallError, QuotaExceededError

from e2e.clients.raw import RawClient, is_admitted
from e2e.harness.servers import Server
from e2e.harness.waiting import PATIENCE_S, wait_for

LOCAL_SESSIONS = {"localSessionsEnabled": "true", "localSessionsUpgradingEnabled": "true"}


def refusal(member):
    """The one line with which a member declines to start."""
    member.start()
    assert member.process.wait(PATIENCE_S) != 0
    member.kill()
    (line,) = member.log.read_text().splitlines()
    return line


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_each_setting_without_effect_gives_one_warning(make_ensemble):
    ensemble = make_ensemble(
        voters=1,
        settings={"maxClientCnxn": "5", "preAllocSize": "1024"},
        jvm_flags=["-Xmx1g", "-Dzookeeper.extendedTypesEnabled=true"],
    ).start()
    warnings = [line for line in ensemble.members[0].log.read_text().splitlines() if "WARN" in line]
    for expected in ("did you mean maxClientCnxns?", "preAllocSize is ignored", "-Xmx1g"):
        assert sum(expected in line for line in warnings) == 1, warnings
    assert not any("extendedTypesEnabled" in line for line in warnings)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("tickTime", "soon", "write a whole number"),
        ("weight.1", "0", "weighted quorum"),
        ("quorum.auth.enableSasl", "true", "use sslQuorum=true"),
        ("authProvider.1", "com.example.Ldap", "custom provider"),
    ],
)
def test_a_bad_or_unsafe_setting_stops_the_start(make_ensemble, key, value, cause):
    (member,) = make_ensemble(voters=1, settings={key: value}).members
    line = refusal(member)
    assert "zoo.cfg line " in line and key in line and cause in line


def test_a_dynamic_file_and_its_observers(make_ensemble, tmp_path):
    ensemble = make_ensemble(voters=2, observers=1)
    for member in ensemble.members:
        dynamic = tmp_path / f"member-{member.id}.dynamic"
        servers = [key for key in member.settings if key.startswith("server.")]
        dynamic.write_text("".join(f"{key}={member.settings.pop(key)}\n" for key in servers))
        member.settings["dynamicConfigFile"] = str(dynamic)
    observer = ensemble.start().members[2]

    assert observer.mode() == "observer"
    ensemble.client(observer).create("/through-an-observer")
    ensemble.followers()[0].kill()
    wait_for("the observer not to count as a vote", lambda: ensemble.current_leader() is None)


@pytest.mark.parametrize(("key", "counts_others"), [("maxClientCnxns", False), ("maxCnxns", True)])
def test_connections_past_a_limit_are_closed(make_ensemble, key, counts_others):
    port = make_ensemble(voters=1, settings={key: "2"}).start().members[0].client_port
    with ExitStack() as held:
        for _ in range(2):
            wait_for(
                "a free place",
                lambda: held.enter_context(RawClient(port, source="127.0.0.2")).open_session(),
            )
        assert not is_admitted(port, source="127.0.0.2")
        assert is_admitted(port, source="127.0.0.3") != counts_others
    wait_for("the places to be freed", lambda: is_admitted(port, source="127.0.0.2"))


def test_the_log_goes_to_its_own_directory(make_ensemble, tmp_path):
    logs = tmp_path / "logs"
    ensemble = make_ensemble(voters=1, settings={"dataLogDir": str(logs)}).start()
    (member,) = ensemble.members
    ensemble.client().create("/kept", b"only in the log")
    member.kill()

    def holds_the_write(directory):
        return any(b"only in the log" in data for data in contents(directory).values())

    assert holds_the_write(logs) and not holds_the_write(member.data_directory)
    assert ensemble.start().client().get("/kept")[0] == b"only in the log"


def test_apaches_files_are_neither_served_as_empty_nor_changed(make_ensemble, tmp_path):
    apache = make_ensemble(server=Server.APACHE, voters=1, settings={"preAllocSize": "64"}).start()
    apache.client().create("/precious")
    apache.members[0].kill()

    for key in ("dataDir", "dataLogDir"):
        inherited = shutil.copytree(apache.members[0].data_directory, tmp_path / key)
        before = contents(inherited)
        (member,) = make_ensemble(voters=1, settings={key: str(inherited)}).members
        line = refusal(member)
        assert "Apache ZooKeeper" in line and str(inherited) in line
        assert {path: data for path, data in contents(inherited).items() if data} == before


def test_a_member_without_a_quorum_serves_reads_to_clients_that_allow_it(make_ensemble):
    ensemble = make_ensemble(settings=LOCAL_SESSIONS, jvm_flags=["-Dreadonlymode.enabled=true"])
    survivor, *others = ensemble.start().members
    wait_for("a quorum", lambda: survivor.word("isro") == "rw")
    ensemble.client(survivor).create("/known", b"data")
    for member in others:
        member.kill()
    wait_for("read-only mode", lambda: survivor.word("isro") == "ro")

    assert survivor.mode() == "read-only"
    assert not is_admitted(survivor.client_port)
    reader = ensemble.client(survivor, read_only=True)
    assert reader.get("/known")[0] == b"data"
    with pytest.raises(NotReadOnlyCallError):
        reader.set("/known", b"other")

    ensemble.start()
    wait_for("the quorum to return", lambda: survivor.word("isro") == "rw")
    ensemble.client(survivor).set("/known", b"other")


def test_a_local_session_that_can_be_upgraded_owns_ephemeral_nodes(make_ensemble):
    ensemble = make_ensemble(settings=LOCAL_SESSIONS).start()
    follower = ensemble.followers()[0]
    client = ensemble.client(follower)
    client.create("/ephemeral", ephemeral=True)
    assert client.exists("/ephemeral").ephemeralOwner == client.client_id[0]

    client.stop()
    witness = ensemble.client(ensemble.leader())
    wait_for("the node to go", lambda: witness.exists("/ephemeral") is None)


def test_a_local_session_that_cannot_be_upgraded_owns_no_ephemeral_node(make_ensemble):
    ensemble = make_ensemble(voters=2, settings={"localSessionsEnabled": "true"}).start()
    with RawClient(ensemble.followers()[0].client_port) as client:
        assert client.open_session()
        assert client.create_ephemeral("/ephemeral") == -120


@pytest.mark.parametrize("enforced", [True, False])
def test_a_hard_quota_holds_only_if_enforced(make_ensemble, enforced):
    settings = {"enforceQuota": str(enforced).lower()}
    client = make_ensemble(voters=1, settings=settings).start().client()
    client.create("/app")
    limits = b"count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2"
    client.create("/zookeeper/quota/app/zookeeper_limits", limits, makepath=True)
    client.create("/zookeeper/quota/app/zookeeper_stats", b"count=0,bytes=0")
    client.create("/app/within")

    with pytest.raises(QuotaExceededError) if enforced else ExitStack():
        client.create("/app/beyond")
    assert len(client.get_children("/app")) == (1 if enforced else 2)
