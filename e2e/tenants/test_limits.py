import time

import pytest
from kazoo.exceptions import QuotaExceededError

from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.harness.web import fetch
from e2e.tenants.service import http_port, metrics, owners_metrics
from e2e.tenants.wire import QUOTA_EXCEEDED

# The limit, a step that reaches it exactly, and one that goes over. Names count as bytes.
STEPS = {
    "nodes": (2, lambda c: c.ensure_path("/a/b"), lambda c: c.create("/c")),
    "bytes": (10, lambda c: c.create("/a", bytes(9)), lambda c: c.set("/a", bytes(10))),
    "bytesPerNode": (10, lambda c: c.create("/a", bytes(10)), lambda c: c.create("/b", bytes(11))),
    "depth": (2, lambda c: c.ensure_path("/a/b"), lambda c: c.create("/a/b/c")),
    "children": (1, lambda c: c.ensure_path("/a/b"), lambda c: c.create("/a/c")),
    "watches": (1, lambda c: c.exists("/a", watch=id), lambda c: c.exists("/b", watch=id)),
}


def breaches(service, tenant):
    usage = service.usage(tenant)
    return usage["refused"], usage["warned"]


@pytest.mark.parametrize("measure", STEPS)
def test_a_limit_refuses_or_only_warns(service, member, measure):
    limit, reach, exceed = STEPS[measure]
    shop = service.add("--limit", f"{measure}={limit}")
    client = service.client(shop, member)
    reach(client)
    assert breaches(service, shop) == ({}, {})

    with pytest.raises(QuotaExceededError):
        exceed(client)
    assert breaches(service, shop) == ({measure: 1}, {})
    service.await_event(identity=f"tenant:{shop.name}", result="QuotaExceeded")

    service.declare(shop, "--limit", f"{measure}={limit}:warn")
    exceed(client)
    assert breaches(service, shop) == ({measure: 1}, {measure: 1})


@pytest.mark.parametrize("limit", ["nodes=50", "children=50", "bytes=1000"])
def test_pipelines_through_every_member_do_not_overshoot(service, limit):
    shop = service.add("--limit", limit)
    clients = [service.client(shop, member) for member in service.ensemble.members]
    pending = [c.create_async("/", bytes(10), sequence=True) for _ in range(100) for c in clients]
    for one in pending:
        one.wait(PATIENCE_S)

    assert sum(one.successful() for one in pending) == 50
    assert sum(isinstance(one.exception, QuotaExceededError) for one in pending) == 250
    usage = service.usage(shop)
    assert (usage["nodes"], usage["bytes"]) == (50, 1000)


@pytest.mark.parametrize("limit", ["nodes=3", "children=3", "bytes=3"])
def test_a_multi_is_judged_step_by_step_and_a_refused_one_costs_nothing(service, limit):
    client = service.client(service.add("--limit", limit))

    def failures(created, deleted=""):
        multi = client.transaction()
        for name in deleted:
            multi.delete(f"/{name}")
        for name in created:
            multi.create(f"/{name}")
        return [isinstance(result, QuotaExceededError) for result in multi.commit()]

    assert failures("abcd") == [False, False, False, True]
    assert client.get_children("/") == []
    assert not any(failures("abc") + failures("d", deleted="a"))
    assert sorted(client.get_children("/")) == ["b", "c", "d"]


def test_a_tenant_over_a_lowered_limit_can_shrink(service):
    shop = service.add()
    client = service.client(shop)
    for path in ("/a", "/b"):
        client.create(path, bytes(100))
    service.declare(shop, "--limit", "nodes=1,bytes=10,bytesPerNode=10")

    client.set("/a", bytes(50))
    client.delete("/b")
    with pytest.raises(QuotaExceededError):
        client.set("/a", bytes(51))
    service.declare(shop, "--limit", "bytes=none,bytesPerNode=none")
    client.set("/a", bytes(51))


