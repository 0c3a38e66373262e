"""From `helm install` and one small manifest to an ensemble that survives its pods."""

import struct

import pytest
from kazoo.protocol.serialization import Create2
from kazoo.security import OPEN_ACL_UNSAFE

from e2e.kubernetes.support.clients import connected, word
from e2e.kubernetes.support.cluster import KIND, Cluster
from e2e.kubernetes.support.kubectl import CommandError
from e2e.kubernetes.support.operator import IMAGE
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.workload import working


class CreateWithTtl(Create2):
    """kazoo has no request for a node that lives for a time."""

    type = 21

    def serialize(self):
        return super().serialize() + struct.pack("!q", 600_000)


@pytest.mark.one_node
def test_the_smallest_manifest_gives_an_ensemble_that_survives_its_pods(operator, kubectl):
    cluster = Cluster(kubectl)
    cluster.apply_and_wait(replicas=3)
    check_defaults(cluster)

    with working(cluster, watch=False) as workload:
        cluster.delete_pods(cluster.leader())
        workload.await_writes()
        assert len(workload.epochs()) > 1
        cluster.await_ready_pods(3)

    with working(cluster, watch=False) as workload, operator.stopped():
        workload.may_lose_session = True
        cluster.delete_pods(1, 2, 3)
        cluster.await_ready_pods(3)
        assert workload.voters() == {1, 2, 3}
        for address in cluster.addresses().values():
            with connected(address) as witness:
                workload.check_writes(witness)


def check_defaults(cluster):
    kubectl = cluster.kubectl
    assert sorted(cluster.modes().values()) == ["follower", "follower", "leader"]
    assert len({claim["spec"]["volumeName"] for claim in cluster.claims().values()}) == 3
    for pod in cluster.pods().values():
        [container] = pod["spec"]["containers"]
        resources = container["resources"]
        assert container["image"] == IMAGE
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert resources["requests"]["memory"] == resources["limits"]["memory"]

    def table_is_correct():
        headings, values = (line.split() for line in kubectl("get", KIND).splitlines())
        table = dict(zip(headings, values, strict=False))
        expected = {"READY": "3", "LEADER": f"orders-{cluster.leader()}-0", "VERSION": version}
        return expected.items() <= table.items()

    version = kubectl("exec", "orders-1-0", "--", "/quorate", "--version").split()[1]
    eventually("kubectl get to show members, leader and version", table_is_correct)

    service = cluster.service_address()
    with connected(service) as client:
        created = client.handler.async_result()
        client._call(CreateWithTtl("/lease", b"", OPEN_ACL_UNSAFE, 5), created)
        assert created.get()[0] == "/lease"
    assert word(service, "ruok") == "imok"
    assert "Clients:" in word(service, "stat")
    assert "zk_server_state" in word(service, "mntr")


@pytest.mark.parametrize(
    ("spec", "explanation"),
    [
        ({"replicas": 4}, "odd"),
        ({"replicas": 9}, "replicas"),
        ({"settings": {"tickTime": 0}}, "tickTime"),
        ({"settings": {"tickTme": 2000}}, "tickTme"),
        ({"settings": {"minSessionTimeout": 9000, "maxSessionTimeout": 8000}}, "SessionTimeout"),
        ({"settings": {"fourLetterWords": ["ruok\ndataDir=/tmp"]}}, "fourLetterWords"),
    ],
)
def test_the_api_server_says_what_is_wrong_with_a_manifest(cluster, spec, explanation):
    with pytest.raises(CommandError, match=f"(?s)(invalid|unknown).*{explanation}"):
        cluster.apply(**spec)


def test_kubectl_scale_cannot_make_the_number_even(cluster):
    cluster.apply(paused=True)
    with pytest.raises(CommandError, match="odd"):
        cluster.kubectl("scale", KIND, cluster.name, "--replicas=2")
