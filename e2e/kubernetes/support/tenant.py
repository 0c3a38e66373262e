"""One CoordinationTenant, and clients that know nothing but its Secret."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kazoo.client import KazooClient

from e2e.harness.clients import digest
from e2e.kubernetes.support.clients import connected_to
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.kubectl import Kubectl, Object
from e2e.kubernetes.support.polling import eventually

KIND = "coordinationtenant"
Secret = dict[str, str]


def routable(connect_string: str) -> str:
    """With the Service's address for its name, since tests run outside the cluster's DNS."""
    found = re.fullmatch(r"([^.]+)\.([^.]+)\.svc\.cluster\.local(:.*)", connect_string)
    assert found, connect_string
    return f"{Cluster(Kubectl(found[2]), found[1]).service_address()}{found[3]}"


def mount(secret: Secret, directory: Path) -> Path:
    directory.mkdir()
    for key, value in secret.items():
        (directory / key).write_text(value)
    return directory


def connected_by(secret: Secret, **options: Any) -> AbstractContextManager[KazooClient]:
    """Logs in by digest, unless `options` say how."""
    login = options or digest(secret["username"], secret["password"])
    return connected_to(routable(secret["connectString"]), **login)


@dataclass
class Tenant:
    kubectl: Kubectl
    name: str
    cluster: Cluster
    spec: Object = field(default_factory=dict)

    def apply(self, **fields: Any) -> None:
        """Replaces these fields of the spec."""
        self.spec.update(fields)
        spec = {
            "cluster": {"name": self.cluster.name, "namespace": self.cluster.kubectl.namespace},
            "root": f"/{self.name}",
            "owner": f"{self.name}@example.com",
            "purpose": "Locks",
            **self.spec,
        }
        head = {"apiVersion": "quorate.dev/v1alpha1", "kind": "CoordinationTenant"}
        self.kubectl.apply({**head, "metadata": {"name": self.name}, "spec": spec})

    def apply_and_wait(self, **fields: Any) -> None:
        self.apply(**fields)
        self.await_ready()

    def delete(self) -> None:
        self.kubectl("delete", KIND, self.name)

    def rotate(self, request: str) -> None:
        annotation = f"quorate.dev/rotate-credentials={request}"
        self.kubectl("annotate", "--overwrite", KIND, self.name, annotation)

    def status(self) -> Object:
        return dict(self.kubectl.get(KIND, self.name).get("status", {}))

    def await_ready(self) -> None:
        self.await_reason("Ready")

    def await_reason(self, reason: str) -> str:
        """Waits until a condition on the present spec has this reason, and returns its message."""

        def message() -> str | None:
            resource = self.kubectl.get(KIND, self.name)
            for condition in resource.get("status", {}).get("conditions", []):
                is_current = condition["observedGeneration"] == resource["metadata"]["generation"]
                if condition["reason"] == reason and is_current:
                    return str(condition["message"])
            return None

        return eventually(f"the reason {reason} on {self.name}", message)

    def secret(self, suffix: str = "") -> Secret:
        return self.kubectl.secret_data(f"{self.name}-quorate{suffix}")

    @contextmanager
    def connected(self) -> Iterator[KazooClient]:
        with connected_by(self.secret()) as client:
            yield client
