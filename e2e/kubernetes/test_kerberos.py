"""A keytab from a Secret, and a tenant that is bound to a principal."""

import base64

import pytest

from e2e.kerberos.realm import NAME, Realm
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.tenant import Tenant


@pytest.mark.full
def test_a_rotated_keytab_restarts_nobody_and_a_tenant_claims_a_principal(cluster, tmp_path):
    kubectl = cluster.kubectl
    cluster.apply_and_wait()
    # Members never contact the KDC, so it can run beside the test.
    with Realm(tmp_path).running() as realm:
        service = f"zookeeper/{cluster.service_address()}"
        realm.add("hbase/a")

        def publish(keytab):
            data = {"keytab": base64.b64encode(keytab.read_bytes()).decode()}
            head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keytab"}}
            kubectl.apply(head | {"data": data})

        def create(*paths):
            address = f"{cluster.service_address()}:2181"
            return realm.kazoo(realm.kinit("hbase/a"), address, "zookeeper", *paths)

        def all_have_reloaded():
            pods = [pod["metadata"]["name"] for pod in cluster.pods().values()]
            return all("reloaded the keytab" in kubectl("logs", pod) for pod in pods)

        publish(realm.add(service))
        kerberos = {
            "secretName": "keytab",
            "realm": NAME,
            "authToLocal": [r"RULE:[2:$1@$0](.*@EXAMPLE\.COM)s/^h(\w+)@.*/$1/"],
            "removeHostFromPrincipal": True,
            "required": True,
        }
        cluster.apply_and_wait(access={"kerberos": kerberos})
        assert create("/before") == [f"sasl:base@{NAME}"]
        before = cluster.processes()

        publish(realm.new_key(service))
        eventually("the new keytab", all_have_reloaded)
        assert create("/after") == [f"sasl:base@{NAME}"]

        tenant, principal = Tenant(kubectl, "hbase", cluster), f"hbase/*@{NAME}"
        tenant.apply(principals=[principal])
        tenant.await_reason("PrincipalNotAllowed")
        claimable = [{"principal": principal, "namespace": kubectl.namespace}]
        cluster.apply_and_wait(tenants={"claimablePrincipals": claimable})
        tenant.await_ready()
        assert create("/hbase/a", "/outside") == [f"sasl:{kubectl.namespace}.hbase", "NoAuth"]

    assert cluster.processes() == before
