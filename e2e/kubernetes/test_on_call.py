"""The plugin's commands under each of the two Roles, and what those cannot reach.

test_restore.py has them search the archive and restore.
"""

import json
import re

import pytest

from e2e.access.bundle import Bundle
from e2e.kubernetes.support.backups import store
from e2e.kubernetes.support.clients import connected, mode
from e2e.kubernetes.support.kubectl import CommandError
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.test_plugin import Plugin
from e2e.shell.command import Exit

VALUE = "planted-value"
ZNODE_COMMANDS = {
    **dict.fromkeys(["ls", "get", "stat", "tree", "acl", "watch", "rm"], ("/app",)),
    **dict.fromkeys(["create", "set"], ("/app", "changed")),
}


def bound_to(kubectl, role):
    """The plugin, as a user who has this Role and no other."""
    kubectl("create", "rolebinding", role, f"--role=orders-{role}", f"--user={role}")
    plugin = Plugin(kubectl)
    plugin.flags += ["--as", role]
    return plugin


def test_each_role_runs_its_commands_and_reaches_nothing_more(
    cluster, kubectl, minio, machines, tmp_path
):
    plant_secrets(cluster, minio)
    viewer, repairer = bound_to(kubectl, "viewer"), bound_to(kubectl, "repairer")

    for role, plugin in [("viewer", viewer), ("repairer", repairer)]:
        check_looking(plugin)
        check_bundle(cluster, plugin, tmp_path / f"{role}.tar.gz")
        check_out_of_reach(kubectl, role, plugin)
    for command in [("handover",), ("restart",), ("replace", 1), ("history", "/app", "--values")]:
        refusal = viewer(command[0], "orders", *command[1:], code=Exit.DENIED)
        assert "Role orders-repairer" in refusal
    viewer("backup", "orders", code=Exit.DENIED)
    viewer("restore", "orders", "--subtree=/app", "--zxid=0x1", code=Exit.DENIED)

    assert VALUE in repairer("history", "orders", "/app", "--values")
    assert repairer("handover", "orders") == f"Member {cluster.leader()} leads.\n"
    assert "Took backup" in repairer("backup", "orders")
    check_renewal(cluster, viewer)
    check_bundle_without_a_quorum(cluster, viewer, machines, tmp_path / "down.tar.gz")


def plant_secrets(cluster, minio):
    cluster.kubectl.apply_secret("app", {"password": "planted-password"})
    cluster.metadata = {"annotations": {"example.com/hook": "planted-annotation"}}
    acl = [{"scheme": "digest", "id": "app", "permissions": ["read"]}]
    cluster.apply_and_wait(
        backup={"destination": store(cluster.kubectl, minio)},
        pod={"annotations": {"example.com/agent": "planted-pod-annotation"}},
        service={"annotations": {"example.com/balancer": "planted-service-annotation"}},
        access={
            "users": [{"name": "app", "secretName": "app"}],
            "paths": [{"path": "/closed", "acl": acl}],
        },
    )
    cluster.await_condition("RolesSynced")
    cluster.await_condition("BackedUp")
    audited = [("digest", "planted-name:password")]
    with connected(cluster.service_address(), auth_data=audited) as client:
        client.create("/app", VALUE.encode())

    # As a webhook would add them.
    sidecar = {
        "name": "agent",
        "image": "absent",
        "args": ["planted-argument"],
        "env": [{"name": "KEY", "value": "planted-variable"}],
    }
    template = {"spec": {"restartPolicy": "Never", "containers": [sidecar]}}
    metadata = {"name": "injected", "labels": {"quorate.dev/backup-of": "orders"}}
    spec = {"suspend": True, "template": template}
    event = {
        "metadata": {"name": "proxy"},
        "involvedObject": {
            "kind": "Pod",
            "name": "orders-1-0",
            "namespace": cluster.kubectl.namespace,
        },
        "message": "cannot pull through https://me:planted-login@mirror.example/",
    }
    cluster.kubectl.apply(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec},
        {"apiVersion": "v1", "kind": "Event", **event},
    )


def check_looking(plugin):
    assert all(member["zxid"] for member in plugin.members().values())
    examined = plugin.examined()
    assert len(examined["members"]) == 3 and examined["nodes"] > 0
    assert VALUE not in plugin("top", "orders", "--json")
    assert "restoreFrom" in plugin("clone", "orders", "past", "--print")
    assert "forbidden" in plugin("clone", "orders", "past", code=Exit.DENIED)
    history = plugin("history", "orders", "/app")
    assert "create" in history and VALUE not in history
    assert "nothing to recover" in plugin("recover", "orders", code=Exit.CONFLICT)


