"""Prometheus scrapes real members and a real archiver. test_monitoring.py among the scenarios on
Kubernetes does the same for the operator."""

from contextlib import ExitStack, suppress

from e2e.archive.command import Quorate, open_admin_ports
from e2e.clients.certificates import Authority
from e2e.harness import tools
from e2e.harness.waiting import wait_for
from e2e.monitoring.chart import Chart
from e2e.monitoring.prometheus import TOKEN, Pod, scraping

HERE = {"namespace": "shop", "ensemble": "orders"}


def serve_like_pods(ensemble, authority):
    own, pods = authority.issue("member", "/CN=member"), []
    token_file = own.key.with_name("token")
    token_file.write_text(TOKEN)
    for member in ensemble.members:
        address = f"127.0.0.1:{ensemble.ports.reserve()}"
        member.settings |= {
            "quorate.http.address": address,
            "quorate.metrics.tokenFile": str(token_file),
            "quorate.tls.certificate": str(own.certificate),
            "quorate.tls.key": str(own.key),
            "quorate.tls.ca": str(authority.own.certificate),
        }
        labels = {"quorate.dev/cluster": "orders", "quorate.dev/member": str(member.id)}
        pods.append(Pod("shop", f"orders-{member.id}-0", labels, address))
    environment = {
        "QUORATE_ADMIN": open_admin_ports(ensemble),
        "QUORATE_CERTIFICATE": str(own.certificate),
        "QUORATE_KEY": str(own.key),
        "QUORATE_CA": str(authority.own.certificate),
    }
    return pods, Quorate(environment)


def never_answered(prometheus, queries):
    """A rate needs two samples, and a scrape that times out hides its target until the next."""
    left = list(queries)

    def are_all_answered():
        left[:] = [query for query in left if not prometheus.query(query)]
        return not left

    with suppress(TimeoutError):
        wait_for("every query's series", are_all_answered)
    return left


def test_every_query_finds_its_series_and_alerts_follow_a_real_outage(make_ensemble, tmp_path):
    chart, ensemble, store = Chart(), make_ensemble(), tmp_path / "store"
    pods, quorate = serve_like_pods(ensemble, Authority(tmp_path, "authority"))
    ensemble.start()
    quorate.run("tenant", "declare", "billing", "--root=/billing", "--limit=nodes=10")
    quorate.run("backup", "--to", store)
    quorate.run("backup", "drill", "--from", store, "--scratch", tmp_path)
    address = f"127.0.0.1:{ensemble.ports.reserve()}"
    pods.append(Pod("shop", "orders-archiver", {"quorate.dev/archiver": "orders"}, address))

    with ExitStack() as stack:
        follow = quorate.start("backup", "follow", "--to", store, "--http", address)
        stack.callback(stack.enter_context(follow).kill)
        monitors, port = chart.all("PodMonitor"), ensemble.ports.reserve()
        prometheus = stack.enter_context(
            scraping(tmp_path / "prometheus", port, monitors, chart.rule_file, pods)
        )
        wait_for("five scrapes", lambda: prometheus.query("min(count_over_time(up[1m])) >= 5"))
        wait_for("the archiver", lambda: prometheus.query("quorate_backup_archiving == 1"))

        selectors = {one for one in chart.selectors(**HERE) if "quorate_operator_" not in one}
        assert len(selectors) > 50
        assert never_answered(prometheus, selectors) == []
        panels = [one for one in chart.panel_queries(**HERE) if "quorate_operator_" not in one]
        assert never_answered(prometheus, panels) == []
        assert prometheus.rule_health() == {"ok"}

        manual = "".join(
            (tools.REPOSITORY / "docs" / page).read_text()
            for page in ("monitoring.md", "backup.md")
        )
        ours = prometheus.query('{job="quorate-member", __name__=~"quorate_.*"}')
        names = {series["metric"]["__name__"] for series in ours}
        assert [name for name in names if name not in manual and "_duration_" not in name] == []

        # The certificates last two days. The rest would be about the machine that runs the test.
        outage = {"QuorateNoLeader", "QuorateVoterMissing", "QuorateMemberDown"}
        wait_for("the certificate", lambda: "QuorateCertificateExpiring" in prometheus.raised())
        wait_for("calm", lambda: not prometheus.raised() & (outage | {"QuorateArchiveStalled"}))
        first, second = ensemble.followers()
        first.kill()
        wait_for("one loss", lambda: prometheus.raised() & outage == outage - {"QuorateNoLeader"})
        second.kill()
        wait_for("the outage", lambda: "QuorateNoLeader" in prometheus.raised())
