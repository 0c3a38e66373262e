"""A real Prometheus on loopback, configured from PodMonitors as the Prometheus Operator would."""

import re
import subprocess
import urllib.parse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from e2e.harness import tools, web
from e2e.harness.waiting import wait_for

# Members give each tenant's series for it, and nothing else minds it.
TOKEN = "metrics-token"


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    labels: dict[str, str]
    address: str


def program(name: str) -> Path:
    return tools.install("prometheus") / "bin" / name


def selects(selector: dict[str, Any], pod: Pod) -> bool:
    expressions = selector.get("matchExpressions", [])
    assert all(expression["operator"] == "Exists" for expression in expressions)
    has_keys = all(expression["key"] in pod.labels for expression in expressions)
    return has_keys and selector.get("matchLabels", {}).items() <= pod.labels.items()


def scrape_config(monitor: dict[str, Any], pods: Sequence[Pod]) -> dict[str, Any]:
    def target(pod: Pod) -> dict[str, Any]:
        labels = {
            "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): value
            for key, value in pod.labels.items()
        }
        own = {"namespace": pod.namespace, "pod": pod.name}
        return {"targets": [pod.address], "labels": labels | own}

    def relabelings(key: str) -> list[dict[str, Any]]:
        return [
            {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in step.items()}
            for step in endpoint.get(key, [])
        ]

    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    return {
        "job_name": monitor["metadata"]["name"],
        "authorization": {"credentials": TOKEN},
        "honor_labels": endpoint.get("honorLabels", False),
        "static_configs": [
            target(pod) for pod in pods if selects(monitor["spec"]["selector"], pod)
        ],
        "relabel_configs": relabelings("relabelings"),
        "metric_relabel_configs": relabelings("metricRelabelings"),
    }


@dataclass(frozen=True)
class Prometheus:
    port: int

    def query(self, expression: str) -> list[Any]:
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        return list(web.call(self.port, path)["data"]["result"])

    def raised(self) -> set[str]:
        """The alerts whose condition holds, whether or not for long enough."""
        alerts = web.call(self.port, "/api/v1/alerts")["data"]["alerts"]
        return {alert["labels"]["alertname"] for alert in alerts}

    def rule_health(self) -> set[str]:
        groups = web.call(self.port, "/api/v1/rules")["data"]["groups"]
        return {rule["health"] for group in groups for rule in group["rules"]}


@contextmanager
def scraping(
    directory: Path, port: int, monitors: Sequence[Any], rule_file: object, pods: Sequence[Pod]
) -> Iterator[Prometheus]:
    directory.mkdir()
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [scrape_config(monitor, pods) for monitor in monitors],
    }
    (directory / "rules.yaml").write_text(yaml.safe_dump(rule_file))
    (directory / "prometheus.yaml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--log.level=warn"]
    command = [str(program("prometheus")), *flags, f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(command, cwd=directory, stdin=subprocess.DEVNULL) as process:
        try:
            wait_for(
                "Prometheus to start",
                lambda: process.poll() is not None or web.poll(port, "/api/v1/query?query=1"),
            )
            assert process.poll() is None, "Prometheus refused its configuration"
            yield Prometheus(port)
        finally:
            process.kill()
