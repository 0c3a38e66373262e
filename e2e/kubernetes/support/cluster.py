"""One CoordinationCluster, changed only as its user would: by applying a manifest."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import yaml

from e2e.harness.clients import digest
from e2e.kubernetes.support.clients import mode
from e2e.kubernetes.support.kubectl import CommandError, Kubectl, Object, is_ready, uids
from e2e.kubernetes.support.polling import PATIENCE_S, eventually

KIND = "coordinationcluster"


def member_of(each: Object) -> int:
    return int(each["metadata"]["labels"]["quorate.dev/member"])


@dataclass
class Cluster:
    kubectl: Kubectl
    name: str = "orders"
    spec: Object = field(default_factory=dict)
    metadata: Object = field(default_factory=dict)

    @property
    def selector(self) -> str:
        return f"quorate.dev/cluster={self.name}"

    def manifest(self) -> Object:
        return {
            "apiVersion": "quorate.dev/v1alpha1",
            "kind": "CoordinationCluster",
            "metadata": {"name": self.name, **self.metadata},
            "spec": {key: value for key, value in self.spec.items() if value is not None},
        }

    def apply(self, **fields: Any) -> None:
        """Replaces these fields of the spec; None removes one."""
        self.spec.update(fields)
        self.kubectl.apply(self.manifest())

    def apply_and_wait(self, **fields: Any) -> None:
        self.apply(**fields)
        self.await_ready()

    def annotate(self, key: str, value: object) -> None:
        self.kubectl("annotate", "--overwrite", KIND, self.name, f"quorate.dev/{key}={value}")

    def status(self) -> Object:
        return dict(self.kubectl.get(KIND, self.name).get("status", {}))

    def condition(self, kind: str) -> Object:
        """The condition, or nothing while it describes an earlier spec."""
        resource = self.kubectl.get(KIND, self.name)
        for condition in resource.get("status", {}).get("conditions", []):
            is_current = condition["observedGeneration"] == resource["metadata"]["generation"]
            if condition["type"] == kind and is_current:
                return dict(condition)
        return {}

    def await_condition(self, kind: str, status: bool = True) -> None:
        wanted = f"--for=condition={kind}={status}"
        self.kubectl("wait", KIND, self.name, wanted, f"--timeout={PATIENCE_S}s")

    def await_ready(self) -> None:
        self.await_condition("Ready")

    def await_reason(self, reason: str) -> str:
        """Waits until the cluster is not ready for this reason, and returns the explanation."""

        def explanation() -> str | None:
            ready = self.condition("Ready")
            matches = ready.get("status") == "False" and ready["reason"] == reason
            return str(ready["message"]) if matches else None

        return eventually(f"the reason {reason}", explanation)

    def pods(self) -> dict[int, Object]:
        return {member_of(pod): pod for pod in self.kubectl.all("pods", self.selector)}

    def pod_uids(self) -> set[str]:
        return set(uids(list(self.pods().values())))

    def claims(self) -> dict[int, Object]:
        return {member_of(claim): claim for claim in self.kubectl.all("pvc", self.selector)}

    def processes(self) -> set[str]:
        """Differs after any member's pod was replaced, or its container restarted.

        New settings change neither. `starts` counts those restarts too.
        """
        return {
            container["containerID"]
            for pod in self.pods().values()
            for container in pod["status"].get("containerStatuses", [])
            if "running" in container["state"]
        }

    def starts(self) -> dict[int, int]:
        """How often each member has started in its present container, by its audit trail."""
        return {
            id: self.kubectl("logs", pod["metadata"]["name"]).count('"serverStart"')
            for id, pod in self.pods().items()
        }

    def service_address(self) -> str:
        return str(self.kubectl.get("service", self.name)["spec"]["clusterIP"])

    def endpoints(self) -> set[int]:
        """The members that the Service sends clients to."""
        slices = self.kubectl.all("endpointslices", f"kubernetes.io/service-name={self.name}")
        return {
            int(endpoint["targetRef"]["name"].split("-")[-2])
            for each in slices
            for endpoint in each["endpoints"] or []
            if endpoint["conditions"]["serving"]
        }

    def superuser(self) -> Object:
        """kazoo's options for logging in as `super`."""
        return digest("super", self.kubectl.secret(f"{self.name}-superuser", "password"))

    def addresses(self) -> dict[int, str]:
        pods = self.pods().items()
        return {id: pod["status"]["podIP"] for id, pod in pods if "podIP" in pod["status"]}

    def modes(self) -> dict[int, str | None]:
        """What each member says of itself, as opposed to what status says of it."""
        return {id: mode(address) for id, address in self.addresses().items()}

    def leader(self) -> int:
        leaders = eventually(
            "a leader",
            lambda: [id for id, mode in self.modes().items() if mode in ("leader", "standalone")],
        )
        return leaders[0]

    def zones(self) -> dict[int, str]:
        """The zone of the node that each member really runs on."""
        zone_of = {
            node["metadata"]["name"]: node["metadata"]["labels"]["topology.kubernetes.io/zone"]
            for node in self.kubectl.all("nodes")
        }
        return {id: zone_of[pod["spec"]["nodeName"]] for id, pod in self.pods().items()}

    def members_per_zone(self) -> dict[str, int]:
        return dict(Counter(self.zones().values()))

    def await_members(self, count: int) -> None:
        """Waits for Ready, and for the pods of members that have left to go."""
        self.await_ready()
        eventually(f"{count} pods", lambda: len(self.pods()) == count)

    def delete_pods(self, *ids: int) -> None:
        """Deletes the members' pods, and waits for their successors to run."""
        old = uids([pod for id, pod in self.pods().items() if id in ids])
        self.kubectl("delete", "pods", "--wait=false", *old.values())

        def are_replaced() -> bool:
            pods = self.pods()
            return all(
                id in pods
                and pods[id]["metadata"]["uid"] not in old
                and pods[id]["status"]["phase"] == "Running"
                for id in ids
            )

        eventually(f"new pods for members {ids}", are_replaced)

    def await_ready_pods(self, count: int) -> None:
        eventually(f"{count} ready pods", lambda: sum(map(is_ready, self.pods().values())) == count)

    def describe(self) -> str:
        """What a person would look at after a failure."""
        parts = [yaml.safe_dump(each.get("status")) for each in self.kubectl.all(KIND)[:3]]
        parts.append(self.kubectl("get", "pods,pvc,pdb", "--output=wide"))
        events = self.kubectl("events").splitlines()
        routine = re.compile(r"\sNormal\s+\S+\s+(Pod|StatefulSet|PersistentVolumeClaim)/")
        parts += [line for line in events if not routine.search(line)][-40:]
        for pod in self.pods().values():
            name = pod["metadata"]["name"]
            try:
                parts.append(f"--- {name}\n{self.kubectl('logs', name, '--tail=40')}")
            except CommandError as error:
                parts.append(str(error))
        return "\n".join(parts)
