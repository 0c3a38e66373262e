"""Growing, shrinking and observers."""

import pytest

from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import KIND
from e2e.kubernetes.support.kubectl import uids
from e2e.kubernetes.support.polling import throughout
from e2e.kubernetes.support.workload import working


def test_scaling_up_and_down_restarts_nobody(cluster):
    cluster.apply_and_wait(replicas=1)
    assert cluster.condition("FaultTolerant")["status"] == "False"

    with working(cluster) as workload:
        for replicas in (3, 5, 3, 5):
            before = cluster.processes()
            cluster.kubectl("scale", KIND, cluster.name, f"--replicas={replicas}")
            cluster.await_members(replicas)

            assert workload.voters() == set(cluster.pods())
            assert len(before & cluster.processes()) == min(len(before), replicas)
            workload.await_writes()

    assert workload.stopped_voters == []
    cluster.await_condition("FaultTolerant")


@pytest.mark.full
def test_seven_members_shrink_to_one(cluster):
    cluster.apply_and_wait(replicas=7)
    with working(cluster) as workload:
        assert len(workload.voters()) == 7
        cluster.apply(replicas=1)
        cluster.await_members(1)
        assert workload.voters() == set(cluster.pods())
    assert workload.stopped_voters == []


def test_an_observer_serves_without_a_vote(cluster):
    cluster.apply_and_wait(replicas=1)
    with working(cluster) as workload:
        cluster.apply_and_wait(observers=1)
        assert cluster.modes()[2] == "observer"
        assert workload.voters() == {1}
        with connected(cluster.addresses()[2]) as reader:
            workload.check_writes(reader)

        cluster.apply(observers=0)
        cluster.await_members(1)
    assert workload.stopped_voters == []


def test_shrinking_without_a_quorum_deletes_nothing(cluster, machines):
    def owned():
        return uids(cluster.kubectl.all("statefulsets,pods,pvc", cluster.selector))

    cluster.apply_and_wait()
    before = owned()
    with working(cluster) as workload:
        workload.may_lose_session = True
        with machines.isolated(cluster.pods()[2], cluster.pods()[3]):
            cluster.await_condition("Available", False)
            cluster.apply(replicas=1)
            cluster.await_reason("QuorumLost")
            throughout(15, "nothing is deleted", lambda: owned() == before)
        cluster.await_members(1)


def test_growing_while_the_only_member_is_unreachable_founds_nothing(cluster, machines):
    def serving():
        return {id for id, mode in cluster.modes().items() if mode}

    cluster.apply_and_wait(replicas=1)
    ensemble = cluster.status()["ensemble"]
    with working(cluster) as workload:
        with machines.isolated(cluster.pods()[1]):
            cluster.apply(replicas=3)
            cluster.await_condition("Ready", False)
            throughout(20, "only the first member serves", lambda: serving() <= {1})
        cluster.await_members(3)
        assert len(workload.voters()) == 3
    assert cluster.status()["ensemble"] == ensemble
