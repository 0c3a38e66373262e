"""Where members run, and what the loss of a zone costs."""

import pytest
from kazoo.client import KazooState
from kazoo.exceptions import ConnectionLoss, SessionExpiredError

from e2e.kubernetes.support.clients import connected, mode
from e2e.kubernetes.support.kubectl import uids
from e2e.kubernetes.support.polling import eventually, throughout
from e2e.kubernetes.support.workload import working

TWO_ZONES = {"zones": ["zone-a", "zone-b"]}

pytestmark = pytest.mark.usefixtures("machines")


def survivable(cluster):
    return {zone["name"]: zone["survivable"] for zone in cluster.status()["zones"]}


def test_members_move_from_three_zones_to_two(cluster):
    cluster.apply_and_wait(replicas=5)
    assert sorted(cluster.members_per_zone().values()) == [1, 2, 2]
    assert survivable(cluster) == {"zone-a": True, "zone-b": True, "zone-c": True}

    with working(cluster) as workload:

        def has_moved():
            assert len(workload.voters()) in (5, 6), "one is added, and only then one removed"
            return cluster.condition("Ready").get("status") == "True"

        cluster.apply(placement=TWO_ZONES)
        eventually("the move", has_moved)
        cluster.await_members(5)

    assert workload.stopped_voters == []
    assert cluster.members_per_zone() == {"zone-a": 3, "zone-b": 2}
    zones = cluster.zones()
    # Ready does not wait for the leader to hand over to a preferred member.
    eventually("a leader in the larger zone", lambda: zones[cluster.leader()] == "zone-a")
    for id, address in cluster.addresses().items():
        with connected(address) as client:
            assert client.get("/keeper/availability_zone")[0].decode() == zones[id]
    expected = {"zone-a": False, "zone-b": True}
    eventually("the zones in status", lambda: survivable(cluster) == expected)
    assert "zone-a" in cluster.condition("ZoneTolerant")["message"]


@pytest.mark.full
def test_members_never_share_a_node_if_so_asked(cluster, machines):
    def is_unschedulable(pod):
        return any(c.get("reason") == "Unschedulable" for c in pod["status"].get("conditions", []))

    cluster.apply(placement={"zones": ["zone-a"], "nodeSpread": "Required"})
    eventually("two members to run", lambda: len(cluster.addresses()) == 2)
    eventually("the third to wait", lambda: any(map(is_unschedulable, cluster.pods().values())))
    nodes = [pod["spec"].get("nodeName", "") for pod in cluster.pods().values()]
    assert sorted(nodes) == ["", *machines.nodes("zone-a")]

    cluster.apply_and_wait(placement={"zones": ["zone-a"]})
    assert cluster.members_per_zone() == {"zone-a": 3}


@pytest.mark.alone
@pytest.mark.full
def test_the_larger_zone_is_cut_off_and_then_lost(cluster, machines):
    cluster.apply_and_wait(replicas=5, placement=TWO_ZONES)
    smaller = {id for id, zone in cluster.zones().items() if zone == "zone-b"}
    larger = set(cluster.pods()) - smaller
    assert len(larger) == 3
    old_pods = uids([pod for id, pod in cluster.pods().items() if id in larger])

    with working(cluster) as workload:
        check_partition(cluster, machines, workload, smaller)
        cluster.await_ready_pods(5)
        cluster.await_ready()

    with working(cluster, watch=False) as workload:
        workload.may_lose_session = True
        replicated = workload.last_zxid()
        for address in cluster.addresses().values():
            with connected(address) as witness:
                workload.check_writes(witness)

        with machines.powered_off("zone-a"):
            assert "zone-a" in cluster.await_reason("QuorumLost")
            offer = eventually("an offer of recovery", lambda: cluster.status().get("recovery"))
            assert {survivor["id"] for survivor in offer["survivors"]} == smaller
            assert set(offer["lost"]) == larger
            shown = int(offer["zxid"], 16)
            assert shown >= replicated
            workload.may_lose_zxids = range(shown + 1, workload.last_zxid() + 1)

            cluster.annotate("approve-recovery", "yes")
            addresses = [cluster.addresses()[id] for id in smaller]
            throughout(15, "nobody serves unapproved", lambda: not any(map(mode, addresses)))
            cluster.annotate("approve-recovery", offer["approval"])
            cluster.await_condition("Available")
            workload.await_writes()

        def is_rebuilt():
            old = old_pods.keys() & uids(cluster.kubectl.all("pods"))
            assert not larger & cluster.endpoints()
            return not old and len(workload.voters()) == 5

        eventually("the lost members to be rebuilt", is_rebuilt)
        machines.await_nodes()
        cluster.await_members(5)

    assert cluster.members_per_zone() == {"zone-a": 3, "zone-b": 2}
    assert "recovery" not in cluster.status()


def check_partition(cluster, machines, workload, smaller):
    addresses = [cluster.addresses()[id] for id in smaller]
    with connected(addresses[0]) as stranded:
        states = []
        stranded.add_listener(states.append)
        with machines.network_fault("partition", "zone-b"):
            with pytest.raises((ConnectionLoss, SessionExpiredError)):
                stranded.create("/from-the-smaller-zone")
            eventually(
                "the smaller zone to drop its client", lambda: KazooState.SUSPENDED in states
            )
            eventually("the smaller zone to stop serving", lambda: not any(map(mode, addresses)))
            workload.await_writes()
            throughout(10, "the smaller zone is idle", lambda: not any(map(mode, addresses)))
            workload.await_writes()
