"""Certificates between members, and for clients."""

import socket

import pytest
from kazoo.exceptions import NoAuthError

from e2e.kubernetes.support.certificates import ADMIN_PORT, Identity, fingerprints, presented
from e2e.kubernetes.support.clients import CLIENT_PORT, TLS_PORT, connected
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.workload import working


def peers_domain(cluster):
    return f"{cluster.name}-peers.{cluster.kubectl.namespace}.svc"


def certificates_in_use(cluster, secret, directory):
    """What the members really present to a holder of this Secret."""
    data = cluster.kubectl.secret_data(secret)
    own = directory / "own.pem"
    own.write_text(data["tls.crt"] + data["tls.key"])
    return {
        presented(address, ADMIN_PORT, f"any.{peers_domain(cluster)}", data["ca.crt"], own)
        for address in cluster.addresses().values()
    }


def authorities(cluster):
    return set(fingerprints(cluster.kubectl.secret("orders-tls", "ca.crt")))


def check_that_members_still_find_each_other(cluster):
    """Open connections outlive their certificates; only new ones show that the new ones work."""
    cluster.delete_pods(cluster.leader())
    cluster.await_ready_pods(3)


def test_the_certificate_and_the_authority_rotate_without_a_restart(cluster, tmp_path):
    def in_use():
        return certificates_in_use(cluster, "orders-tls", tmp_path)

    cluster.apply_and_wait()
    before, first, first_authority = cluster.processes(), in_use(), authorities(cluster)

    with working(cluster) as workload:
        cluster.annotate("rotate-certificate", 1)
        eventually("a new certificate everywhere", lambda: not in_use() & first)
        assert authorities(cluster) == first_authority
        second = in_use()

        cluster.annotate("rotate-ca", 1)
        eventually("the old authority to go", lambda: not authorities(cluster) & first_authority)
        cluster.await_condition("CertificatesSynced")
        assert not in_use() & second
        assert cluster.processes() == before
        assert len(workload.epochs()) == 1
        assert workload.states == []

        check_that_members_still_find_each_other(cluster)


def test_a_mistake_about_the_clients_authority_holds_up_no_renewal(cluster):
    def certificate():
        return cluster.kubectl.secret("orders-tls", "tls.crt")

    cluster.apply_and_wait(replicas=1)
    for secret, cause in {"missing": "missing", "orders-ca": "members trust too"}.items():
        cluster.apply(tls={"clients": {"caSecretName": secret}})
        assert cause in cluster.await_reason("BadInput")
        before = certificate()
        cluster.annotate("rotate-certificate", secret)
        eventually("a new certificate", lambda before=before: certificate() != before)


@pytest.mark.full
def test_short_lived_certificates_are_renewed_unasked(cluster, tmp_path):
    cluster.apply_and_wait(tls={"certificateLifetimeSeconds": 120, "caLifetimeSeconds": 300})
    before, first_authority = cluster.processes(), authorities(cluster)
    seen = set()

    def has_a_new_authority():
        seen.update(certificates_in_use(cluster, "orders-tls", tmp_path))
        return not authorities(cluster) & first_authority

    with working(cluster):
        eventually("the authority to be renewed", has_a_new_authority)
        assert len(seen) > 2
        assert cluster.processes() == before
        check_that_members_still_find_each_other(cluster)


@pytest.mark.full
def test_members_follow_a_secret_that_cert_manager_would_write(cluster, tmp_path):
    authority = Identity.issue("the user's authority")

    def issue():
        identity = Identity.issue("members", authority, [f"*.{peers_domain(cluster)}"])
        cluster.kubectl.apply_secret("issued", identity.as_secret(authority))
        return set(fingerprints(identity.pem))

    first = issue()
    cluster.apply_and_wait(tls={"secretName": "issued"})
    before = cluster.processes()
    assert certificates_in_use(cluster, "issued", tmp_path) == first

    with working(cluster):
        second = issue()
        eventually(
            "the renewal", lambda: certificates_in_use(cluster, "issued", tmp_path) == second
        )
        assert cluster.processes() == before
        check_that_members_still_find_each_other(cluster)


def test_client_tls_is_optional_and_then_required(cluster, tmp_path):
    kubectl = cluster.kubectl
    authority = Identity.issue("the clients' authority")
    billing = Identity.issue("billing", authority)
    kubectl.apply_secret("clients-ca", {"ca.crt": authority.pem})
    acl = [{"scheme": "x509", "id": "CN=billing", "permissions": ["read"]}]
    cluster.apply_and_wait(
        tls={"clients": {"mode": "Optional", "caSecretName": "clients-ca"}},
        access={"paths": [{"path": "/billing", "acl": acl}]},
    )
    cluster.await_condition("AccessSynced")

    service = cluster.service_address()
    trusted = kubectl.get("configmap", "orders-ca")["data"]["ca.crt"]
    files = {"ca": trusted, "certfile": billing.pem, "keyfile": billing.key_pem}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    secure = {"use_ssl": True, **{name: str(tmp_path / name) for name in files}}

    with working(cluster, **secure) as workload:
        workload.client.get("/billing")
        with connected(service) as plain, pytest.raises(NoAuthError):
            plain.get("/billing")
        own = tmp_path / "own.pem"
        own.write_text(billing.pem + billing.key_pem)
        presented(service, TLS_PORT, f"orders.{kubectl.namespace}.svc", trusted, own)

        cluster.apply_and_wait(tls={"clients": {"mode": "Required", "caSecretName": "clients-ca"}})

    for address in cluster.addresses().values():
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((address, CLIENT_PORT), timeout=30)
