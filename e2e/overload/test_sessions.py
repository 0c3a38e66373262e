"""A session of any size ends without an election."""

import asyncio
import time

from e2e.harness.waiting import wait_for
from e2e.overload import clients as ops
from e2e.overload.clients import Client


def test_a_dead_session_with_many_long_ephemerals_releases_its_lock(memory_limited, size):
    ensemble, count = memory_limited(), size.pick(8_000, 40_000)
    witness = ensemble.client(ensemble.leader())
    witness.create("/many")

    async def create_ephemerals_and_drop():
        owner = await Client.open(ensemble.followers()[0], timeout_ms=size.pick(10_000, 4_000))
        paths = [*(f"/many/{index:03994}" for index in range(count)), "/lock"]
        assert set(await owner.pipeline(ops.create(path, ephemeral=True) for path in paths)) == {0}
        owner.drop()

    asyncio.run(create_ephemerals_and_drop())
    died = time.monotonic()
    witness.sync("/lock")
    wait_for("the lock to be released", lambda: not witness.exists("/lock"))
    took_s = time.monotonic() - died

    print(f"released after {took_s:.1f} s")
    assert witness.exists("/many").numChildren == 0
    assert took_s < 20 or not size.is_full
