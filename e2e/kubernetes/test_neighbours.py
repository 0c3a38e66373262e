"""Storage classes, autoscalers, admission and meshes, each by the effect that its docs describe."""

import json

import pytest

from e2e.kubernetes.support.admission import injected
from e2e.kubernetes.support.backups import request, store
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.polling import eventually, throughout
from e2e.kubernetes.support.workload import working


def storage_class(cluster, machines, node, volumes, **fields):
    """A class of its own, whose volumes of 1Gi are all on one node."""
    name = cluster.kubectl.namespace
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
    cluster.kubectl.apply({**kind, "provisioner": "kubernetes.io/no-provisioner", **fields})
    for _ in range(volumes):
        machines.new_volume(node, name, "1Gi")
    return {"className": name, "size": "1Gi"}


def is_unschedulable(pod):
    return any(it.get("reason") == "Unschedulable" for it in pod["status"].get("conditions", []))


def test_members_follow_volumes_that_are_bound_at_once_in_another_zone(cluster, machines):
    storage = storage_class(cluster, machines, "n2", 3, volumeBindingMode="Immediate")

    cluster.apply_and_wait(storage=storage, placement={"zones": ["zone-a", "zone-b", "zone-c"]})

    assert cluster.members_per_zone() == {"zone-b": 3}
    assert "WaitForFirstConsumer" in cluster.condition("StorageSynced")["message"]
    assert cluster.condition("ZoneTolerant")["status"] == "False"


def test_a_size_that_a_volume_cannot_reach_is_reported_and_can_be_corrected(cluster, machines):
    kubectl = cluster.kubectl
    storage = storage_class(cluster, machines, "n1", 1)
    cluster.apply_and_wait(replicas=1, storage=storage)

    def requested():
        return cluster.claims()[1]["spec"]["resources"]["requests"]["storage"]

    cluster.apply(storage=storage | {"size": "2000Gi"})
    assert "replace the members" in cluster.await_reason("ResizeFailed")

    kubectl("patch", "storageclass", storage["className"], '--patch={"allowVolumeExpansion": true}')
    eventually("the request", lambda: requested() == "2000Gi")
    error = {"type": "ControllerResizeError", "status": "True", "message": "no disk is that large"}
    status = json.dumps({"status": {"conditions": [error]}})
    kubectl("patch", "pvc", "orders-1", "--subresource=status", f"--patch={status}")
    eventually(
        "the driver's words", lambda: error["message"] in cluster.await_reason("ResizeFailed")
    )

    cluster.apply(storage=storage | {"size": "2Gi"})
    eventually("the request to be lowered", lambda: requested() == "2Gi")
    cluster.apply_and_wait(storage=storage)
    assert requested() in ("1025Mi", str(1025 << 20))


@pytest.mark.full
def test_an_autoscaler_is_asked_for_other_zones_and_voters_move_there(cluster, machines):
    kubectl = cluster.kubectl

    def scale_up(zone):
        kubectl("label", "node", machines.nodes(zone)[0], f"{kubectl.namespace}=pool")

    def probes():
        return kubectl.all("pods", "quorate.dev/zone-probe-of")

    cluster.apply(pod={"nodeSelector": {kubectl.namespace: "pool"}})
    eventually(
        "members to ask for a node", lambda: any(map(is_unschedulable, cluster.pods().values()))
    )
    scale_up("zone-a")
    cluster.await_ready()
    assert cluster.members_per_zone() == {"zone-a": 3}

    with working(cluster):
        for zone in ("zone-b", "zone-c"):
            eventually("a pod that asks for a zone", lambda: any(map(is_unschedulable, probes())))
            scale_up(zone)
            eventually(
                f"a voter in {zone}", lambda zone=zone: zone in str(cluster.status()["zones"])
            )
            cluster.await_members(3)

    assert cluster.members_per_zone() == {"zone-a": 1, "zone-b": 1, "zone-c": 1}
    eventually("the probe to go", lambda: not kubectl.all("jobs"))


