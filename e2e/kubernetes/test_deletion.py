"""What is deleted with a resource, when its spec changes while the operator is away."""

import pytest

from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import KIND, Cluster
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.tenant import KIND as TENANT
from e2e.kubernetes.support.tenant import Tenant


@pytest.mark.alone
def test_data_goes_by_the_spec_that_a_resource_is_deleted_with(cluster, operator):
    kubectl = cluster.kubectl
    spec = {**cluster.spec, "replicas": 1, "storage": {"whenDeleted": "Delete"}}
    clusters = {
        name: Cluster(kubectl, name, dict(spec)) for name in ("spared", "doomed", "orphaned")
    }
    tenants = {
        it: Tenant(kubectl, it, cluster, {"whenDeleted": "Delete"}) for it in ("spared", "doomed")
    }
    cluster.apply(replicas=1)
    for each in [*clusters.values(), *tenants.values()]:
        each.apply()
    for each in [*clusters.values(), *tenants.values()]:
        each.await_ready()
    for tenant in tenants.values():
        with tenant.connected() as client:
            client.create("/data", b"precious")

    with operator.stopped():
        tenants["spared"].apply(whenDeleted="Retain")
        clusters["spared"].apply(storage={"whenDeleted": "Retain"})
        kubectl("delete", f"{KIND},{TENANT}", "spared", "doomed", "--wait=false")
        kubectl("delete", KIND, "orphaned", "--cascade=orphan", "--wait=false")

    eventually("the resources to go", lambda: len(kubectl.all(f"{KIND},{TENANT}")) == 1)
    eventually(
        "a cluster's data to go",
        lambda: not kubectl.all("pvc,secrets", clusters["doomed"].selector),
    )
    for name in ("spared", "orphaned"):
        assert "deletionTimestamp" not in clusters[name].claims()[1]["metadata"]
        assert kubectl.secret(f"{name}-superuser", "password")
    with connected(cluster.service_address(), **cluster.superuser()) as client:
        eventually("a tenant's data to go", lambda: not client.exists("/doomed"))
        eventually(
            "no deletion to be left",
            lambda: "data" not in kubectl.get("configmap", "orders-deletions"),
        )
        assert client.get("/spared/data")[0] == b"precious"
