"""Clients that reach neither pods nor cluster addresses."""

import json
import socket
import ssl
from contextlib import ExitStack

import pytest

from e2e.harness.clients import digest
from e2e.kubernetes.support.certificates import presented
from e2e.kubernetes.support.clients import TLS_PORT, connected_to
from e2e.kubernetes.support.kubectl import CommandError
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.tenant import Tenant, mount
from e2e.kubernetes.support.workload import Workload

SECURE = {"tls": {"clients": {"mode": "Optional"}}, "access": {"requireAuthentication": True}}


def outside_addresses(cluster, count):
    def addresses():
        found = cluster.status().get("externalConnectString", "").split(",")
        return found if len(set(found) - {""}) == count else None

    return eventually(f"{count} outside addresses", addresses)


def test_members_are_exposed_only_with_tls_and_authentication_or_an_explicit_word(cluster):
    for half in SECURE:
        with pytest.raises(CommandError, match="allowInsecure"):
            cluster.apply(
                paused=True, memberServices={}, **dict.fromkeys(SECURE) | {half: SECURE[half]}
            )
    cluster.apply(memberServices={"allowInsecure": True})


def test_a_client_outside_keeps_its_lock_through_a_roll_and_a_scale(cluster, machines, tmp_path):
    cluster.apply_and_wait(memberServices={"type": "NodePort"}, **SECURE)
    first = outside_addresses(cluster, 3)
    tenant = Tenant(cluster.kubectl, "billing", cluster)
    tenant.apply_and_wait()
    secret = tenant.secret()
    assert (secret["externalConnectString"], secret["externalSecure"]) == (
        ",".join(first) + "/billing",
        "true",
    )
    login = digest(secret["username"], secret["password"])
    tls = {"use_ssl": True, "ca": str(mount(secret, tmp_path / "secret") / "ca.crt")}

    def answers(address):
        host, port = address.split(":")
        try:
            with machines.outside():
                return presented(host, int(port), host, secret["ca.crt"])
        except OSError:
            return None

    with ExitStack() as clients:
        pod = cluster.addresses()[1]
        with machines.outside():
            with pytest.raises(OSError, match="unreachable"):
                socket.create_connection((pod, TLS_PORT), timeout=5)
            client, witness = (
                clients.enter_context(connected_to(secret["externalConnectString"], **login, **tls))
                for _ in range(2)
            )
        workload = Workload(client)
        clients.callback(workload.stop)

        cluster.apply_and_wait(pod={"labels": {"rolled": "yes"}})
        cluster.apply_and_wait(replicas=5)
        grown = outside_addresses(cluster, 5)
        assert grown[:3] == first
        eventually("every address to answer under its own name", lambda: all(map(answers, grown)))
        cluster.apply(replicas=1)
        cluster.await_members(1)
        assert outside_addresses(cluster, 1) == first[:1]

        workload.await_writes()
        witness.retry(witness.exists, "/")
        workload.check_writes(witness)
        workload.check_session(witness)
    wanted = f"{first[0]}/billing"
    eventually("the Secret to follow", lambda: tenant.secret()["externalConnectString"] == wanted)


def test_the_names_of_load_balancers_reach_the_certificate_and_status(cluster):
    kubectl = cluster.kubectl

    def assign(service, ingress):
        """As a cloud's controller would."""
        status = json.dumps({"status": {"loadBalancer": {"ingress": [ingress]}}})
        kubectl(
            "patch", "service", service, "--subresource=status", "--type=merge", f"--patch={status}"
        )

    def is_named(name):
        trusted = kubectl.get("configmap", "orders-ca")["data"]["ca.crt"]
        try:
            return presented(cluster.addresses()[1], TLS_PORT, name, trusted)
        except ssl.SSLCertVerificationError:
            return None

    tls = SECURE["tls"] | {"extraNames": ["*.zk.example.org"]}
    cluster.apply_and_wait(replicas=1, service={"type": "LoadBalancer"}, **SECURE | {"tls": tls})
    assert "no outside address" in cluster.condition("Exposed")["message"]
    assign("orders", {"hostname": "shared.example.com"})
    assert outside_addresses(cluster, 1) == ["shared.example.com:2281"]
    assert is_named("shared.example.com") and is_named("a.zk.example.org")
    assert not is_named("other.example.com")

    hostname = {"external-dns.alpha.kubernetes.io/hostname": "zk-{index}.example.com"}
    cluster.apply_and_wait(
        memberServices={"host": "zk-{index}.example.com", "annotations": hostname}
    )
    assign("orders-external-1", {"ip": "192.0.2.7"})
    eventually(
        "the member's own name", lambda: outside_addresses(cluster, 1) == ["zk-1.example.com:2281"]
    )
    eventually(
        "every name",
        lambda: all(map(is_named, ["zk-1.example.com", "192.0.2.7", "shared.example.com"])),
    )
    service = kubectl.get("service", "orders-external-1")
    assert "zk-1.example.com" in service["metadata"]["annotations"].values()
    assert [port["port"] for port in service["spec"]["ports"]] == [TLS_PORT]
    with connected_to(f"{cluster.service_address()}:2181", **cluster.superuser()) as client:
        assert b"example.com" not in client.get("/zookeeper/config")[0]
        assert b";" not in client.get("/zookeeper/config")[0]

    cluster.apply_and_wait(memberServices=None, service=None)
    assert "externalConnectString" not in cluster.status()
    assert len(kubectl.all("services")) == 2