@pytest.mark.full
def test_waiting_for_a_node_or_an_init_container_does_not_stall_a_roll(cluster, machines):
    kubectl = cluster.kubectl
    cluster.apply_and_wait()

    def check_progresses(cause):
        eventually(cause, lambda: cause in cluster.condition("Ready").get("message", ""))
        throughout(5, "it progresses", lambda: cluster.condition("Ready")["reason"] == "Restarting")

    with injected(kubectl, "initContainers"):
        cluster.apply(pod={"nodeSelector": {kubectl.namespace: "pool"}})
        check_progresses("Unschedulable")
        kubectl("label", "node", *machines.nodes(), f"{kubectl.namespace}=pool")
        check_progresses("init container a-proxy")

    cluster.apply(progressDeadlineSeconds=1)
    assert "a-proxy" in cluster.await_reason("RolloutStalled")


def test_a_refused_pod_is_explained_and_stalls_the_roll(cluster):
    kubectl = cluster.kubectl

    def set_quota(memory):
        kind = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "small"}}
        hard = {"requests.memory": memory}
        kubectl.apply({**kind, "spec": {"hard": hard}})
        # Admission goes by the status, which a controller writes later.
        eventually(
            "the quota to be in force",
            lambda: kubectl.get("resourcequota", "small").get("status", {}).get("hard") == hard,
        )

    set_quota("1Mi")
    cluster.apply()
    eventually("the cause", lambda: "exceeded quota" in cluster.await_reason("PodRefused"))
    set_quota("400Mi")
    cluster.await_ready()

    fitting = cluster.spec["resources"]
    cluster.apply(resources={"requests": {"memory": "256Mi"}})
    assert "exceeded quota" in cluster.await_reason("RolloutStalled")
    cluster.apply_and_wait(resources=fitting)


def test_pods_take_their_ids_from_an_openshift_namespace(cluster, machines):
    kubectl = cluster.kubectl
    kubectl(
        "annotate", "namespace", kubectl.namespace, "openshift.io/sa.scc.uid-range=1000680000/10000"
    )

    cluster.apply_and_wait(replicas=1)

    assert machines.process_status(cluster.pods()[1], "Uid") == 1_000_680_000


@pytest.mark.full
def test_backups_and_a_restore_end_beside_a_sidecar_that_does_not(cluster, minio, other_namespace):
    kubectl = cluster.kubectl
    with injected(kubectl, "containers"):
        cluster.apply_and_wait(replicas=1, backup={"destination": store(kubectl, minio)})
        with connected(cluster.service_address()) as client:
            client.create("/kept")
        assert request(cluster, "beside-a-proxy", "Backup")["backup"]["nodes"] > 0
        eventually("its pod to end", lambda: not kubectl.all("pods", "quorate.dev/backup-of"))

        destination = store(kubectl, minio) | {"url": "s3://no-such-bucket"}
        cluster.apply_and_wait(backup={"destination": destination})
        failed = request(cluster, "in-vain", "Backup")
        assert failed["phase"] == "Failed" and "exited with code" in failed["message"]

    restored = Cluster(other_namespace, spec=cluster.spec | {"backup": None})
    with injected(other_namespace, "containers"):
        restored.apply_and_wait(restoreFrom={"backup": {"store": store(other_namespace, minio)}})
    with connected(restored.service_address()) as client:
        assert client.exists("/kept")


def test_azure_gets_its_account_and_label_and_a_mesh_every_port(cluster):
    kubectl = cluster.kubectl
    # The service account does not exist, so no pod ever runs and asks for a token.
    destination = {"url": "az://backups", "serviceAccountName": "absent"}
    cluster.apply_and_wait(replicas=1, backup={"destination": destination})
    eventually("the mistake", lambda: "account" in cluster.condition("BackedUp")["message"])
    assert kubectl.all("deployments") == []

    cluster.apply_and_wait(backup={"destination": destination | {"account": "shop"}})
    eventually(
        "the refusal", lambda: '"absent" not found' in cluster.condition("BackedUp")["message"]
    )
    template = kubectl.get("deployment", "orders-archiver")["spec"]["template"]
    assert template["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    assert {"name": "AZURE_STORAGE_ACCOUNT_NAME", "value": "shop"} in template["spec"][
        "containers"
    ][0]["env"]

    for suffix, numbers in [("peers", {2888, 3888, 7000, 7443}), ("archiver", {7000, 7443})]:
        spec = kubectl.get("service", f"orders-{suffix}")["spec"]
        assert spec["clusterIP"] == "None"
        assert {port["port"] for port in spec["ports"] if port["appProtocol"] == "tcp"} == numbers
