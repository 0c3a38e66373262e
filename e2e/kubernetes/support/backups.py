"""A store for a cluster's backups, and requests for one."""

from e2e.archive.minio import BUCKET, Minio
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.kubectl import Kubectl, Object
from e2e.kubernetes.support.polling import eventually

RECORD = "coordinationbackup"
KEY = "5sRr0Qm0o1l0b3BhcXVlIGtleSBmb3IgdGVzdHMgb25seQ=="


def store(kubectl: Kubectl, minio: Minio) -> Object:
    credentials = {key: value for key, value in minio.environment.items() if "ACCESS_KEY" in key}
    kubectl.apply_secret("s3", credentials)
    kubectl.apply_secret("keys", {"keys": KEY})
    return {
        "url": f"s3://{BUCKET}/shared",
        "endpoint": minio.environment["AWS_ENDPOINT"],
        "credentialsSecretName": "s3",
        "encryptionSecretName": "keys",
    }


def request(cluster: Cluster, name: str, action: str) -> Object:
    """Makes a CoordinationBackup, and returns its final status."""
    spec = {"cluster": cluster.name, "action": action}
    kind = {"apiVersion": "quorate.dev/v1alpha1", "kind": "CoordinationBackup"}
    cluster.kubectl.apply({**kind, "metadata": {"name": name}, "spec": spec})

    def final() -> Object | None:
        status = cluster.kubectl.get(RECORD, name).get("status", {})
        return status if status.get("phase") in ("Succeeded", "Failed") else None

    return eventually(f"{name} to finish", final)
