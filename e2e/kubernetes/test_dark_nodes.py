"""Nodes that go silent, so that nothing answers a client with a reset."""

import time

import pytest

from e2e.clients.programs import Java
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import apache_classpath
from e2e.kubernetes.support.kubectl import is_ready
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.tenant import routable

CLIENTS = 30
SESSION_TIMEOUT_MS = "15000"

pytestmark = pytest.mark.alone


def check_darkness(cluster, machines, nodes, tmp_path):
    pods = cluster.pods()
    dark = {id for id, pod in pods.items() if pod["spec"]["nodeName"] in nodes}
    eventually("every endpoint", lambda: cluster.endpoints() == set(pods))
    java = Java.compile(apache_classpath(), tmp_path, "Crowd")
    address = routable(cluster.status()["connectString"])

    with InteractiveProgram(
        java.command("Crowd", address, str(CLIENTS), SESSION_TIMEOUT_MS)
    ) as crowd:
        crowd.read_until("^lost: 0$")
        with machines.unplugged(*nodes):
            began = time.monotonic()
            eventually("the endpoints to go", lambda: cluster.endpoints() == set(pods) - dark)
            print(f"the endpoints of {dark} went after {time.monotonic() - began:.1f} s")
            assert all(is_ready(machines.kubectl.get("node", node)) for node in nodes), (
                "Kubernetes noticed before the operator did"
            )
            crowd.send_line("count")
            assert crowd.read_until("^lost: ")[-1] == "lost: 0"

    machines.await_nodes()
    eventually("every endpoint", lambda: cluster.endpoints() == set(pods))
    cluster.await_ready()


@pytest.mark.full
def test_no_session_is_lost_with_the_leaders_node(
    cluster, machines, reinstalled_operator, tmp_path
):
    reinstalled_operator.install(replicas=None)
    cluster.apply_and_wait(settings=None)

    node = cluster.pods()[cluster.leader()]["spec"]["nodeName"]
    check_darkness(cluster, machines, [node], tmp_path)


def test_no_session_is_lost_with_the_smaller_zone_and_the_active_operator(
    cluster, machines, reinstalled_operator, tmp_path
):
    reinstalled_operator.install(replicas=None)
    node = eventually("an active operator", reinstalled_operator.active_pod)["spec"]["nodeName"]
    zones = ["zone-a", "zone-b", "zone-c"]
    [smaller] = [zone for zone in zones if node in machines.nodes(zone)]
    zones.remove(smaller)
    cluster.apply_and_wait(replicas=5, settings=None, placement={"zones": [zones[0], smaller]})

    check_darkness(cluster, machines, machines.nodes(smaller), tmp_path)
