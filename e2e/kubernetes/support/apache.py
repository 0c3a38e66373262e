"""Three Apache ZooKeeper servers in a StatefulSet, behind a Service, as a team might run them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from e2e.harness.servers import QUICK_JVM, QUIET_LOGGING
from e2e.kubernetes.support.clients import CLIENT_PORT, mode
from e2e.kubernetes.support.kubectl import Kubectl, Object, is_ready
from e2e.kubernetes.support.polling import PATIENCE_S, eventually

IMAGE = "localhost/apache-zookeeper:dev"
NAME = "zk"
HEADLESS = "zk-peers"
LABELS = {"app": NAME}
REPLICAS = 3
FILES = "/etc/zookeeper"
# A pod that is made again has another address, and the JVM would remember the last one.
NO_DNS_CACHE = ("-Dsun.net.inetaddr.ttl=0", "-Dsun.net.inetaddr.negative.ttl=0")


@dataclass
class Apache:
    kubectl: Kubectl
    settings: Mapping[str, str] = field(default_factory=dict)
    jvm_flags: tuple[str, ...] = ()
    # They appear under FILES.
    files: Mapping[str, str] = field(default_factory=dict)
    # The shell ignores SIGTERM, and outlives the server.
    runs_under_shell: bool = False

    def host(self, ordinal: int) -> str:
        return f"{NAME}-{ordinal}.{HEADLESS}.{self.kubectl.namespace}.svc.cluster.local"

    def apply(self) -> None:
        settings = {
            "tickTime": "2000",
            "initLimit": "10",
            "syncLimit": "5",
            "dataDir": "/data",
            "quorumListenOnAllIPs": "true",
            "admin.enableServer": "false",
            "4lw.commands.whitelist": "srvr,cons",
            **{
                f"server.{ordinal + 1}": f"{self.host(ordinal)}:2888:3888;{CLIENT_PORT}"
                for ordinal in range(REPLICAS)
            },
            **self.settings,
        }
        zoo_cfg = "".join(f"{key}={value}\n" for key, value in settings.items())
        self.kubectl.apply_secret(NAME, {"zoo.cfg": zoo_cfg, **self.files})
        headless = {"clusterIP": "None", "publishNotReadyAddresses": True}
        self.kubectl.apply(service(NAME), service(HEADLESS, **headless), self._stateful_set())

    def await_ready(self) -> None:
        eventually("Apache's pods", lambda: sum(map(is_ready, self.pods().values())) == REPLICAS)

    def restart(self) -> None:
        self.kubectl("rollout", "restart", "statefulset", NAME)
        self.kubectl("rollout", "status", "statefulset", NAME, f"--timeout={PATIENCE_S}s")

    def stop_process(self, ordinal: int) -> None:
        """Under a shell, the pod stays like a machine on which the server has been stopped."""
        self.kubectl("exec", f"{NAME}-{ordinal}", "--", "sh", "-c", "kill $(cat /data/pid)")

    def stateful_set(self) -> Object:
        return self.kubectl.get("statefulset", NAME)

    def pods(self) -> dict[str, Object]:
        return {pod["metadata"]["name"]: pod for pod in self.kubectl.all("pods", f"app={NAME}")}

    def leader(self) -> Object:
        def find() -> Object | None:
            ready = filter(is_ready, self.pods().values())
            return next((pod for pod in ready if mode(pod["status"]["podIP"]) == "leader"), None)

        return eventually("Apache's leader", find)

    def service_address(self) -> str:
        return str(self.kubectl.get("service", NAME)["spec"]["clusterIP"])

    def point_service_at(self, selector: str) -> None:
        self.kubectl("set", "selector", "service", NAME, selector)

    def _stateful_set(self) -> Object:
        flags = " ".join([*QUICK_JVM, QUIET_LOGGING, *NO_DNS_CACHE, *self.jvm_flags])
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        java = f"java -Xmx128m {flags} -cp '/jars/*' {main} /data/zoo.cfg"
        script = [
            "echo $((${HOSTNAME##*-} + 1)) >/data/myid",
            # A reconfig rewrites it.
            f"[ -f /data/zoo.cfg ] || cat {FILES}/zoo.cfg >/data/zoo.cfg",
            f"{java} & echo $! >/data/pid; sleep 9999" if self.runs_under_shell else f"exec {java}",
        ]
        serves = f"echo srvr | nc 127.0.0.1 {CLIENT_PORT} | grep Mode"
        container = {
            "name": "zookeeper",
            "image": IMAGE,
            "imagePullPolicy": "Never",
            "command": ["sh", "-c", "\n".join(script)],
            "readinessProbe": {
                "exec": {"command": ["sh", "-c", serves]},
                "periodSeconds": 2,
                "timeoutSeconds": 5,
            },
            "volumeMounts": [
                {"name": "data", "mountPath": "/data"},
                {"name": "files", "mountPath": FILES},
            ],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        pod = {
            "containers": [container],
            "volumes": [{"name": "files", "secret": {"secretName": NAME}}],
            "terminationGracePeriodSeconds": 3,
            "securityContext": {
                "runAsNonRoot": True,
                "fsGroup": 1000,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec = {
            "replicas": REPLICAS,
            "serviceName": HEADLESS,
            "podManagementPolicy": "Parallel",
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            "selector": {"matchLabels": LABELS},
            "template": {"metadata": {"labels": LABELS}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        }
        head = {"apiVersion": "apps/v1", "kind": "StatefulSet"}
        return {**head, "metadata": {"name": NAME}, "spec": spec}


def service(name: str, **fields: object) -> Object:
    spec = {"selector": LABELS, "ports": [{"name": "client", "port": CLIENT_PORT}], **fields}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}
