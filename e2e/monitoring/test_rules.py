import re
import subprocess
from pathlib import Path

import pytest
import yaml

from e2e.harness import tools
from e2e.monitoring.chart import Chart, helm_template
from e2e.monitoring.prometheus import program

# Any other loader would take promtool's `0x30` for a number.
SCENARIOS = yaml.load((Path(__file__).parent / "scenarios.yaml").read_text(), yaml.BaseLoader)
MEMBER = {"job": "quorate-member", "namespace": "shop", "ensemble": "orders", "pod": "orders-1-0"}


@pytest.fixture(scope="module")
def chart():
    return Chart()


def labelled(series):
    labels = MEMBER | dict(re.findall(r'(\w+)="([^"]*)"', series))
    matchers = ", ".join(f'{name}="{value}"' for name, value in labels.items())
    return f"{series.partition('{')[0]}{{{matchers}}}"


def promtool_test(name, scenario, case):
    firing = f'count(ALERTS{{alertname="{name}", alertstate="firing"}})'
    said = f'count by (said) (ALERTS{{alertname="{name}Said"}})'
    at = f"{scenario.get('at', 30)}m"
    expected = {
        firing: [{"labels": "{}", "value": 1}],
        said: [{"labels": f'{{said="{scenario["says"]}"}}', "value": 1}],
    }
    return {
        "name": f"{name} {case}",
        "interval": "1m",
        "input_series": [
            {"series": labelled(series), "values": values}
            for series, values in scenario[case].items()
        ],
        "promql_expr_test": [
            {"expr": expr, "eval_time": at, "exp_samples": samples if case == "fires" else []}
            for expr, samples in expected.items()
            if case == "fires" or expr == firing
        ],
    }


def test_each_alert_fires_when_it_should_and_not_otherwise(chart, tmp_path):
    assert set(SCENARIOS) == set(chart.alerts)
    for name, alert in chart.alerts.items():
        # A copy of the rule has the summary as a label, so that a query can read it.
        summary = {"said": alert["annotations"]["summary"]}
        twin = {"alert": f"{name}Said", "expr": alert["expr"], "labels": summary}
        rules = {"groups": [{"name": name, "rules": [alert, twin]}]}
        scenarios = filter(None, [SCENARIOS[name], SCENARIOS[name].get("without the token")])
        tests = [promtool_test(name, one, case) for one in scenarios for case in ("fires", "quiet")]
        (tmp_path / f"{name}.rules").write_text(yaml.safe_dump(rules))
        (tmp_path / f"{name}.test").write_text(
            yaml.safe_dump({"rule_files": [f"{name}.rules"], "tests": tests})
        )
    subprocess.run([program("promtool"), "test", "rules", *tmp_path.glob("*.test")], check=True)


def test_each_alert_links_to_its_entry_in_the_runbook(chart):
    runbook = (tools.REPOSITORY / "docs/alerts.md").read_text()
    assert re.findall(r"^### (.*)", runbook, re.MULTILINE) == list(chart.alerts)
    for name, alert in chart.alerts.items():
        assert alert["annotations"]["runbook_url"] == f"docs/alerts.md#{name.lower()}"
        assert f"### {name}\n\n{alert['labels']['severity'].title()}" in runbook
        entry = runbook.split(f"### {name}\n")[1].split("\n#")[0]
        assert re.search(r"```sh\nkubectl .*\n```\n\n\S", entry), f"{name}: no command and fix"


def test_the_values_choose_what_is_rendered(chart):
    assert not re.search("monitoring.coreos.com|grafana", helm_template().stdout)
    narrowed = Chart("monitoring.rules.disabled={QuorateBackupOld}", "watchNamespace=shop")
    assert set(chart.alerts) - set(narrowed.alerts) == {"QuorateBackupOld"}
    scopes = [monitor["spec"].get("namespaceSelector") for monitor in narrowed.all("PodMonitor")]
    assert scopes == [{"matchNames": ["shop"]}, {"matchNames": ["shop"]}, None]

    refused = helm_template("monitoring.rules.enabled=true", "monitoring.rules.disabled={Typo}")
    assert "names Typo, which is no alert" in refused.stderr