def test_a_sessions_end_gives_back_its_nodes_watches_and_connection(service):
    shop = service.add()
    client = service.client(shop)
    client.create("/held", b"123", ephemeral=True)
    client.exists("/absent", watch=id)

    def used():
        usage = service.usage(shop)
        return [usage[measure] for measure in ("nodes", "bytes", "watches", "connections")]

    assert used() == [1, 7, 1, 1]
    client.stop()
    wait_for("nothing to be used", lambda: used() == [0, 0, 0, 0], 30)


def test_a_watch_that_fires_makes_room_and_persistent_ones_count(service, member, dial):
    shop = service.add("--limit", "watches=1")
    watcher = dial(shop.credential)
    service.client(shop, member).create("/a")
    assert [watcher.exists(f"{shop.root}/a", watch=True) for _ in range(2)] == [0, 0]
    assert watcher.watch_recursively(shop.root) == QUOTA_EXCEEDED

    service.client(shop, member).delete("/a")
    assert watcher.watch_recursively(shop.root) == 0
    assert watcher.exists(shop.root, watch=True) == QUOTA_EXCEEDED


def test_a_connection_too_many_is_closed_or_only_counted(service, dial):
    shop = service.add("--limit", "connections=2")
    clients = [dial(shop.credential) for _ in range(3)]
    assert [client.is_served() for client in clients] == [True, True, False]
    assert dial(service.add().credential).is_served()

    service.declare(shop, "--limit", "connections=2:warn")
    assert dial(shop.credential).is_served()
    assert breaches(service, shop) == ({"connections": 1}, {"connections": 1})


def seconds_to_read(client, count):
    started = time.monotonic()
    for pending in [client.get_async("/") for _ in range(count)]:
        pending.get(timeout=PATIENCE_S)
    return time.monotonic() - started


def test_the_rate_is_held_by_delay_and_never_by_an_error(service):
    shop = service.add("--limit", "requestsPerSecond=100")
    client, states = service.client(shop), []
    client.add_listener(states.append)

    # A second's worth may go at once.
    assert seconds_to_read(client, 200) > 0.95
    assert states == []
    assert breaches(service, shop)[0].keys() == {"requestsPerSecond"}


def test_large_replies_count_as_several_requests(service):
    shop = service.add()
    client = service.client(shop)
    client.set("/", bytes(100 << 10))
    service.declare(shop, "--limit", "requestsPerSecond=1000")
    assert sum(seconds_to_read(client, 1) for _ in range(20)) > 0.8


def test_a_rate_that_warns_delays_nothing(service):
    shop = service.add("--limit", "requestsPerSecond=1:warn")
    assert seconds_to_read(service.client(shop), 200) < 60
    refused, warned = breaches(service, shop)
    assert (refused, warned.keys()) == ({}, {"requestsPerSecond"})


def test_usage_and_limits_are_shown_and_scraped(service):
    shop, leader = service.add("--limit", "nodes=1"), service.ensemble.leader()
    client = service.client(shop, leader)
    client.create("/a")
    with pytest.raises(QuotaExceededError):
        client.create("/b")

    rows = [line.split() for line in service.quorate.run("tenant", "show", shop.name).splitlines()]
    assert ["nodes", "1", "1", "refuse", "1", "-"] in rows
    service.token_file.write_text("token")
    scraped = fetch(http_port(leader), "/metrics", "Bearer token")[1].splitlines()
    labels = f'tenant="{shop.name}",measure="nodes"'
    assert f"quorate_tenant_usage{{{labels}}} 1" in scraped
    assert f"quorate_tenant_limit{{{labels}}} 1" in scraped
    assert f'quorate_tenant_over_limit_total{{{labels},action="refuse"}} 1' in scraped
    assert owners_metrics(leader)[f"quorate_tenant_requests_total_{shop.name}"] >= 2
    flat = metrics(leader)
    assert int(flat["quorate_tenants_near_limit"]) >= 1
    assert int(flat["quorate_tenants_over_limit_total"]) >= 1
    assert int(flat["quorate_tenants"]) == len(service.register())


def test_a_pipeline_of_large_reads_pays_for_its_replies_too(service):
    shop = service.add()
    client = service.client(shop)
    client.set("/", bytes(100 << 10))
    service.declare(shop, "--limit", "requestsPerSecond=1000")
    assert seconds_to_read(client, 25) > 0.8
