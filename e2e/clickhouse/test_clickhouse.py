"""ClickHouse's own client code, as chdb embeds it."""

import re

import pytest

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived
from e2e.archive.command import Quorate, open_admin_ports
from e2e.archive.trees import dump
from e2e.clickhouse.server import QueryError, configuration
from e2e.harness import tools
from e2e.harness.ensemble import SLOW_TO_ELECT
from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for

MAP = "CREATE TABLE map (key UInt64, value String) ENGINE = KeeperMap('/{}') PRIMARY KEY key"
REPLICA = "CREATE TABLE {0} (key UInt64) ENGINE = ReplicatedMergeTree('/{1}', '{0}') ORDER BY key"


def work(clickhouse, observer, name):
    """Uses every feature that chdb can, and checks the nodes that it leaves."""
    clickhouse.query(MAP.format(name))
    clickhouse.query("INSERT INTO map SELECT number, 'old' FROM numbers(500)")
    clickhouse.query("ALTER TABLE map UPDATE value = 'new' WHERE key < 150")
    clickhouse.query("DELETE FROM map WHERE key < 100")
    grouped = clickhouse.query("SELECT value, count() FROM map GROUP BY value ORDER BY value")
    assert grouped == ["new\t50", "old\t350"]
    # Some entries of this multi-read fail.
    assert clickhouse.query("SELECT key FROM map WHERE key IN (1, 100, 999)") == ["100"]
    serials = clickhouse.query(f"SELECT generateSerialID('{name}') FROM numbers(3)")
    assert serials == ["0", "1", "2"]
    for replica in ("one", "two"):
        clickhouse.query(REPLICA.format(replica, name))

    observer.sync("/")
    assert len(observer.get_children(f"/maps/{name}/data")) == 400
    assert sorted(observer.get_children(f"/{name}/replicas")) == ["one", "two"]
    for table in ("map", "one", "two"):
        clickhouse.query(f"DROP TABLE {table} SYNC")
    observer.sync("/")
    assert not observer.exists(f"/maps/{name}") and not observer.exists(f"/{name}")
    requests = clickhouse.requests()
    assert requests["Init"] == 1, "it lost a session"
    return requests


def test_an_ordinary_user_gets_the_extensions(service, start_clickhouse):
    observer = service.ensemble.client()
    clickhouse = start_clickhouse(configuration(service.ensemble.followers()))

    requests = work(clickhouse, observer, "plain")

    assert requests["MultiRead"] > 0
    service.await_event(operation="removeRecursive", result="ok", path="/plain/quorum/parallel")
    assert "keeper" not in observer.get_children("/")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_xid_64": 1},
        {"use_compression": 1},
        {"use_xid_64": 1, "use_compression": 1},
    ],
    ids=lambda options: "+".join(options) or "defaults",
)
def test_under_a_chroot(service, start_clickhouse, options):
    observer = service.ensemble.client()
    observer.chroot = observer.create("/chroot-", sequence=True)
    members = service.ensemble.followers()
    clickhouse = start_clickhouse(configuration(members, root=observer.chroot, **options))

    assert work(clickhouse, observer, "rooted")["MultiRead"] > 0


def test_as_a_tenant(service, start_clickhouse):
    tenant = service.add()
    members = service.ensemble.followers()
    options = {"identity": tenant.credential, "use_xid_64": 1}
    clickhouse = start_clickhouse(configuration(members, root=tenant.root, **options))

    assert work(clickhouse, service.client(tenant), "own")["MultiRead"] > 0


def test_a_tenants_limit_stops_an_insert_whole(service, start_clickhouse):
    tenant = service.add("--limit", "nodes=100")
    members = service.ensemble.members
    clickhouse = start_clickhouse(
        configuration(members, root=tenant.root, identity=tenant.credential)
    )
    clickhouse.query(MAP.format("limited"))

    with pytest.raises(QueryError):
        clickhouse.query(
            "INSERT INTO map SELECT number, '' FROM numbers(200) "
            "SETTINGS insert_keeper_max_retries = 0"
        )

    assert clickhouse.query("SELECT count() FROM map") == ["0"]


