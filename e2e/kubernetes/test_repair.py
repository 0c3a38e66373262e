"""Lost volumes, replaced members, and deleted clusters."""

import pytest

from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import KIND
from e2e.kubernetes.support.kubectl import uids
from e2e.kubernetes.support.operator import IMAGE
from e2e.kubernetes.support.polling import PATIENCE_S, eventually, throughout
from e2e.kubernetes.support.workload import working


def check_every_member(cluster, workload):
    cluster.await_ready_pods(3)
    cluster.await_members(3)
    assert workload.voters() == set(cluster.pods())
    for address in cluster.addresses().values():
        with connected(address) as witness:
            workload.check_writes(witness)


@pytest.mark.full
def test_the_leader_is_replaced_on_request(cluster):
    cluster.apply_and_wait()
    leader = cluster.leader()
    with working(cluster) as workload:
        cluster.annotate("replace", leader)
        eventually("the member to go", lambda: leader not in cluster.pods())
        check_every_member(cluster, workload)
    assert workload.stopped_voters == []


def test_a_member_whose_claim_is_deleted_is_rebuilt(cluster):
    cluster.apply_and_wait()
    with working(cluster) as workload:
        lost = cluster.claims()[1]["metadata"]
        cluster.kubectl("delete", "pvc", lost["name"], "--wait=false")
        cluster.kubectl("delete", "pod", "orders-1-0", "--wait=false")
        eventually("the claim to go", lambda: lost["uid"] not in uids(cluster.kubectl.all("pvc")))
        check_every_member(cluster, workload)

        # The rebuilt member has a vote again only if two of three suffice with it among them.
        cluster.delete_pods(2)
        workload.await_writes()


@pytest.mark.full
def test_a_member_whose_files_are_corrupt_is_rebuilt(cluster, machines):
    cluster.apply_and_wait()
    with working(cluster) as workload:
        eventually("a log with a middle", lambda: len(workload.acknowledged) > 30)
        files = [path for path in machines.volume(cluster.claims()[2]).rglob("*") if path.is_file()]
        with max(files, key=lambda path: path.stat().st_size).open("r+b") as log:
            log.seek(500)
            log.write(b"\xa5" * 200)
        cluster.delete_pods(2)
        check_every_member(cluster, workload)


@pytest.mark.alone
@pytest.mark.full
def test_a_wiped_first_member_without_dns_founds_nothing(cluster, machines):
    cluster.apply_and_wait()
    ensemble = cluster.status()["ensemble"]
    # Without DNS the others could not reach a new leader.
    if cluster.leader() == 1:
        cluster.delete_pods(1)
        cluster.await_ready_pods(3)

    with working(cluster) as workload:
        with machines.network_fault("block-dns"):
            machines.wipe(cluster.claims()[1])
            cluster.delete_pods(1)
            throughout(20, "the wiped member waits", lambda: not cluster.modes().get(1))
            workload.await_writes()
        check_every_member(cluster, workload)
    assert cluster.status()["ensemble"] == ensemble


@pytest.mark.usefixtures("machines")
def test_claims_grow_with_the_manifest(cluster):
    def sizes():
        return {c["spec"]["resources"]["requests"]["storage"] for c in cluster.claims().values()}

    cluster.apply_and_wait(replicas=1, storage={"size": "1Gi"})
    before = cluster.processes()
    with working(cluster):
        # A volume may be larger than its claim, and the local ones have 100Gi.
        cluster.apply(storage={"size": "101Gi"})
        eventually("a larger claim", lambda: sizes() == {"101Gi"})
    assert cluster.processes() == before


def test_a_deleted_cluster_keeps_its_volumes_and_adopts_them_again(cluster):
    kubectl = cluster.kubectl
    cluster.apply_and_wait()
    with working(cluster) as workload:
        # The members are then no longer those that a new cluster would start with.
        cluster.annotate("replace", 1)
        eventually("member 1 to go", lambda: 1 not in cluster.claims())
        cluster.await_members(3)
    ensemble, claims = cluster.status()["ensemble"], uids(kubectl.all("pvc"))

    kubectl("delete", KIND, cluster.name)
    eventually("the members to go", lambda: not kubectl.all("statefulsets,pods,services"))
    assert uids(kubectl.all("pvc")) == claims

    cluster.apply_and_wait(storage={"whenDeleted": "Delete"})
    assert cluster.status()["ensemble"] == ensemble
    assert uids(kubectl.all("pvc")) == claims
    with connected(cluster.service_address()) as witness:
        workload.check_writes(witness)

    cluster.apply(paused=True, storage={"whenDeleted": "Retain"})
    kubectl("delete", KIND, cluster.name, "--cascade=foreground")
    assert all("deletionTimestamp" not in claim["metadata"] for claim in cluster.claims().values())
    assert uids(kubectl.all("pvc")) == claims


def test_the_conditions_say_why_each_member_does_not_serve(cluster):
    def set_image(image):
        cluster.kubectl("set", "image", "pod/orders-1-0", "pod/orders-2-0", f"quorate={image}")

    def stall():
        condition = cluster.condition("MembersServing")
        return condition if condition.get("reason") == "NoQuorum" else None

    cluster.apply_and_wait()
    assert cluster.condition("MembersServing")["status"] == "True"

    set_image("localhost/quorate:missing")
    message = eventually("the last member's own reason", stall)["message"]
    own_words = cluster.status()["members"][2]["message"]
    assert message.startswith("Member 3: ")
    assert own_words[:20] in cluster.condition("Available")["message"]

    set_image(IMAGE)
    cluster.await_condition("MembersServing")


def test_a_namespace_whose_members_are_all_dead_can_be_deleted(cluster):
    kubectl = cluster.kubectl
    cluster.apply_and_wait()
    kubectl("set", "image", "pods", "--all", "quorate=localhost/quorate:missing")
    cluster.await_reason("QuorumLost")
    kubectl("delete", "namespace", kubectl.namespace, f"--timeout={PATIENCE_S}s")
    assert kubectl("get", "namespace", kubectl.namespace, "--ignore-not-found") == ""
