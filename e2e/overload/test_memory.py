"""No client load takes a member past its memory limit, as the `memory_limited` fixture checks."""

import asyncio
import itertools
import re
from contextlib import suppress

import pytest
from kazoo.exceptions import QuotaExceededError

from e2e.bench.load import load, resident_mib
from e2e.harness.ensemble import SLOW_TO_ELECT
from e2e.harness.waiting import wait_for
from e2e.overload import clients as ops
from e2e.overload.clients import EVENT_XID, QUOTA_EXCEEDED, Client, open_clients
from e2e.overload.conftest import Size
from e2e.overload.machines import peak_mib
from e2e.tenants.service import metrics

CLOSED = (asyncio.IncompleteReadError, ConnectionError)


def run(work):
    return asyncio.run(work())


def fill(member, value_bytes, parent="/many"):
    """Creates nodes until they are refused, and returns how many came before the first refusal."""

    async def work():
        async with open_clients([member], 1) as (client,):
            await client.call(ops.create(parent))
            requests = (ops.create(f"{parent}/{index}", value_bytes) for index in itertools.count())
            errors = await client.pipeline(requests, until=QUOTA_EXCEEDED)
            assert set(errors) == {0, QUOTA_EXCEEDED}
            return errors.index(QUOTA_EXCEEDED)

    return run(work)


def test_watchers_of_a_large_node_all_read_it_when_it_changes(memory_limited, size):
    members = memory_limited(link=True).members

    async def reread(client):
        assert (await client.receive()).xid == EVENT_XID
        return await client.call(ops.get("/large", watch=True))

    async def work():
        async with open_clients(members, size.pick(450, 2100) + 1) as (writer, *watchers):
            await writer.call(ops.create("/large"))
            for watcher in watchers:
                await watcher.pipeline([ops.sync(), ops.get("/large", watch=True)])
            await writer.call(ops.put("/large", 900_000))
            return await asyncio.gather(*map(reread, watchers))

    assert all(reply.size > 900_000 for reply in run(work))


def test_clients_all_write_a_large_value_at_once(memory_limited, size):
    members, request = memory_limited().members, ops.put("/large", 1_000_000)

    async def work():
        async with open_clients(members, size.pick(200, 600)) as writers:
            await writers[0].call(ops.create("/large"))
            return await asyncio.gather(*(writer.call(request) for writer in writers))

    assert {reply.error for reply in run(work)} == {0}


def test_a_client_that_creates_without_end_is_refused_and_can_delete(memory_limited, size):
    ensemble = memory_limited()
    nodes = fill(ensemble.members[0], 10_000)
    assert nodes * 10_000 > size.pick(50, 270) * 2**20

    follower = ensemble.followers()[0]
    assert peak_mib(follower) < size.limit_mib
    follower.restart()
    client = ensemble.start().client(follower)
    with pytest.raises(QuotaExceededError):
        client.create("/more", bytes(100_000))
    assert len(client.get("/many/0")[0]) == 10_000
    with client.Lock("/many/0"):
        for index in range(1, 20):
            client.delete(f"/many/{index}")
    client.create("/more", bytes(100_000))


@pytest.mark.parametrize("value_bytes", [100, 10_000])
def test_the_budget_tracks_real_memory(memory_limited, value_bytes):
    ensemble = memory_limited()
    member = ensemble.leader()
    fill(member, value_bytes)
    ensemble.followers()[0].restart()

    for member in ensemble.start().members:
        charged_mib = int(metrics(member)["quorate_memory_tree_bytes"]) / 2**20
        print(f"charged {charged_mib:.0f} MiB, resident {resident_mib(member):.0f} MiB")
        assert 0.8 * charged_mib < resident_mib(member) < 1.25 * charged_mib + 45


@pytest.mark.full
@pytest.mark.parametrize("size", [Size(is_full=False)])
@pytest.mark.parametrize("every", [1000, 20])
def test_the_memory_of_deleted_nodes_is_not_counted_as_free_twice(memory_limited, every):
    member = memory_limited().leader()
    doomed = [index for index in range(fill(member, 0)) if index % every]

    async def work():
        async with open_clients([member], 1) as (client,):
            return await client.pipeline(ops.delete(f"/many/{index}") for index in doomed)

    assert set(run(work)) == {0}
    assert fill(member, 10_000, "/large") > 1000


