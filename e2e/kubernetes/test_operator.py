"""The operator itself: crashes, upgrades, scope and resource use."""

import time
from urllib.request import urlopen

import pytest

from e2e.kubernetes.support.cluster import KIND, Cluster
from e2e.kubernetes.support.kubectl import Kubectl, is_ready
from e2e.kubernetes.support.operator import IMAGE
from e2e.kubernetes.support.polling import eventually, throughout
from e2e.kubernetes.support.workload import working

UNSCHEDULABLE = {"pod": {"nodeSelector": {"no": "where"}}}


@pytest.mark.alone
@pytest.mark.full
def test_the_operator_is_killed_again_and_again_in_the_middle_of_changes(
    cluster, machines, operator
):
    kills = 0

    def is_ready_despite_kills():
        nonlocal kills, killed_at
        [pod] = operator.pods()
        # Only after new writes, so that each run makes progress and is killed in mid-change.
        if is_ready(pod) and len(machines.operator_writes()) > killed_at + 3:
            machines.kill(pod)
            kills += 1
            restarts = pod["status"]["containerStatuses"][0]["restartCount"]
            killed_at = len(machines.operator_writes())
            eventually("its restart", lambda: restart_count(operator) > restarts)
        return cluster.condition("Ready").get("status") == "True"

    cluster.apply_and_wait()
    with working(cluster) as workload:
        for change in ({"replicas": 5}, {"replicas": 3}, {"pod": {"labels": {"new": "label"}}}):
            killed_at = len(machines.operator_writes())
            cluster.apply(**change)
            eventually(f"{change} to be realised", is_ready_despite_kills)
            assert len(workload.voters()) == cluster.spec["replicas"]
    assert kills >= 3


def restart_count(operator):
    return operator.pods()[0]["status"]["containerStatuses"][0]["restartCount"]


@pytest.mark.alone
@pytest.mark.full
def test_upgrading_the_operator_restarts_no_member(cluster, machines, reinstalled_operator):
    image = machines.tag_image("next")
    cluster.apply_and_wait()
    before = cluster.processes()

    with working(cluster):
        reinstalled_operator.install(tag="next")
        newer = Cluster(cluster.kubectl, "newer")
        newer.apply_and_wait(replicas=1)
        # A change that needs no restart, to be sure that the new operator has been here.
        cluster.apply_and_wait(service={"annotations": {"example.com/seen": "yes"}})

    assert cluster.processes() == before
    assert cluster.pods()[1]["spec"]["containers"][0]["image"] == IMAGE
    assert newer.pods()[1]["spec"]["containers"][0]["image"] == image


@pytest.mark.alone
@pytest.mark.full
def test_two_operators_share_a_lease_and_keep_to_their_namespace(cluster, reinstalled_operator):
    operator = reinstalled_operator

    def holder():
        [lease] = operator.kubectl.all("leases")
        pods = [pod["metadata"]["name"] for pod in operator.pods()]
        return next((pod for pod in pods if pod in lease["spec"].get("holderIdentity", "")), None)

    operator.install(replicas=2, watchNamespace=cluster.kubectl.namespace)
    other_namespace = Cluster(Kubectl(f"{cluster.kubectl.namespace}-unwatched"))
    other_namespace.kubectl.create_namespace()
    try:
        other_namespace.apply(replicas=1)
        cluster.apply_and_wait(replicas=1)

        first = eventually("a holder of the lease", holder)
        operator.kubectl("delete", "pod", first)
        cluster.apply_and_wait(replicas=3)
        assert holder() not in (first, None)
        assert other_namespace.status() == {}
    finally:
        other_namespace.kubectl(
            "delete", "namespace", other_namespace.kubectl.namespace, "--wait=false"
        )


def test_broken_resources_are_reported_and_stall_nobody(cluster, operator):
    kubectl = cluster.kubectl
    broken = {
        "absent-secret": {"tls": {"secretName": "absent-secret"}},
        "not a label": {"pod": {"labels": {"not a label": "x"}}},
    }
    others = {cause: Cluster(kubectl, f"broken-{n}") for n, cause in enumerate(broken)}
    for cause, other in others.items():
        other.apply(replicas=1, **broken[cause])

    cluster.apply_and_wait(replicas=1)

    for cause, other in others.items():
        eventually(f"status to name {cause}", lambda c=cause, o=other: c in str(o.status()))
        assert other.condition("Ready")["status"] == "False"
    assert "Normal" in kubectl("events", f"--for={KIND}/{cluster.name}")
    address = operator.pods()[0]["status"]["podIP"]
    with urlopen(f"http://{address}:8080/metrics", timeout=30) as metrics:
        assert b"quorate_operator_" in metrics.read()


@pytest.mark.alone
@pytest.mark.full
def test_fifty_clusters_cost_little_memory_and_no_writes(cluster, machines, operator):
    kubectl = cluster.kubectl
    eventually(
        "the clusters of earlier scenarios to go",
        lambda: kubectl("get", KIND, "--all-namespaces", "--output=name") == "",
    )
    cluster.apply_and_wait()
    pending = [
        Cluster(kubectl, f"pending-{n}", {"replicas": 3, **UNSCHEDULABLE}) for n in range(49)
    ]
    kubectl.apply(*(each.manifest() for each in pending))
    eventually("150 pods", lambda: len(kubectl("get", "pods", "--output=name").split()) == 150)

    def is_quiet():
        count = len(machines.operator_writes())
        time.sleep(15)
        return len(machines.operator_writes()) == count

    eventually("the operator to settle", is_quiet)
    settled = len(machines.operator_writes())
    assert settled > 150, "the audit log does not show the operator's writes"

    def writes_nothing():
        assert machines.operator_writes()[settled:] == []
        return True

    throughout(90, "the operator writes nothing", writes_nothing)
    peak_kib = machines.process_status(operator.pods()[0], "VmHWM")
    print(f"the operator's peak resident memory: {peak_kib / 1024:.1f} MiB")
    assert peak_kib < 64 * 1024