def check_bundle(cluster, plugin, file):
    assert json.loads(plugin("support-bundle", "orders", "-o", file, "--json"))["complete"]
    bundle = Bundle(file)
    for id in (1, 2, 3):
        assert bundle.json(f"members/orders-{id}-0/status.json")["serving"]
        assert "znode_count" in bundle.files[f"members/orders-{id}-0/metrics.txt"]
        assert "INFO" in bundle.files[f"logs/orders-{id}-0.log"]
    assert any(name.startswith("logs/orders-archiver-") for name in bundle.files)
    assert bundle.json("resources/coordinationclusters.json")[0]["status"]["ensemble"]
    assert "injected" in bundle.files["resources/jobs.json"]
    assert "mirror.example" in bundle.files["events.json"]
    assert len(bundle.json("doctor.json")["examined"]["members"]) == 3

    secrets = {
        part
        for secret in cluster.kubectl.all("secrets")
        for key, value in cluster.kubectl.secret_data(secret["metadata"]["name"]).items()
        if not key.endswith(".crt")
        for part in re.findall(r"[\w+/=-]{16,}", value)
    }
    assert len(secrets) > 10
    assert bundle.leaks(["planted", VALUE, '"audit":1', *secrets]) == []


def check_out_of_reach(kubectl, role, plugin):
    def is_forbidden(*arguments):
        with pytest.raises(CommandError) as refusal:
            kubectl(*arguments, "--as", role)
        return "forbidden" in str(refusal.value).lower()

    for command, arguments in [*ZNODE_COMMANDS.items(), ("console", ())]:
        plugin(command, "orders", *arguments, code=Exit.DENIED)
    for secret in ("orders-tls", "orders-ca", "orders-superuser", "orders-credentials", "s3"):
        assert is_forbidden("get", "secret", secret)
    pods = f"/api/v1/namespaces/{kubectl.namespace}/pods"
    for port in ("orders-1-0", "orders-1-0:7000", "orders-1-0:2181", "https:orders-1-0:2888"):
        assert is_forbidden("get", "--raw", f"{pods}/{port}/proxy/")

    # All that it may do but read, and all that it may read of the kinds that lead further.
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": kubectl.namespace},
    }
    create = ("create", "--filename=-", "--validate=false", "--output=json", "--as", role)
    rules = json.loads(kubectl(*create, stdin=json.dumps(review)))["status"]["resourceRules"]
    rights = {
        (verb, resource, re.sub(r"archiver-[-\w]+", "archiver", re.sub(r"-\d-", "-N-", name)))
        for rule in rules
        for verb in rule["verbs"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", ["*"])
        if not resource.startswith("selfsubject") and resource != "pods/log"
        if verb not in ("get", "list", "watch") or re.search(r"secrets|/|\*", resource)
    }
    allowed = {
        ("get", "secrets", f"orders-{role}-token"),
        ("get", "pods/proxy", "https:orders-N-0:7443"),
        ("get", "pods/proxy", "https:orders-archiver:7443"),
    }
    if role == "repairer":
        allowed |= {
            ("create", "pods/proxy", "https:orders-N-0:7443"),
            ("patch", "configmaps", "orders-requests"),
            ("create", "coordinationbackups", "*"),
            *((verb, "coordinationrestores", "*") for verb in ("create", "patch", "delete")),
        }
    assert rights == allowed


def check_renewal(cluster, viewer):
    def tokens():
        return cluster.kubectl.secret("orders-viewer-token", "token").split(",")

    (former,), processes = tokens(), cluster.processes()
    cluster.annotate("rotate-certificate", "now")

    def has_ended():
        assert all(member["zxid"] for member in viewer.members().values())
        return former not in tokens()

    eventually("the former token to end", has_ended)
    assert cluster.processes() == processes


def check_bundle_without_a_quorum(cluster, viewer, machines, file):
    pods = cluster.pods()
    with machines.frozen(pods[2], pods[3]):
        eventually("member 1 to stop serving", lambda: mode(pods[1]["status"]["podIP"]) is None)
        said = viewer("support-bundle", "orders", "-o", file, "--timeout=8s", code=Exit.DEGRADED)
    bundle = Bundle(file)
    assert "Missing members/orders-2-0/status.json" in said
    assert not bundle.json("members/orders-1-0/status.json")["serving"]
    assert "not-serving" in bundle.findings()
    assert "INFO" in bundle.files["logs/orders-2-0.log"]


@pytest.mark.full
def test_a_repairer_restarts_replaces_and_recovers(cluster, kubectl, machines):
    cluster.apply_and_wait()
    viewer, repairer = bound_to(kubectl, "viewer"), bound_to(kubectl, "repairer")

    repairer("restart", "orders")
    assert set(cluster.starts().values()) == {2}
    before = cluster.processes()
    repairer("restart", "orders", "--new-pods")
    assert not cluster.processes() & before
    assert "are 2, 3, 4" in repairer("replace", "orders", 1)
    assert all(member["zxid"] for member in viewer.members().values())
    assert "data" not in kubectl.get("configmap", "orders-requests")

    for id in (2, 3):
        machines.wipe(cluster.claims()[id])
    cluster.delete_pods(2, 3)
    eventually("both to answer", lambda: cluster.status().get("recovery", {}).get("lost") == [])
    code = viewer("recover", "orders").split()[-1]
    viewer("recover", "orders", "--approve", code, code=Exit.DENIED)
    assert "serves again" in repairer("recover", "orders", "--approve", code)