def test_a_full_tree_survives_readers_writers_and_snapshots_together(memory_limited, size):
    members = memory_limited(link=True, snapCount=2000).members
    nodes = fill(members[0], 100_000)

    async def churn(index, client):
        paths = [f"/many/{(index * 7 + turn) % nodes}" for turn in range(7)]
        return [
            (await client.call(request)).error
            for path in paths
            for request in (ops.put(path, 100_000), ops.get(path))
        ]

    async def work():
        async with open_clients(members, size.pick(100, 450)) as clients:
            return await asyncio.gather(*itertools.starmap(churn, enumerate(clients)))

    assert set(itertools.chain(*run(work))) == {0}


@pytest.mark.parametrize("ask", ["children", "multiRead"])
def test_clients_all_ask_for_a_large_answer_behind_a_sync(memory_limited, size, ask):
    members = memory_limited(link=True).members
    request = ops.children("/many") if ask == "children" else ops.multi_get("/many", 9)

    async def read(client):
        client.writer.write(ops.sync() + request)
        return [await client.receive() for _ in range(2)][1]

    async def work():
        async with open_clients(members, size.pick(450, 2100)) as clients:
            await clients[0].call(ops.create("/many", 100_000))
            await clients[0].pipeline(ops.create(f"/many/{index:086}") for index in range(10_000))
            return await asyncio.gather(*map(read, clients))

    assert all(reply.size > 900_000 for reply in run(work))


def test_a_client_that_watches_without_end_is_refused(memory_limited):
    member = memory_limited().leader()

    async def work():
        async with open_clients([member], 2) as (greedy, modest):
            watches = (ops.exists(f"/{index:0200}", watch=True) for index in itertools.count())
            await greedy.pipeline(watches, until=QUOTA_EXCEEDED)
            return await modest.call(ops.get("/", watch=True))

    assert run(work).error == 0


def test_clients_that_add_many_identities_and_write_with_them(memory_limited, size):
    ensemble = memory_limited()
    logins = b"".join(ops.add_auth(f"{index}:x") for index in range(500))

    async def add_many_identities(client):
        with suppress(*CLOSED):
            client.writer.write(logins + ops.put("/node", 1) * 20)
            return [(await client.receive()).error for _ in range(520)]

    async def work():
        async with open_clients([ensemble.leader()], size.pick(600, 2500)) as clients:
            await clients[0].call(ops.create("/node"))
            return await asyncio.gather(*map(add_many_identities, clients))

    assert None in run(work)
    assert ensemble.client(ensemble.leader(), auth_data=[("digest", "a:b")]).exists("/node")


@pytest.mark.parametrize("said", ["nothing", "half a handshake", "half a write"])
def test_connections_that_never_finish_keep_nobody_out(memory_limited, size, said):
    ensemble = memory_limited()
    member, half_a_write = ensemble.leader(), ops.put("/", 1_000_000)[:100_000]

    async def connect_and_stall():
        if said == "half a write":
            client = await Client.open(member)
            client.writer.write(half_a_write)
        else:
            client = await Client.dial(member)
            client.writer.write(b"" if said == "nothing" else (45).to_bytes(4) + bytes(20))
        return client

    async def work():
        count = size.pick(400, 1500) if said == "half a write" else size.pick(7000, 18_000)
        stalled = []
        for _ in range(count):
            with suppress(*CLOSED):
                stalled.append(await connect_and_stall())
        try:
            return await asyncio.to_thread(lambda: ensemble.client(member).create("/served"))
        finally:
            for dawdler in stalled:
                dawdler.drop()

    assert run(work) == "/served"


def test_a_wiped_member_catches_up_on_a_long_log_in_little_memory(make_ensemble, size):
    ensemble = make_ensemble(settings=size.pick(SLOW_TO_ELECT, {})).start()
    leader, wiped = ensemble.leader(), ensemble.followers()[0]
    wiped.kill()
    wiped.data_directory.rename(wiped.directory / "lost")

    def logged():
        return int(re.findall(r"Zxid: (\S+)", leader.word("srvr"))[0], 16) % 2**32

    while logged() < size.pick(500_000, 4_000_000):
        load(leader.address, "mixed --reads 0 --seconds 2 --warm-up-seconds 0")
    wiped.start()
    wait_for("it to catch up", wiped.mode)

    print(f"peak memory, MiB: leader {peak_mib(leader):.0f}, wiped {peak_mib(wiped):.0f}")
    # After a short run the leader is so small that the allocator's variation exceeds its size.
    variation_mib = size.pick(24, 0)
    assert peak_mib(wiped) <= 2 * peak_mib(leader) + variation_mib
