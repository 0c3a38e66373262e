"""Teams that share an ensemble, each with nothing but its Secret."""

import json
import re
import socket
import ssl
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from kazoo.exceptions import KazooException, NoAuthError
from kazoo.security import CREATOR_ALL_ACL

from e2e.clients.programs import Java
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import apache_classpath
from e2e.kubernetes.support.certificates import ADMIN_PORT, Identity
from e2e.kubernetes.support.clients import connected, word
from e2e.kubernetes.support.kubectl import CommandError, Kubectl
from e2e.kubernetes.support.polling import eventually, throughout
from e2e.kubernetes.support.tenant import KIND, Tenant, connected_by, mount


@pytest.fixture
def team(kubectl):
    """Makes further namespaces."""
    made = []

    def make(name):
        made.append(Kubectl(f"{kubectl.namespace}-{name}"))
        made[-1].create_namespace()
        return made[-1]

    yield make
    for each in made:
        print(each("get", KIND, "--output=yaml"))
        each("delete", "namespace", each.namespace, "--ignore-not-found", "--wait=false")


def works(secret, **options):
    try:
        with connected_by(secret, **options) as client:
            client.get_children("/")
    except KazooException:
        return False
    return True


def call_admin_api(cluster, directory, method, body=None):
    """As `quorate tenant` does."""
    keys = cluster.kubectl.secret_data("orders-tls")
    (directory / "admin.pem").write_text(keys["tls.crt"] + keys["tls.key"])
    context = ssl.create_default_context(cadata=keys["ca.crt"])
    context.load_cert_chain(directory / "admin.pem")
    address = cluster.addresses()[cluster.leader()]
    with closing(HTTPConnection(address)) as connection:
        stream = socket.create_connection((address, ADMIN_PORT), timeout=30)
        connection.sock = context.wrap_socket(stream, server_hostname=cluster.name)
        headers = {"Content-Type": "application/json"}
        connection.request(method, "/v1/tenants", body and json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read()
    assert response.status < 300, text
    return text and json.loads(text)


def test_two_teams_run_curator_and_kazoo_and_reach_nothing_of_each_other(cluster, team, tmp_path):
    billing = Tenant(team("billing"), "billing", cluster)
    search = Tenant(team("search"), "search", cluster)
    billing.apply(limits={"nodes": {"max": 5}})
    search.apply(readOnlyCredentials=True)
    cluster.apply_and_wait(
        tenants={
            "namespaces": [billing.kubectl.namespace, search.kubectl.namespace],
            "allowAnonymous": True,
        }
    )
    java = Java.compile(apache_classpath(), tmp_path, "MountedSecret")

    for tenant, other in [(billing, search), (search, billing)]:
        tenant.await_ready()
        secret = tenant.secret()
        hosts = tmp_path / "hosts"
        hosts.write_text(f"{cluster.service_address()} {secret['connectString'].split(':')[0]}\n")
        directory = str(mount(secret, tmp_path / tenant.name))
        curator = java.command(f"-Djdk.net.hosts.file={hosts}", "MountedSecret", directory)
        with InteractiveProgram(curator) as program, connected_by(secret) as kazoo:
            program.read_until("^acquired$")
            kazoo.sync("/")
            assert kazoo.get("/by-curator")[0].decode() == secret["username"]
            assert not kazoo.Lock("/locks/run", extra_lock_patterns=["-lock-"]).acquire(False)
            program.send_line("release")
            assert program.exit_status() == 0
            assert kazoo.Lock("/locks/run", extra_lock_patterns=["-lock-"]).acquire(timeout=60)

        other.await_ready()
        assert not works({**other.secret(), "connectString": secret["connectString"]})
        with connected(cluster.service_address()) as anonymous, pytest.raises(NoAuthError):
            anonymous.get(f"{secret['root']}/by-curator")

    with connected_by(search.secret("-reader")) as reader:
        reader.get("/by-curator")
        with pytest.raises(NoAuthError):
            reader.set("/by-curator", b"changed")

    with billing.connected() as client:
        client.delete("/locks", recursive=True)
        for number in range(4):
            client.create(f"/{number}")
        with pytest.raises(KazooException):
            client.create("/one-too-many")
        assert "nodes" in billing.await_reason("LimitReached")
        wanted = {"nodes": 5, "connections": 1}
        eventually("its usage", lambda: wanted.items() <= billing.status()["usage"].items())


def test_credentials_rotate_with_an_overlap_and_open_the_same_nodes(cluster, operator):
    tenant = Tenant(cluster.kubectl, "billing", cluster)
    cluster.apply_and_wait(replicas=1)
    tenant.apply_and_wait()
    old = tenant.secret()
    with connected_by(old) as client:
        client.create("/own", b"mine", acl=CREATOR_ALL_ACL)

    tenant.rotate("1")
    new = eventually("a new password", lambda: (it := tenant.secret()) != old and it)
    assert works(new) and works(old)
    eventually("the overlap in status", lambda: "formerCredentialsExpire" in tenant.status())

    tenant.apply_and_wait(rotationOverlapSeconds=1)
    eventually("the old password to stop", lambda: not works(old))
    with connected_by(new) as client:
        assert client.get("/own")[0] == b"mine"

    cluster.kubectl("patch", "secret", "billing-quorate", '--patch={"immutable": true}')
    tenant.apply(rotationOverlapSeconds=0)
    tenant.rotate("2")
    assert "immutable" in tenant.await_reason("KubernetesError")
    assert works(new)

    cluster.kubectl("delete", "secret", "billing-quorate")
    tenant.apply_and_wait(rotationOverlapSeconds=3600)
    assert works(tenant.secret()) and not works(new)
    said = operator.log() + cluster.kubectl("get", f"{KIND},events", "--output=yaml")
    said += cluster.kubectl("logs", "orders-1-0")
    assert old["password"] not in said and new["password"] not in said


def test_tenants_that_cannot_be_declared_are_reported_and_block_no_others(cluster, team):
    kubectl = cluster.kubectl
    first, foreign = Tenant(kubectl, "first", cluster), Tenant(team("far"), "foreign", cluster)
    cluster.apply_and_wait(replicas=1)
    with connected(cluster.service_address()) as client:
        client.create("/legacy/data", makepath=True)
    first.apply_and_wait()
    kubectl.apply_secret("squatted-quorate", {"mine": "yes"})
    refused = {
        "inside": ({"root": "/first/inside"}, "Conflict", "not free"),
        "legacy": ({}, "Conflict", "adoptableRoots"),
        "bad-network": ({"allowedNetworks": ["10.0.0.0/40"]}, "InvalidSpec", "10.0.0.0/40"),
        "no-tls": ({"tls": True}, "BadInput", "tls.clients.mode"),
        "squatted": ({}, "NameTaken", "squatted-quorate"),
    }
    for name, (spec, *_) in refused.items():
        Tenant(kubectl, name, cluster).apply(**spec)
    foreign.apply()

    for name, (_, reason, cause) in refused.items():
        assert cause in Tenant(kubectl, name, cluster).await_reason(reason)
    assert foreign.kubectl.namespace in foreign.await_reason("NamespaceNotAllowed")
    assert foreign.kubectl.all("secrets") == []
    assert len(kubectl.all("secrets", "quorate.dev/tenant")) == 1
    with pytest.raises(CommandError, match="a root cannot change"):
        first.apply(root="/second")

    fenced = Tenant(kubectl, "fenced", cluster)
    fenced.apply_and_wait(allowedNetworks=["192.0.2.0/24"])
    assert not works(fenced.secret())

    cluster.apply(tenants={"namespaces": ["*"], "adoptableRoots": ["/legacy"]})
    legacy = Tenant(kubectl, "legacy", cluster)
    legacy.await_ready()
    with legacy.connected() as client:
        assert client.get_children("/") == ["data"]
    foreign.await_ready()
    assert works(foreign.secret())

    cluster.apply(tenants=None)
    foreign.await_reason("NamespaceNotAllowed")
    eventually("its access to end", lambda: not works(foreign.secret()))


def test_deletion_revokes_access_and_keeps_data_unless_told_otherwise(cluster, tmp_path):
    kept = Tenant(cluster.kubectl, "kept", cluster)
    dropped = Tenant(cluster.kubectl, "dropped", cluster, {"whenDeleted": "Delete"})
    cluster.apply_and_wait(replicas=1)
    by_hand = {"name": f"{cluster.kubectl.namespace}.by-hand", "root": "/by-hand"}
    call_admin_api(cluster, tmp_path, "PUT", by_hand)
    namesake = Tenant(cluster.kubectl, "by-hand", cluster)
    namesake.apply()
    namesake.await_reason("NameTaken")
    namesake.delete()

    for tenant in (kept, dropped):
        tenant.apply_and_wait()
        secret = tenant.secret()
        with connected_by(secret) as client:
            client.create("/data", b"precious")
        tenant.delete()
        eventually("access to end", lambda secret=secret: not works(secret))

    with connected(cluster.service_address(), **cluster.superuser()) as client:
        eventually("the data to go", lambda: not client.exists("/dropped"))
        assert client.get("/kept/data")[0] == b"precious"
    register = call_admin_api(cluster, tmp_path, "GET")["tenants"]
    assert [each["root"] for each in register if not each["removed"]] == ["/by-hand"]

    kept.apply_and_wait()
    with kept.connected() as client:
        assert client.get("/data")[0] == b"precious"


def test_a_namespace_is_deleted_while_members_are_down_and_its_tenant_once_they_return(
    cluster, team
):
    tenant = Tenant(team("billing"), "billing", cluster)
    cluster.apply_and_wait(replicas=1, tenants={"namespaces": ["*"]})
    tenant.apply_and_wait(whenDeleted="Delete")
    secret = tenant.secret()
    assert works(secret)

    cluster.apply(paused=True)
    tenant.await_reason("ClusterPaused")
    cluster.kubectl("scale", "statefulset", "orders-1", "--replicas=0")
    eventually("the member to end", lambda: not cluster.pods())
    tenant.kubectl("delete", "namespace", tenant.kubectl.namespace)

    cluster.kubectl("scale", "statefulset", "orders-1", "--replicas=1")
    cluster.apply_and_wait(paused=False)
    eventually("access to end", lambda: not works(secret))
    with connected(cluster.service_address(), **cluster.superuser()) as client:
        eventually("the data to go", lambda: not client.exists("/billing"))


def test_a_certificate_stands_for_the_tenant_until_it_is_rotated_out(cluster, tmp_path):
    authority = Identity.issue("the clients' authority")
    cluster.kubectl.apply_secret("clients-ca", authority.as_secret(authority))
    cluster.apply_and_wait(
        replicas=1, tls={"clients": {"mode": "Required", "caSecretName": "clients-ca"}}
    )
    tenant = Tenant(cluster.kubectl, "billing", cluster)

    def certificate_works(secret):
        directory = mount(secret, Path(tempfile.mkdtemp(dir=tmp_path)) / "secret")
        files = {"ca": "ca.crt", "certfile": "tls.crt", "keyfile": "tls.key"}
        return works(secret, use_ssl=True, **{it: str(directory / files[it]) for it in files})

    tenant.apply_and_wait(clientCertificate="Issued", rotationOverlapSeconds=0)
    old = tenant.secret()
    assert certificate_works(old)
    tenant.rotate("1")
    new = eventually("a new certificate", lambda: (it := tenant.secret()) != old and it)
    assert certificate_works(new) and not certificate_works(old)

    own = Identity.issue(new["username"], authority)
    external = {**new, "tls.crt": own.pem, "tls.key": own.key_pem}
    assert not certificate_works(external)
    tenant.apply_and_wait(clientCertificate="External")
    assert certificate_works(external) and "tls.key" not in tenant.secret()


@pytest.mark.full
def test_tenants_at_rest_cost_no_writes(cluster):
    cluster.apply_and_wait(replicas=1)
    tenant = Tenant(cluster.kubectl, "billing", cluster)
    tenant.apply_and_wait(readOnlyCredentials=True)

    def versions():
        objects = cluster.kubectl.all(f"{KIND},secrets")
        zxid = re.findall("Zxid: .*", word(cluster.service_address(), "srvr"))[0]
        return zxid, [each["metadata"]["resourceVersion"] for each in objects]

    settled = versions()
    throughout(50, "nothing is written", lambda: versions() == settled)
