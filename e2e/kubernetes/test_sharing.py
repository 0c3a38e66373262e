"""The defaults of a cluster that teams share."""

from urllib.request import Request, urlopen

import pytest
from kazoo.exceptions import KazooException

from e2e.kubernetes.support.clients import connected, word
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.tenant import KIND, Tenant


def anonymous_writes(cluster):
    try:
        with connected(cluster.service_address()) as client:
            client.create("/escape-", sequence=True)
    except KazooException:
        return False
    return True


def test_a_tenant_gets_the_owners_limits_and_cannot_escape_them(cluster):
    cluster.apply_and_wait(replicas=1)
    assert anonymous_writes(cluster)
    modest, greedy = (Tenant(cluster.kubectl, name, cluster) for name in ("modest", "greedy"))

    modest.apply_and_wait()
    greedy.apply_and_wait(limits={"nodes": {"max": 10**9, "action": "Warn"}})

    assert not anonymous_writes(cluster)
    policy = cluster.status()["tenantPolicy"]
    assert modest.status()["limits"] == policy["defaultLimits"]
    assert greedy.status()["limits"]["nodes"] == policy["maxLimits"]["nodes"] < 10**9

    cluster.apply_and_wait(tenants={"maxLimits": {"nodes": 2}, "allowAnonymous": True})
    eventually("the new maximum", lambda: greedy.status()["limits"]["nodes"] == 2)
    assert "allows less nodes" in greedy.await_reason("Ready")
    with greedy.connected() as client:
        client.create("/1/2", makepath=True)
        with pytest.raises(KazooException):
            client.create("/3")
    assert anonymous_writes(cluster)


def test_only_the_owner_learns_of_a_tenant(cluster, operator):
    kubectl = cluster.kubectl
    kubectl.apply_secret("metrics", {"token": "for-prometheus\n"})
    cluster.apply_and_wait(replicas=1, monitoring={"tokenSecretName": "metrics"})
    hidden, rival = Tenant(kubectl, "merger", cluster), Tenant(kubectl, "rival", cluster)
    hidden.apply_and_wait(root="/teams/merger")
    rival.apply(root="/teams")

    def metrics(**headers):
        url = f"http://{cluster.addresses()[1]}:7000/metrics"
        with urlopen(Request(url, headers=headers), timeout=30) as response:
            return response.read().decode()

    rival.await_reason("Conflict")
    eventually("the cause in the owner's log", lambda: "/teams/merger" in operator.log())
    told = kubectl("get", KIND, "rival", "--output=yaml") + kubectl("events", f"--for={KIND}/rival")
    assert "merger" not in told + metrics() + word(cluster.addresses()[1], "mntr")
    assert "merger" in metrics(Authorization="Bearer for-prometheus")


def test_the_network_policy_rules_the_console_as_it_does_the_client_ports(cluster):
    apps, prometheus = (
        {"podSelector": {"matchLabels": {"app": it}}} for it in ("shop", "prometheus")
    )
    cluster.apply(
        replicas=1, networkPolicy={"enabled": True, "clients": [apps], "monitoring": [prometheus]}
    )

    [policy] = eventually("a policy", lambda: cluster.kubectl.all("networkpolicies"))

    rules = [
        it for it in policy["spec"]["ingress"] if 7000 in (port["port"] for port in it["ports"])
    ]
    *admitted, operator = (peer for rule in rules for peer in rule["from"])
    assert admitted == [apps, prometheus] and "quorate-operator" in str(operator)
