"""The chart's PodMonitors, rules and dashboard, against the pods that the operator makes."""

from e2e.harness.ports import Ports
from e2e.kubernetes.support.polling import eventually
from e2e.monitoring.chart import Chart
from e2e.monitoring.prometheus import Pod, scraping


def as_target(pod):
    metadata, (container,) = pod["metadata"], pod["spec"]["containers"]
    (port,) = (port["containerPort"] for port in container["ports"] if port["name"] == "http")
    address = f"{pod['status']['podIP']}:{port}"
    return Pod(metadata["namespace"], metadata["name"], metadata["labels"], address)


def test_the_pod_monitors_find_the_operator_and_the_members(cluster, operator, tmp_path):
    cluster.apply_and_wait(replicas=1)
    chart, namespace = Chart(), cluster.kubectl.namespace
    pods = [as_target(pod) for pod in [*cluster.pods().values(), *operator.pods()]]
    here = {"namespace": namespace, "ensemble": cluster.name}
    wanted = [one for one in chart.selectors(**here) if "quorate_operator_" in one]
    wanted += [one for one in chart.panel_queries(**here) if "quorate_operator_" in one]
    assert len(wanted) >= 5
    wanted.append(
        f'quorate_leader{{namespace="{namespace}", ensemble="{cluster.name}", member="1"}}'
    )

    ports = Ports()
    try:
        monitors, port = chart.all("PodMonitor"), ports.reserve()
        with scraping(tmp_path / "prometheus", port, monitors, chart.rule_file, pods) as prometheus:
            for query in wanted:
                eventually(f"a series for {query}", lambda q=query: prometheus.query(q))
            eventually("calm", lambda: "QuorateOperatorDown" not in prometheus.raised())
    finally:
        ports.release()
