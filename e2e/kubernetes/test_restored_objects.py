"""A namespace that a tool such as Velero has copied, or put back."""

import pytest

from e2e.kubernetes.support.backups import request, store
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import KIND, Cluster
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.restoring import restore, save, snapshot_claims
from e2e.kubernetes.support.workload import working

WORKLOADS = "statefulsets,deployments,services,poddisruptionbudgets"


@pytest.mark.parametrize(
    "kinds",
    [
        pytest.param(f"secrets,configmaps,{WORKLOADS}", id="with-workloads"),
        pytest.param("secrets,configmaps", id="data-alone", marks=pytest.mark.full),
    ],
)
def test_a_copy_in_another_namespace_becomes_a_cluster_of_its_own(
    cluster, machines, minio, other_namespace, kinds
):
    policy = {"destination": store(cluster.kubectl, minio), "retention": {"count": 1, "days": 0}}
    cluster.apply_and_wait(backup=policy)
    cluster.await_condition("BackedUp")
    original = cluster.status()
    copy = Cluster(other_namespace, spec=cluster.spec)

    with working(cluster) as workload:
        with connected(cluster.service_address()) as client:
            client.create("/before", b"copied")
        restore(other_namespace, snapshot_claims(cluster, machines) + save(cluster.kubectl, kinds))
        if "statefulsets" in kinds:
            # They start before the operator hears of the copy, with the original's certificate.
            logs = ("logs", "--selector=quorate.dev/member", "--tail=-1", "--ignore-errors")
            eventually("the copies to start", lambda: len(copy.processes()) == 3)
            eventually("them to stay apart", lambda: other_namespace(*logs).count("a copy of") >= 3)
        restore(other_namespace, save(cluster.kubectl, KIND))
        copy.await_ready()
        copy.await_condition("BackedUp")
        assert request(copy, "prunes-all-but-itself", "Backup")["phase"] == "Succeeded"
        assert (workload.states, len(workload.epochs())) == ([], 1)

    with connected(copy.service_address()) as client:
        assert client.get("/before")[0] == b"copied"
        assert client.get_children(f"{workload.root}/lock") == []
        client.create("/after")
    with connected(cluster.service_address()) as client:
        assert not client.exists("/after")
    own = copy.status()
    assert own["ensemble"] == own["backupFolder"] != original["ensemble"]
    assert own["certificates"]["authorities"] != original["certificates"]["authorities"]
    assert len(own["certificates"]["authorities"]) == 1
    drilled = request(cluster, "still-there", "Drill")
    assert drilled["backup"]["id"] == original["backup"]["lastBackup"]["id"]


def test_objects_that_are_restored_in_place_are_owned_again(cluster):
    kubectl = cluster.kubectl
    cluster.apply_and_wait(replicas=1, service={"annotations": {"example.com/old": "yes"}})
    with connected(cluster.service_address()) as client:
        client.create("/kept")
    ensemble = cluster.status()["ensemble"]
    saved = save(kubectl, f"{WORKLOADS},{KIND}")
    record = [it for it in save(kubectl, "configmaps") if it["metadata"]["name"] == "orders-record"]
    kubectl("delete", KIND, cluster.name, "--cascade=foreground")
    eventually("its objects to go", lambda: not kubectl.all(f"{WORKLOADS},pods"))

    restore(kubectl, record + saved)
    cluster.await_ready()

    owner = kubectl.get(KIND, cluster.name)["metadata"]["uid"]
    for each in [*kubectl.all(WORKLOADS), kubectl.get("configmap", "orders-record")]:
        assert [it["uid"] for it in each["metadata"]["ownerReferences"]] == [owner]
    cluster.apply_and_wait(replicas=3, service={"annotations": {"example.com/new": "yes"}})
    assert "example.com/old" not in kubectl.get("service", cluster.name)["metadata"]["annotations"]
    assert cluster.status()["ensemble"] == ensemble
    with connected(cluster.service_address()) as client:
        assert client.exists("/kept")
    kubectl("delete", KIND, cluster.name)
    eventually("its objects to go", lambda: not kubectl.all(f"{WORKLOADS},pods"))


@pytest.mark.full
@pytest.mark.parametrize("elsewhere", [False, True], ids=["in-place", "another-kubernetes"])
def test_restored_volumes_do_not_add_to_the_backups_of_the_history_that_they_left(
    cluster, machines, minio, elsewhere
):
    kubectl = cluster.kubectl
    cluster.apply_and_wait(replicas=1, backup={"destination": store(kubectl, minio)})
    cluster.await_condition("BackedUp")
    [claim] = snapshot_claims(cluster, machines)
    with connected(cluster.service_address()) as client:
        client.create("/since-the-snapshot")
    ensemble = cluster.status()["ensemble"]
    kubectl("delete", KIND, cluster.name, "--cascade=foreground")
    kubectl("delete", "pvc", "--all")

    if elsewhere:
        annotations = claim["metadata"]["annotations"]
        lineage = annotations["quorate.dev/lineage"]
        annotations["quorate.dev/lineage"] = lineage.replace(
            '"kubernetes":"', '"kubernetes":"other'
        )
    restore(kubectl, [claim])
    cluster.apply_and_wait()
    if elsewhere:
        eventually("a hold", lambda: cluster.condition("BackedUp").get("reason") == "OnHold")
        assert kubectl.all("deployments") == []
        cluster.annotate("resume-backups", cluster.condition("BackedUp")["message"].split("=")[-1])

    cluster.await_condition("BackedUp")
    assert cluster.status()["ensemble"] == ensemble != cluster.status()["backupFolder"]
    assert request(cluster, "proof", "Drill")["phase"] == "Succeeded"
