"""Free space drives snapshots and purges, on a zoo.cfg that asks for neither."""

import asyncio
import os

from e2e.harness.ensemble import SLOW_TO_ELECT
from e2e.harness.waiting import wait_for
from e2e.overload import clients as ops
from e2e.overload.clients import open_clients
from e2e.overload.conftest import elections


def rewrite(member, times):
    async def work():
        async with open_clients([member], 1) as (client,):
            await client.call(ops.create("/value"))
            return await client.pipeline([ops.put("/value", 100_000)] * times)

    assert set(asyncio.run(work())) == {0}


def test_one_value_is_rewritten_far_beyond_the_size_of_the_volumes(on_volumes, size):
    ensemble, _ = on_volumes(size.pick(270, 540), **size.pick(SLOW_TO_ELECT, {}))
    at_start = {member: elections(member) for member in ensemble.members}
    times = size.pick(5_000, 40_000)

    rewrite(ensemble.leader(), times)

    for member in ensemble.members:
        client = ensemble.client(member)
        client.sync("/value")
        assert client.exists("/value").version == times
        assert "No space left" not in member.log.read_text()
        assert elections(member) == at_start[member]


def test_members_whose_volumes_something_else_filled_free_space_and_serve_again(on_volumes):
    ensemble, volumes = on_volumes(540)
    free = {volume: volume.free_bytes() for volume in volumes.values()}
    rewrite(ensemble.leader(), 2_000)
    # Only a majority must have the writes by now, and each member needs a log to purge.
    wait_for("every log", lambda: all(free[it] - it.free_bytes() > 15 * 10**7 for it in free))
    for member, volume in volumes.items():
        member.kill()
        with (volume.path / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, volume.free_bytes() - 20_000)

    ensemble.start()

    assert ensemble.client().exists("/value").version == 2_000
    wait_for("space", lambda: all(volume.free_bytes() > 10**8 for volume in volumes.values()))
    rewrite(ensemble.leader(), 500)
