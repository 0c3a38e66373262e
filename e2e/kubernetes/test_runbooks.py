"""Each runbook, followed against the fault that it is for."""

import json
import os
import re
from contextlib import suppress
from datetime import datetime, timedelta
from urllib.request import urlopen

import pytest
from kazoo.exceptions import KazooException, QuotaExceededError
from kazoo.handlers.threading import KazooTimeoutError

from e2e.archive.archiving import a_moment_between_writes
from e2e.harness import tools
from e2e.kubernetes.support.backups import store
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.kubectl import run
from e2e.kubernetes.support.machines import CONTROL
from e2e.kubernetes.support.operator import IMAGE
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.runbooks import APPROVAL, GENERATED_NAME, TIME, Runbook
from e2e.kubernetes.support.workload import working
from e2e.kubernetes.test_neighbours import storage_class
from e2e.shell.command import Exit
from e2e.top.load import running


@pytest.fixture
def start(cluster, tmp_path):
    """Starts the cluster, and opens a page."""

    def start(page, memory="512Mi", **fields):
        resources = cluster.spec["resources"] | {"limits": {"memory": memory}}
        cluster.apply_and_wait(resources=resources, **fields)
        cluster.await_condition("RolesSynced")
        if "backup" in fields:
            cluster.await_condition("BackedUp")
        return Runbook(page, cluster.kubectl, tmp_path)

    return start


def write_everywhere(cluster):
    with connected(cluster.service_address()) as client:
        client.create("/config/database", b"primary", makepath=True)
    assert_every_member_has_it(cluster)


def assert_every_member_has_it(cluster):
    for address in cluster.addresses().values():
        with connected(address) as client:
            client.sync("/")
            assert client.get("/config/database")[0] == b"primary"


def lose_volumes(cluster, machines, *ids):
    for id in ids:
        volume = machines.volume(cluster.claims()[id])
        volume.rename(volume.with_suffix(".lost"))
    cluster.kubectl("delete", "pods", *(f"orders-{id}-0" for id in ids))


def test_a_stuck_roll(cluster, start):
    runbook = start("runbooks/stuck-roll.md", image=IMAGE)
    before = cluster.processes()
    with working(cluster):
        cluster.apply(image="localhost/quorate:typo")
        cluster.await_reason("RolloutStalled")
        runbook.run("get", until="RolloutStalled")
        runbook.run("status", Exit.DEGRADED, until=r"3 of 3 members[\s\S]*Next:.*ErrImageNeverPull")
        runbook.run("patch", deployer=True)
        runbook.run("wait")
    assert cluster.processes() == before
    runbook.finish()


@pytest.mark.full
def test_a_lost_quorum(cluster, machines, start):
    runbook = start("runbooks/lost-quorum.md")
    write_everywhere(cluster)
    lose_volumes(cluster, machines, 1, 2)

    runbook.run("status", Exit.DEGRADED, until=r"(?s)Member 3: .*Recovery: +offered")
    runbook.run("events", until="FailedMount")
    runbook.run("support-bundle", Exit.DEGRADED)
    offer = runbook.run("recover")
    runbook.run("--approve", copied=re.findall(APPROVAL, offer)[-1])
    runbook.run("wait")

    assert_every_member_has_it(cluster)
    assert len(cluster.addresses()) == 3
    runbook.finish()


@pytest.mark.full
def test_a_member_that_is_down(cluster, machines, start):
    runbook = start("runbooks/member-down.md")
    write_everywhere(cluster)
    lose_volumes(cluster, machines, 2)

    runbook.run("status", Exit.DEGRADED, until=r"(?s)No further voter.*Member 2: .*Creating")
    runbook.run("events", until="FailedMount")
    runbook.run("replace")

    cluster.await_members(3)
    assert set(cluster.pods()) == {1, 3, 4}
    assert_every_member_has_it(cluster)
    runbook.finish()


