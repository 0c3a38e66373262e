"""The operator, installed from its chart as a user would."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from e2e.harness.tools import REPOSITORY
from e2e.kubernetes.support.kubectl import Kubectl, Object
from e2e.kubernetes.support.polling import eventually

REPOSITORY_OF_IMAGE = "localhost/quorate"
IMAGE = f"{REPOSITORY_OF_IMAGE}:dev"
RELEASE = "quorate-operator"
CHARTS = REPOSITORY / "charts"


class Operator:
    kubectl = Kubectl("quorate-e2e-system")

    def install(self, tag: str = "dev", charts: Path = CHARTS, **values: Any) -> None:
        """Installs or upgrades, with these values and no others. None gives the chart's own."""
        image = {"repository": REPOSITORY_OF_IMAGE, "tag": tag, "pullPolicy": "Never"}
        chart = str(charts / "quorate-operator")
        given = {"image": image, "replicas": 1, **values}
        self.kubectl.create_namespace()
        self.kubectl.helm(
            *("upgrade", "--install", RELEASE, chart, "--wait", "--values=-"),
            stdin=json.dumps({key: value for key, value in given.items() if value is not None}),
        )
        wanted = self.kubectl.get("deployment", RELEASE)["spec"]["replicas"]
        eventually("earlier operators to end", lambda: len(self.pods()) == wanted)

    def pods(self) -> list[Object]:
        return self.kubectl.all("pods", f"app.kubernetes.io/name={RELEASE}")

    def active_pod(self) -> Object | None:
        holder = self.kubectl.get("lease", RELEASE)["spec"].get("holderIdentity")
        return next((pod for pod in self.pods() if pod["metadata"]["name"] == holder), None)

    def log(self) -> str:
        return self.kubectl("logs", f"--selector=app.kubernetes.io/name={RELEASE}", "--tail=-1")

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.kubectl("scale", "deployment", RELEASE, "--replicas=0")
        try:
            eventually("the operator to stop", lambda: not self.pods())
            yield
        finally:
            self.kubectl("scale", "deployment", RELEASE, "--replicas=1")