def test_a_table_too_large_for_one_recursive_remove_is_dropped(service, start_clickhouse):
    clickhouse = start_clickhouse(configuration(service.ensemble.followers()))
    observer = service.ensemble.client()
    clickhouse.query(REPLICA.format("large", "large"))
    observer.sync("/")
    for batch in range(20):
        transaction = observer.transaction()
        for index in range(100):
            transaction.create(f"/large/temp/{batch}-{index}-{'x' * 5_000}")
        assert all(isinstance(created, str) for created in transaction.commit())

    clickhouse.query("DROP TABLE large SYNC")

    observer.sync("/")
    assert not observer.exists("/large")
    service.await_event(operation="removeRecursive", result="NotEmpty", path="/large/temp")


def test_what_it_wrote_is_restored_from_the_archive(make_ensemble, start_clickhouse, tmp_path):
    ensemble, store = make_ensemble(Server.QUORATE, voters=1), str(tmp_path / "store")
    quorate = Quorate({"QUORATE_ADMIN": open_admin_ports(ensemble)})
    client = ensemble.start().client()
    with archiving(quorate, store):
        work(start_clickhouse(configuration(ensemble.members)), client, "archived")
        expected, moment = dump(client), a_moment_between_writes()
        await_archived(quorate, store, moment)
    restored = make_ensemble(Server.QUORATE, voters=1)

    quorate.run("restore", "--from", store, "--into", restored.members[0].data_directory)

    assert dump(restored.start().client()) == expected


def test_a_watch_brings_one_servers_function_to_another(service, start_clickhouse):
    root = service.ensemble.client().create("/functions-", sequence=True)
    first, second = (
        start_clickhouse(configuration([member], root=root, use_xid_64=1))
        for member in service.ensemble.followers()
    )
    listed = "SELECT name FROM system.functions WHERE name = 'twice'"
    assert second.query(listed) == []

    first.query("CREATE FUNCTION twice AS x -> 2 * x")

    wait_for("the other to learn of it", lambda: second.query(listed))
    assert second.query("SELECT twice(21)") == ["42"]


def test_each_member_tells_a_tenant_its_zone(service):
    """With kazoo, because an embedded ClickHouse never learns its own zone, and so does not ask."""
    tenant = service.add()
    for member in service.ensemble.members:
        zone, _ = service.log_in(tenant.credential, member).get("/keeper/availability_zone")
        assert zone.decode() == f"zone-{member.id}"


def test_a_change_of_leader_costs_it_no_session(make_ensemble, start_clickhouse):
    ensemble = make_ensemble(Server.QUORATE, settings=SLOW_TO_ELECT).start()
    clickhouse = start_clickhouse(configuration(ensemble.followers()))
    assert clickhouse.query("SELECT generateSerialID('a')") == ["0"]

    ensemble.kill_leader()

    assert clickhouse.query("SELECT generateSerialID('a')") == ["1"]
    assert clickhouse.requests()["Init"] == 1


def test_at_the_first_feature_level_it_is_offered_none(make_ensemble, start_clickhouse):
    ensemble = make_ensemble(Server.QUORATE, settings={"quorate.maxFeatureLevel": "1"}).start()
    clickhouse = start_clickhouse(configuration(ensemble.followers()))

    assert "MultiRead" not in work(clickhouse, ensemble.client(), "first")


def test_the_manuals_example(service, start_clickhouse):
    page = (tools.REPOSITORY / "docs/clickhouse.md").read_text()
    config_xml, statements, printed = (
        re.findall(rf"```{language}\n(.*?)```", page, re.S)[0]
        for language in ("xml", "sql", "text")
    )
    passwords = service.password_file("PASSWORD")
    (declare,) = re.findall(r"^quorate (tenant declare .*)$", page, re.M)
    service.quorate.run(*declare.replace("analytics.password", str(passwords)).split())
    service.settle()
    for port, member in zip((2181, 2182, 2183), service.ensemble.members, strict=True):
        config_xml = config_xml.replace(f"<port>{port}<", f"<port>{member.client_port}<")
    clickhouse = start_clickhouse(config_xml)

    rows = [row for statement in statements.split(";")[:-1] for row in clickhouse.query(statement)]

    assert rows == printed.splitlines()