@pytest.mark.full
def test_a_full_volume(cluster, kubectl, machines, start):
    storage = storage_class(cluster, machines, "n1", 0, allowVolumeExpansion=True)
    path = f"/var/lib/volumes/{machines.new_volume('n1', storage['className'], '64Mi')}"
    run(CONTROL, "on", "n1", "mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", path)
    runbook = start("runbooks/full-volume.md", replicas=1, storage=storage | {"size": "64Mi"})

    def headroom():
        with urlopen(f"http://{cluster.addresses()[1]}:7000/metrics", timeout=60) as answer:
            found = re.search(r"^quorate_disk_headroom_bytes (\S+)", answer.read().decode(), re.M)
        return float(found[1]) / 2**26

    acknowledged = []
    with connected(cluster.service_address()) as client:

        def grow():
            value = os.urandom(1_000_000)
            created = client.create_async("/reports/r-", value, sequence=True, makepath=True)
            with suppress(KazooException, KazooTimeoutError):
                acknowledged.append(created.get(timeout=10))

        while headroom() > 0.08:
            grow()
        runbook.run("doctor", Exit.DEGRADED)
        # A snapshot may free the log's space, and the member then comes back until the next write.
        with running(grow):
            runbook.run("status", Exit.DEGRADED, until="(?s)is not serving.*No space left")

    runbook.run("patch", deployer=True)

    # The local cluster has no storage driver, so this does a driver's part.
    def requested():
        return cluster.claims()[1]["spec"]["resources"]["requests"]["storage"]

    eventually("the claim to ask for more", lambda: requested() == "1Gi")
    run(CONTROL, "on", "n1", "mount", "-o", "remount,size=1g", path)
    grown = json.dumps({"status": {"capacity": {"storage": "1Gi"}}})
    kubectl("patch", "pvc", "orders-1", "--subresource=status", f"--patch={grown}")

    runbook.run("wait")
    with connected(cluster.service_address()) as client:
        assert all(map(client.exists, acknowledged))
        client.create("/more", bytes(1_000_000))
    runbook.finish()


@pytest.mark.full
def test_a_tree_near_its_memory_limit(cluster, start):
    runbook = start("runbooks/memory-limit.md", memory="160Mi")
    with connected(cluster.service_address()) as client:
        client.create("/reports")

        def is_accepted():
            with suppress(QuotaExceededError):
                return client.create("/reports/r-", bytes(500_000), sequence=True)

        while is_accepted():
            pass
        runbook.run("status", until="Not MemoryAvailable")
        with running(is_accepted):
            assert re.search(r"^/reports ", runbook.run("top"), re.MULTILINE)
        runbook.run("doctor", Exit.DEGRADED)

        runbook.run("patch", deployer=True)
        runbook.run("wait")
        cluster.await_condition("MemoryAvailable")
    with connected(cluster.service_address()) as client:
        assert is_accepted()
        runbook.run(" rm ", deployer=True)
        client.sync("/")
        assert not client.exists("/reports")
    runbook.finish()


@pytest.mark.full
def test_a_deleted_subtree(cluster, kubectl, minio, start):
    backup = {"destination": store(kubectl, minio)}
    runbook = start("runbooks/deleted-subtree.md", replicas=1, backup=backup)
    with connected(cluster.service_address()) as client:
        client.create("/config/database", b"primary", makepath=True)
        a_moment_between_writes()
        client.delete("/config", recursive=True)

    history = runbook.run("history")
    runbook.run("--archive", until=r"delete +/config ")
    deleted = datetime.fromisoformat(re.findall(rf"({TIME}) +\S+ +delete", history)[0])
    moment = (deleted - timedelta(milliseconds=1)).isoformat(timespec="milliseconds")
    plan = runbook.run("--subtree", copied=moment.replace("+00:00", "Z"))
    runbook.run("--approve", copied=re.findall(GENERATED_NAME, plan)[0])

    assert_every_member_has_it(cluster)
    runbook.finish()


@pytest.mark.full
def test_a_failing_backup(cluster, kubectl, minio, start, tmp_path):
    backup = {"destination": store(kubectl, minio)}
    runbook = start("runbooks/failing-backup.md", replicas=1, backup=backup)
    minio.stop()
    minio.environment["AWS_SECRET_ACCESS_KEY"] = "the-key-after-a-rotation"
    minio.start()
    keys = [f"{key}={value}\n" for key, value in minio.environment.items() if "ACCESS_KEY" in key]
    (tmp_path / "s3.env").write_text("".join(keys))
    write_everywhere(cluster)

    runbook.run("status", until="Not BackedUp:.*(403|Signature|credentials)")
    runbook.run("logs")
    runbook.run("create secret", deployer=True)
    runbook.run("delete pod", deployer=True)
    runbook.run("wait")
    runbook.run("backup")
    runbook.run("--drill")
    runbook.finish()


@pytest.mark.full
def test_the_first_command_of_every_alert_runs(kubectl, minio, start):
    runbook = start("alerts.md", backup={"destination": store(kubectl, minio)})
    page = (tools.REPOSITORY / "docs/alerts.md").read_text()
    commands = dict.fromkeys(re.findall(r"```sh\n(.*)\n```", page))
    assert commands
    for command in commands:
        # The Role is for one namespace.
        status, printed = runbook.shell(command, deployer="--all-namespaces" in command)
        # On a busy machine the doctor may have a serious finding.
        assert status == 0 or ("doctor" in command and status == Exit.DEGRADED), printed
        assert printed, command
    runbook.finish()
