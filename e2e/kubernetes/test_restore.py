"""A deletion is found and undone with a kubeconfig alone, and a cluster is cloned."""

import json
import re

import pytest
import yaml

from e2e.archive.archiving import a_moment_between_writes
from e2e.archive.minio import BUCKET
from e2e.examples.health import argo_cd_health, flux_health
from e2e.harness import tools
from e2e.kubernetes.support import restoring
from e2e.kubernetes.support.backups import store
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.kubectl import CommandError
from e2e.kubernetes.support.polling import PATIENCE_S, eventually
from e2e.kubernetes.test_on_call import bound_to
from e2e.kubernetes.test_plugin import Plugin
from e2e.shell.command import Exit

KIND = "coordinationrestore"
VALUE = "a value that only a repairer may see"


def have_an_accident(cluster, minio, **fields):
    """Returns a moment before it."""
    backup = {"destination": store(cluster.kubectl, minio)}
    cluster.apply_and_wait(replicas=1, backup=backup, **fields)
    cluster.await_condition("BackedUp")
    with connected(cluster.service_address()) as client:
        client.create("/config/database", VALUE.encode(), makepath=True)
        moment = a_moment_between_writes().isoformat()
        client.delete("/config", recursive=True)
    return moment


def await_deletion_in_archive(plugin):
    def found():
        with plugin.started("history", "orders", "/config/database", "--archive", "--json") as it:
            output, errors = it.communicate()
        # A Role names a new archiver only after the operator's next check.
        assert it.returncode in (0, Exit.DENIED), errors
        changes = json.loads(output)["changes"] if it.returncode == 0 else []
        return [change["operation"] for change in changes] == ["create", "delete"]

    eventually("the archive to show the deletion", found)


def await_phase(kubectl, name, phase):
    def status():
        found = kubectl.get(KIND, name).get("status", {})
        return found if found.get("phase") == phase else None

    return eventually(f"{name} to be {phase}", status)


def request(name, moment, **fields):
    spec = {"cluster": "orders", "path": "/config", "to": {"time": moment}, **fields}
    kind = {"apiVersion": "quorate.dev/v1alpha1", "kind": "CoordinationRestore"}
    return {**kind, "metadata": {"name": name}, "spec": spec}


def value(cluster):
    with connected(cluster.service_address()) as client:
        return client.exists("/config/database") and client.get("/config/database")[0].decode()


def test_someone_on_call_finds_a_deletion_and_undoes_it_once(cluster, kubectl, minio):
    moment = have_an_accident(cluster, minio)
    viewer, repairer = bound_to(kubectl, "viewer"), bound_to(kubectl, "repairer")
    await_deletion_in_archive(viewer)
    with_values = ("history", "orders", "/config/database", "--archive", "--values")
    assert VALUE not in viewer(*with_values, code=Exit.DENIED)
    assert VALUE in repairer(*with_values)

    restore = ("restore", "orders", "--subtree", "/config", "--time", moment, "--revert-newer")
    viewer(*restore, code=Exit.DENIED)
    assert 'create   "/config/database"' in repairer(*restore, "--name", "undo")
    assert value(cluster) is None
    done = json.loads(repairer("restore", "orders", "--approve", "undo", "--json"))
    assert (done["phase"], done["made"], value(cluster)) == ("Succeeded", 2, VALUE)

    pods = [pod["metadata"]["name"] for pod in kubectl.all("pods")]
    visible = [kubectl("logs", pod) for pod in pods]
    visible.append(kubectl("get", f"{KIND},pods,jobs,events", "--output=yaml"))
    assert not any(VALUE in text for text in visible)

    # As when it is pruned and applied again, or restored by Velero.
    with connected(cluster.service_address()) as client:
        client.set("/config/database", b"newer")
    saved = restoring.save(kubectl, KIND)
    kubectl("delete", KIND, "undo")
    restoring.restore(kubectl, saved)
    assert "may have run already" in await_phase(kubectl, "undo", "AwaitingApproval")["message"]
    assert value(cluster) == "newer"


