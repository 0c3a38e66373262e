"""A disk that hangs holds up only what needs it. Times are asserted at the full size alone."""

import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from kazoo.exceptions import ConnectionLoss

from e2e.harness.waiting import wait_for
from e2e.tenants.service import metrics


class Probe:
    """Writes and reads, one request at a time, and keeps the longest wait."""

    def __init__(self, client):
        self.client, self.rounds, self.longest_s, self.states = client, 0, 0.0, []
        client.add_listener(self.states.append)
        self.path = client.create("/probe-", sequence=True)

    def round(self):
        began = time.monotonic()
        while True:
            try:
                self.client.set(self.path, b"x")
                self.client.get(self.path)
                break
            except ConnectionLoss:
                time.sleep(0.01)
        self.longest_s = max(self.longest_s, time.monotonic() - began)
        self.rounds += 1

    def await_rounds(self):
        goal = self.rounds + 5
        wait_for("writes to go on", lambda: self.rounds >= goal)

    @contextmanager
    def running(self):
        stop = threading.Event()

        def run():
            while not stop.wait(0.005):
                self.round()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
        thread.join()


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_the_clients_of_a_member_do_not_wait_for_its_disk(on_volumes, size, role):
    ensemble, volumes = on_volumes(**size.pick({"syncLimit": 60}, {}))
    member = ensemble.leader() if role == "leader" else ensemble.followers()[0]

    with Probe(ensemble.client(member)).running() as probe:
        with volumes[member].hung():
            time.sleep(size.pick(2, 5))
            probe.await_rounds()
        probe.await_rounds()

    print(f"longest wait: {probe.longest_s:.3f} s")
    assert probe.states == []
    assert probe.longest_s < 0.15 or not size.is_full


def test_pings_and_reads_go_on_while_all_disks_hang(on_volumes, size):
    ensemble, volumes = on_volumes(**size.pick({"syncLimit": 60}, {}))
    writer, reader, states = ensemble.client(), ensemble.client(ensemble.followers()[0]), []
    reader.create("/node", b"old")
    for member in ensemble.members:
        for timeout_s in size.pick([6], [4, 6, 10]):
            ensemble.client(member, timeout_s=timeout_s).add_listener(states.append)

    with ExitStack() as stall:
        for volume in volumes.values():
            stall.enter_context(volume.hung())
        write = writer.set_async("/node", b"new")
        time.sleep(8)
        assert (reader.get("/node")[0], write.ready()) == (b"old", False)

    assert write.get().version == 1
    assert states == []
    assert metrics(ensemble.leader())["stale_sessions_expired"] == "0"


def test_a_leader_whose_disk_hangs_steps_down_at_once(on_volumes, size):
    ensemble, volumes = on_volumes(syncLimit=1)
    waits_s = []
    for _ in range(size.pick(2, 40)):
        old = ensemble.start().leader()
        healthy = [member for member in ensemble.members if member is not old]
        with ExitStack() as stack:
            probes = [stack.enter_context(Probe(ensemble.client(m)).running()) for m in healthy]
            stack.enter_context(volumes[old].hung())
            wait_for("a new leader", lambda old=old: ensemble.current_leader() not in (None, old))
            for probe in probes:
                probe.await_rounds()
        waits_s += [probe.longest_s for probe in probes]

    print(f"longest wait: {max(waits_s):.2f} s")
    assert max(waits_s) < 3 or not size.is_full
