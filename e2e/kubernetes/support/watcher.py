"""Follows every change to the members' pods, to show that voters stop one at a time."""

import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode

from e2e.kubernetes.support.cluster import Cluster, member_of
from e2e.kubernetes.support.kubectl import Object, is_ready


@contextmanager
def watch_stops(cluster: Cluster, voters: Callable[[], set[int]]) -> Iterator[list[int]]:
    """Yields a list that gains each voter whose pod is deleted, or restarted in place."""
    pods = f"/api/v1/namespaces/{cluster.kubectl.namespace}/pods"
    query = {"labelSelector": cluster.selector}
    listed = json.loads(cluster.kubectl("get", "--raw", f"{pods}?{urlencode(query)}"))
    query |= {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
    command = cluster.kubectl.command("kubectl", "get", "--raw", f"{pods}?{urlencode(query)}")
    stopped: list[int] = []
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        assert watch.stdout is not None
        following = pool.submit(_follow, listed["items"], watch.stdout, voters, stopped)
        try:
            yield stopped
            assert watch.poll() is None, "the watch ended early, and may have missed a stop"
        finally:
            watch.terminate()
            following.result()


def _follow(
    initial: list[Object],
    events: Iterable[bytes],
    voters: Callable[[], set[int]],
    stopped: list[int],
) -> None:
    ready = {member_of(pod): is_ready(pod) for pod in initial}
    deleted: set[str] = set()
    restarting: set[int] = set()
    for event in (json.loads(line) for line in events if line.endswith(b"\n")):
        pod = event["object"]
        member, uid = member_of(pod), pod["metadata"]["uid"]
        is_going = event["type"] == "DELETED" or "deletionTimestamp" in pod["metadata"]
        is_marked = "quorate.dev/restarting" in pod["metadata"].get("annotations", {})
        ready[member] = is_ready(pod) and not is_going and not is_marked
        stops = uid not in deleted if is_going else is_marked and member not in restarting
        if is_going:
            deleted.add(uid)
        restarting = restarting | {member} if is_marked else restarting - {member}
        if stops and member in (voting := voters()):
            stopped.append(member)
            down = {voter for voter in voting if not ready.get(voter)}
            assert down == {member}, f"voter {member} was stopped, leaving {down} down"
