"""What Velero does to a namespace: its objects come back with new UIDs, and no status or owners."""

import json
import shutil
from pathlib import Path

from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.kubectl import Kubectl, Object, run
from e2e.kubernetes.support.machines import Machines


def bare(saved: Object) -> Object:
    metadata = {key: saved["metadata"].get(key) for key in ("name", "labels", "annotations")}
    restored = {key: value for key, value in saved.items() if key != "status"}
    if saved["kind"] == "Service" and saved["spec"]["clusterIP"] != "None":
        spec = saved["spec"].items()
        restored["spec"] = {key: value for key, value in spec if not key.startswith("clusterIP")}
    return restored | {"metadata": metadata}


def save(kubectl: Kubectl, kinds: str) -> list[Object]:
    objects = kubectl.all(kinds)
    return [bare(each) for each in objects if each["metadata"]["name"] != "kube-root-ca.crt"]


def restore(kubectl: Kubectl, objects: list[Object]) -> None:
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    kubectl("create", "--field-manager=velero", "--filename=-", stdin=manifest)


def snapshot_claims(cluster: Cluster, machines: Machines) -> list[Object]:
    """Claims like the cluster's, of new volumes that hold what its volumes do now."""
    copies = []
    for claim in cluster.claims().values():
        copy = bare(claim)
        annotations = claim["metadata"]["annotations"].items()
        copy["metadata"]["annotations"] = {
            key: value for key, value in annotations if "kubernetes.io/" not in key
        }
        volume = machines.new_volume(claim["spec"]["volumeName"].split("-")[0], "snapshots")
        copy["spec"] = claim["spec"] | {"storageClassName": "snapshots", "volumeName": volume}
        _copy_files(machines.volume(claim), machines.volume(copy))
        copies.append(copy)
    return copies


def _copy_files(source: Path, target: Path) -> None:
    """A real snapshot is of one instant, and so never has a sync mark that is ahead of its log."""
    [mark] = source.glob("**/quorate/mark")
    earlier = mark.read_bytes()
    shutil.rmtree(target)
    run("cp", "--archive", str(source), str(target))
    (target / mark.relative_to(source)).write_bytes(earlier)
