"""The client that holds a lock and writes throughout a scenario."""

import itertools
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import ConnectionLoss, SessionExpiredError
from kazoo.retry import KazooRetry

from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.polling import PATIENCE_S, eventually
from e2e.kubernetes.support.watcher import watch_stops

WRITE_PAUSE_S = 0.1


class Workload:
    def __init__(self, client: KazooClient) -> None:
        self.client = client
        self.session = client.client_id[0]
        self.root = f"/workload-{self.session:x}"
        # The zxid of each write that was acknowledged, by the name of its node.
        self.acknowledged: dict[str, int] = {}
        # Each voter whose pod was deleted or restarted in place, in order.
        self.stopped_voters: list[int] = []
        # A scenario that takes the quorum away says here what that is allowed to cost.
        self.may_lose_session = False
        self.may_lose_zxids = range(0)
        self.states: list[str] = []
        client.add_listener(self.states.append)
        self._retry(client.ensure_path, f"{self.root}/writes")
        self._lock = client.Lock(f"{self.root}/lock")
        self._lock.acquire(timeout=PATIENCE_S)
        self._stopping = threading.Event()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def await_writes(self) -> None:
        """Returns once a write that began after this call has been acknowledged."""
        wanted = len(self.acknowledged) + 2

        def has_written() -> bool:
            assert self._writer.is_alive(), "the writer met an error"
            return len(self.acknowledged) >= wanted

        eventually("an acknowledged write", has_written)

    def last_zxid(self) -> int:
        return max(self.acknowledged.copy().values())

    def epochs(self) -> set[int]:
        """One for each leader that acknowledged a write."""
        return {zxid >> 32 for zxid in self.acknowledged.copy().values()}

    def voters(self) -> set[int]:
        """Who votes, by the ensemble's own account."""
        self._retry(self.client.sync, "/zookeeper/config")
        text = self._retry(self.client.get, "/zookeeper/config")[0].decode()
        return {int(id) for id in re.findall(r"^server\.(\d+)=.*:participant", text, re.MULTILINE)}

    def stop(self) -> None:
        self._stopping.set()

    def check_writes(self, witness: KazooClient) -> None:
        promised = self.acknowledged.copy()
        witness.sync(self.root)
        found = set(witness.get_children(f"{self.root}/writes"))
        lost = {
            name: hex(zxid)
            for name, zxid in promised.items()
            if name not in found and zxid not in self.may_lose_zxids
        }
        assert not lost, f"acknowledged writes were lost: {lost}"

    def check_session(self, witness: KazooClient) -> None:
        assert KazooState.LOST not in self.states, "the session was lost"
        held = witness.exists(f"{self._lock.path}/{self._lock.node}")
        assert held is not None and held.ephemeralOwner == self.session, "the lock was lost"
        assert not witness.Lock(self._lock.path).acquire(blocking=False), "a lock was granted twice"

    def _retry(self, request: Any, path: str) -> Any:
        return KazooRetry(max_tries=-1, max_delay=0.5, deadline=PATIENCE_S)(request, path)

    def _write(self) -> None:
        for name in map(str, itertools.count()):
            if self._stopping.wait(WRITE_PAUSE_S):
                return
            try:
                _, stat = self.client.create(f"{self.root}/writes/{name}", include_data=True)
            except (ConnectionLoss, SessionExpiredError):
                continue
            self.acknowledged[name] = stat.czxid


@contextmanager
def working(
    cluster: Cluster, watch: bool = True, service: str = "", **options: Any
) -> Iterator[Workload]:
    """Works through the cluster's Service, then checks that nothing promised was lost.

    With `watch`, it also fails if a voter is stopped while another voter is down.
    `service` is the address of another Service to use. `options` are kazoo's.
    """
    service = service or cluster.service_address()
    with connected(service, **options) as client:
        workload = Workload(client)
        try:
            workload.await_writes()
            with ExitStack() as watching:
                if watch:
                    stops = watch_stops(cluster, workload.voters)
                    workload.stopped_voters = watching.enter_context(stops)
                yield workload
                workload.await_writes()
        finally:
            workload.stop()
        with connected(service, **options) as witness:
            workload.check_writes(witness)
            if not workload.may_lose_session:
                workload.check_session(witness)
