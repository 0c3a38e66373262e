"""What a client of a follower sees when the leader goes. Apache cuts it off; quorate must not."""

import pytest

from e2e.failover.measure import Writer
from e2e.harness.ensemble import SLOW_TO_ELECT
from e2e.harness.member import Member
from e2e.harness.waiting import wait_for


@pytest.mark.parametrize("fault", [Member.kill, Member.terminate, Member.freeze])
def test_a_followers_client_does_not_notice(make_ensemble, fault):
    # Connections outlast an election of three failure timeouts, which a busy disk can take.
    ensemble = make_ensemble(settings=SLOW_TO_ELECT).start()
    first, second = ensemble.followers()
    client, watcher = ensemble.client(first), ensemble.client(second)
    noticed, events = [], []
    client.add_listener(noticed.append)
    watcher.add_listener(noticed.append)
    watcher.exists("/later", watch=events.append)

    with Writer(client, "/counter") as writer:
        writer.await_writes(50)
        fault(ensemble.leader())
        writer.await_writes(50)
    client.create("/later")

    assert wait_for("the watch", lambda: events)[0].path == "/later"
    assert noticed == []
    assert client.exists("/counter").version == len(writer.acknowledged_at)
