"""Restarting members: for a new spec, and for a drain."""

import pytest

from e2e.kubernetes.support.clients import word
from e2e.kubernetes.support.kubectl import CommandError, is_ready
from e2e.kubernetes.support.polling import throughout
from e2e.kubernetes.support.workload import working


def test_an_upgrade_waits_while_paused_and_then_changes_the_leader_once(cluster, machines):
    image = machines.tag_image("upgraded")
    cluster.apply_and_wait()
    before, leader = cluster.processes(), cluster.leader()

    with working(cluster) as workload:
        words = ["srvr", "conf"]
        settings = {**cluster.spec["settings"], "maxClientCnxns": 77, "fourLetterWords": words}
        cluster.apply(paused=True, image=image, settings=settings)
        cluster.await_reason("Paused")
        assert cluster.status()["nextStep"]
        throughout(8, "nobody restarts", lambda: cluster.processes() == before)

        cluster.apply_and_wait(paused=False)
        assert workload.states == []

    assert sorted(workload.stopped_voters) == [1, 2, 3]
    assert workload.stopped_voters[-1] == leader
    assert len(workload.epochs()) == 2
    for pod in cluster.pods().values():
        assert pod["spec"]["containers"][0]["image"] == image
        assert "maxClientCnxns=77\n" in word(pod["status"]["podIP"], "conf")


@pytest.mark.full
def test_a_bad_template_costs_one_member_until_it_is_reverted(cluster):
    mistake = {"pod": {"nodeSelector": {"no": "where"}}, "progressDeadlineSeconds": 5}
    cluster.apply_and_wait()
    before = cluster.processes()

    with working(cluster) as workload:
        cluster.apply(**mistake)
        explanation = cluster.await_reason("RolloutStalled")
        [broken] = [id for id, pod in cluster.pods().items() if not is_ready(pod)]
        assert f"member {broken}" in explanation and "Unschedulable" in explanation
        throughout(10, "the others run on", lambda: len(cluster.processes() & before) == 2)

        cluster.apply_and_wait(**dict.fromkeys(mistake))

    assert len(cluster.processes() & before) == 2
    assert len(workload.epochs()) == 1


@pytest.mark.usefixtures("machines")
@pytest.mark.alone
def test_a_drain_takes_one_voter_and_a_second_drain_waits(cluster):
    def drain(node, timeout_s):
        selector = f"--pod-selector={cluster.selector}"
        cluster.kubectl("drain", node, selector, f"--timeout={timeout_s}s")

    cluster.apply_and_wait()
    nodes = {id: pod["spec"]["nodeName"] for id, pod in cluster.pods().items()}
    first = cluster.leader()
    second = min(set(nodes) - {first})

    with working(cluster) as workload:
        try:
            drain(nodes[first], 300)
            workload.await_writes()
            with pytest.raises(CommandError, match="disruption budget"):
                drain(nodes[second], 6)
            cluster.kubectl("uncordon", nodes[first])
            drain(nodes[second], 300)
        finally:
            cluster.kubectl("uncordon", nodes[first], nodes[second])
        cluster.await_ready_pods(3)

    assert workload.stopped_voters == [first, second]
    assert set(cluster.pods()) == set(nodes)
