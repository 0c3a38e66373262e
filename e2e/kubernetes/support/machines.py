"""What only the local cluster allows: reaching into its nodes and its network."""

import ctypes
import json
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2e.harness.tools import E2E
from e2e.kubernetes.support.kubectl import Kubectl, Object, is_ready, run
from e2e.kubernetes.support.operator import IMAGE, REPOSITORY_OF_IMAGE
from e2e.kubernetes.support.polling import eventually

CONTROL = str(Path(__file__).parent.parent / "cluster" / "control")
CONTROL_PLANE = "10.77.0.1"
CLONE_NEWNET = 0x40000000
POD_NETWORK = "10.244.0.0/16"


@dataclass(frozen=True)
class Machines:
    state: Path
    kubectl = Kubectl("default")

    def nodes(self, zone: str | None = None) -> list[str]:
        selector = f"topology.kubernetes.io/zone={zone}" if zone else ""
        return [node["metadata"]["name"] for node in self.kubectl.all("nodes", selector)]

    def tag_image(self, tag: str) -> str:
        """Gives the image under test a second name, and returns that."""
        name = f"{REPOSITORY_OF_IMAGE}:{tag}"
        for node in self.nodes():
            run(CONTROL, "on", node, "ctr", "-n", "k8s.io", "images", "tag", "--force", IMAGE, name)
        return name

    def load_image(self, binaries: Path, tag: str) -> str:
        """Gives every node an image of other binaries, and returns its name."""
        with tempfile.TemporaryDirectory() as scratch:
            archive = f"{scratch}/image.tar"
            run(str(E2E / "image" / "build.sh"), archive, str(binaries), tag)
            run(CONTROL, "load", archive)
        return f"{REPOSITORY_OF_IMAGE}:{tag}"

    @contextmanager
    def network_fault(self, *fault: str) -> Iterator[None]:
        run(CONTROL, *fault)
        try:
            yield
        finally:
            run(CONTROL, "heal")

    @contextmanager
    def isolated(self, *pods: Object) -> Iterator[None]:
        """Cuts pods off from every other pod. The kubelet and the tests still reach them."""
        with ExitStack() as undo:
            for pod in pods:
                address, nft = (
                    pod["status"]["podIP"],
                    (CONTROL, "on", pod["spec"]["nodeName"], "nft"),
                )
                table = f"table ip isolate-{pod['metadata']['uid']}"
                rules = f"""{table} {{
                    chain across {{
                        type filter hook forward priority 0
                        ip saddr {address} ip daddr {POD_NETWORK} drop
                        ip saddr {POD_NETWORK} ip daddr {address} drop
                    }}
                }}"""
                run(*nft, "-f", "-", stdin=rules)
                undo.callback(run, *nft, f"delete {table}")
            yield

    @contextmanager
    def powered_off(self, zone: str) -> Iterator[None]:
        nodes = self.nodes(zone)
        try:
            for node in nodes:
                run(CONTROL, "stop", node)
            yield
        finally:
            for node in nodes:
                run(CONTROL, "start", node)

    @contextmanager
    def unplugged(self, *nodes: str) -> Iterator[None]:
        try:
            for node in nodes:
                run(CONTROL, "unplug", node)
            yield
        finally:
            for node in nodes:
                run(CONTROL, "plug", node)

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Moves this thread to a host that reaches only nodes. Its new threads stay there."""
        setns = ctypes.CDLL(None).setns
        with (
            Path("/proc/thread-self/ns/net").open() as own,
            (self.state / "outside").open() as other,
        ):
            assert setns(other.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert setns(own.fileno(), CLONE_NEWNET) == 0

    def await_nodes(self) -> None:
        eventually("every node", lambda: all(map(is_ready, self.kubectl.all("nodes"))))

    def kill(self, pod: Object) -> None:
        """SIGKILLs the pod's process, which the kubelet then starts again."""
        run(CONTROL, "on", pod["spec"]["nodeName"], "kill", "-KILL", self._pid(pod))

    @contextmanager
    def frozen(self, *pods: Object) -> Iterator[None]:
        """SIGSTOPs the pods' processes, whose ports stay open."""
        with ExitStack() as undo:
            for pod in pods:
                kill, pid = (CONTROL, "on", pod["spec"]["nodeName"], "kill"), self._pid(pod)
                run(*kill, "-STOP", pid)
                undo.callback(run, *kill, "-CONT", pid)
            yield

    def process_status(self, pod: Object, field: str) -> int:
        """The first number of a line in /proc/PID/status."""
        status = run(
            CONTROL, "on", pod["spec"]["nodeName"], "cat", f"/proc/{self._pid(pod)}/status"
        )
        return int(re.findall(rf"^{field}:\s+(\d+)", status, re.MULTILINE)[0])

    def volume(self, claim: Object) -> Path:
        """Where the files of a claim are, as seen from outside its node."""
        volume = self.kubectl.get("persistentvolume", claim["spec"]["volumeName"])
        node = volume["metadata"]["name"].split("-")[0]
        return self.state / f"{node}{volume['spec']['local']['path']}"

    def new_volume(self, node: str, storage_class: str, size: str = "100Gi") -> str:
        """Makes an empty volume on a node, and returns its name."""
        name = f"{node}-{secrets.token_hex(4)}"
        (self.state / node / "var/lib/volumes" / name).mkdir(mode=0o777)
        on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": f"/var/lib/volumes/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        }
        kind = {"apiVersion": "v1", "kind": "PersistentVolume"}
        self.kubectl.apply({**kind, "metadata": {"name": name}, "spec": spec})
        return name

    def spare_volume(self, kubectl: Kubectl, name: str, zone: str) -> Path:
        """Makes a claim that no pod uses, and returns where its files go."""
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
            "storageClassName": "spare",
            "volumeName": self.new_volume(self.nodes(zone)[0], "spare"),
        }
        kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        claim = {**kind, "metadata": {"name": name}, "spec": spec}
        kubectl.apply(claim)
        return self.volume(claim)

    def wipe(self, claim: Object) -> None:
        """The claim's next pod finds it empty, whatever its present pod still writes."""
        volume = self.volume(claim)
        volume.rename(volume.with_suffix(".lost"))
        volume.mkdir()

    def kill_container(self, pod: Object, container_id: str) -> None:
        kill = ("tasks", "kill", "--signal=SIGKILL", container_id.split("://")[1])
        run(CONTROL, "on", pod["spec"]["nodeName"], "ctr", "-n", "k8s.io", *kill)

    def operator_writes(self) -> list[str]:
        """Every write that the API server has had from the operator, but for its Lease."""
        lines = (self.state / "cp" / "audit.log").read_text().split("\n")[:-1]
        return [
            f"{event['verb']} {event['requestURI']}"
            for event in map(json.loads, lines)
            if event["objectRef"]["resource"] != "leases"
        ]

    def _pid(self, pod: Object) -> str:
        container = pod["status"]["containerStatuses"][0]["containerID"].split("://")[1]
        tasks = run(CONTROL, "on", pod["spec"]["nodeName"], "ctr", "-n", "k8s.io", "tasks", "list")
        return str(re.findall(rf"^{container}\s+(\d+)", tasks, re.MULTILINE)[0])