def test_a_clone_has_the_past_and_none_of_the_originals_clients(cluster, kubectl, minio):
    cluster.metadata = {"labels": {"app.kubernetes.io/instance": "shop"}}
    service = {"annotations": {"external-dns.alpha.kubernetes.io/hostname": "zk.example.com"}}
    moment = have_an_accident(cluster, minio, pod={"labels": {"app": "zk"}}, service=service)
    plugin = Plugin(kubectl)

    def select(**selector):
        spec = {"selector": selector, "ports": [{"port": 2181}]}
        metadata = {"name": "zk"}
        kubectl.apply({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})

    select(**{"app.kubernetes.io/name": "quorate"})
    for name, cause in [("orders", "exists"), ("orders-external-1", "share"), ("past", "zk would")]:
        assert cause in plugin("clone", "orders", name, "--print", code=Exit.CONFLICT)
    select(app="zk")
    assert "may have clients" in plugin("clone", "orders", "zk", code=Exit.CONFLICT)

    clone = ("clone", "orders", "past", "--time", moment)
    printed = bound_to(kubectl, "viewer")(*clone, "--print")
    kubectl("create", "--dry-run=server", "--filename=-", stdin=printed)
    await_deletion_in_archive(plugin)
    assert json.loads(plugin(*clone, "--json"))["ready"]

    past = Cluster(kubectl, "past")
    made = kubectl.get("coordinationcluster", "past")
    assert made["spec"]["restoreFrom"] == yaml.safe_load(printed)["spec"]["restoreFrom"]
    assert (value(past), value(cluster)) == (VALUE, None)
    with connected(past.service_address()) as client:
        assert b"orders" not in client.get("/zookeeper/config")[0]
    behind = {
        each["metadata"]["labels"]["kubernetes.io/service-name"]
        for each in kubectl.all("endpointslices")
        for endpoint in each["endpoints"] or []
        if endpoint["targetRef"]["name"].startswith("past-")
    }
    assert behind == {"past", "past-peers"}
    assert "zk.example.com" not in json.dumps([made, kubectl.get("service", "past")])
    assert [each["metadata"]["name"] for each in kubectl.all("deployments")] == ["orders-archiver"]
    folders = re.findall(r"<Key>shared/(\w+)/", minio.request("GET", f"/{BUCKET}", "list-type=2"))
    assert set(folders) == {cluster.status()["backupFolder"]}

    kubectl("delete", "coordinationcluster", "past")
    eventually("its Services to go", lambda: not kubectl.all("services", past.selector))
    assert "left from an earlier past" in plugin(*clone, code=Exit.CONFLICT)


@pytest.mark.full
@pytest.mark.alone
def test_a_restore_names_its_failures_and_outlives_the_operator(cluster, kubectl, minio, operator):
    moment, plugin = have_an_accident(cluster, minio), Plugin(kubectl)
    await_deletion_in_archive(plugin)
    restore = ("restore", "orders", "--yes", "--subtree")
    assert "no node" in plugin(*restore, "/absent", "--time", moment, code=Exit.NOT_FOUND)
    assert "server's own" in plugin(*restore, "/zookeeper", "--time", moment, code=Exit.USAGE)

    def approve(name):
        approval = await_phase(kubectl, name, "AwaitingApproval")["approval"]
        return lambda: kubectl.apply(request(name, moment, approval=approval))

    kubectl.apply(request("stale", moment))
    with pytest.raises(CommandError, match="only its approval"):
        kubectl.apply(request("stale", moment, revertNewer=True))
    commit = approve("stale")
    with connected(cluster.service_address()) as client:
        client.create("/config")
    commit()
    failed = await_phase(kubectl, "stale", "Failed")
    assert (failed["failure"], failed["made"], value(cluster)) == ("Conflict", 0, None)

    # While the store is frozen its Job runs, and gets nowhere.
    kubectl.apply(request("lost", moment), request("kept", moment))
    commits = [approve("lost"), approve("kept")]
    minio.freeze()
    try:
        for commit in commits:
            commit()
        for name in ("lost", "kept"):
            wanted = "--for=jsonpath={.status.message}=Reading the backup"
            kubectl("wait", KIND, name, wanted, f"--timeout={PATIENCE_S}s")
        with operator.stopped():
            job = kubectl.get(KIND, "lost")["status"]["job"]
            kubectl("delete", "job", job, "--cascade=foreground")
            minio.freeze(False)
            eventually("the other Job to put the node back", lambda: value(cluster) == VALUE)
    finally:
        minio.freeze(False)
    assert await_phase(kubectl, "lost", "Failed")["failure"] == "OutcomeUnknown"
    assert await_phase(kubectl, "kept", "Succeeded")["made"] == 1
    assert job not in [each["metadata"]["name"] for each in kubectl.all("jobs")]

    with flux_health(kubectl) as flux:
        for name, expected in [("kept", ("Healthy", "current")), ("lost", ("Degraded", "failed"))]:
            assert (argo_cd_health(kubectl.get(KIND, name)), flux(f"{KIND}/{name}")) == expected


@pytest.mark.full
def test_a_subtree_is_put_back_into_the_first_release(cluster, kubectl, minio, machines):
    image = machines.load_image(tools.install("first-release"), "first-release")
    moment, plugin = have_an_accident(cluster, minio, image=image), Plugin(kubectl)
    refusal = plugin("history", "orders", "/config", "--archive", code=Exit.UNREACHABLE)
    assert "first release's archiver" in refusal

    restore = ("restore", "orders", "--subtree", "/config", "--time", moment, "--yes")

    def is_restored():
        with plugin.started(*restore) as process:
            _, errors = process.communicate()
        # The archiver may have yet to reach the moment.
        assert process.returncode in (0, Exit.NOT_FOUND), errors
        return process.returncode == 0

    eventually("the restore to succeed", is_restored)
    assert value(cluster) == VALUE
