"""Backups to a real S3 server beside the nodes, and restores from them."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from e2e.archive.trees import churn, dump
from e2e.harness.servers import QUICK_JVM, Server
from e2e.kubernetes.support.backups import RECORD, request, store
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.workload import working


def has_succeeded(kubectl, action):
    records = [each for each in kubectl.all(RECORD) if each["spec"]["action"] == action]
    return any(each.get("status", {}).get("phase") == "Succeeded" for each in records)


def test_a_deleted_namespace_comes_back_at_a_chosen_moment(
    cluster, kubectl, minio, other_namespace
):
    every = {
        "schedule": "*/20 * * * * *",
        "drillSchedule": "10-59/20 * * * * *",
        "timeZone": "Asia/Tokyo",
    }
    cluster.apply_and_wait(backup={"destination": store(kubectl, minio), **every})
    cluster.await_condition("BackedUp")
    with working(cluster, watch=False) as workload:
        with connected(cluster.service_address()) as client:
            churn(client, seed=1, count=2000)
        eventually("a scheduled backup", lambda: has_succeeded(kubectl, "Backup"))
        cluster.delete_pods(cluster.leader())
        eventually("a scheduled drill", lambda: has_succeeded(kubectl, "Drill"))
    with connected(cluster.service_address()) as client:
        client.create("/config/database", b"primary", makepath=True)
        wanted, moment = dump(client), datetime.now(UTC).isoformat()
        past = datetime.fromisoformat(moment) + timedelta(milliseconds=2)
        eventually("the moment to pass", lambda: datetime.now(UTC) > past)
        client.delete("/config", recursive=True)
    taken = request(cluster, "on-demand", "Backup")
    assert taken["phase"] == "Succeeded" and taken["backup"]["nodes"] > len(workload.acknowledged)
    shown = eventually(
        "a proof in status", lambda: (it := cluster.status()["backup"]).get("lastProven") and it
    )
    assert shown["recoverableFrom"] < moment and "recoverableUntil" not in shown

    kubectl("delete", "namespace", kubectl.namespace)

    restored = Cluster(other_namespace, spec=cluster.spec | {"backup": None})
    source = {
        "store": store(other_namespace, minio),
        "cluster": f"{kubectl.namespace}/orders",
        "time": moment,
    }
    restored.apply(restoreFrom={"backup": source | {"cluster": "no/such"}})
    eventually("the cause", lambda: "no backup" in restored.await_reason("Restoring"))
    restored.apply_and_wait(restoreFrom={"backup": source})
    for address in restored.addresses().values():
        with connected(address) as client:
            assert dump(client) == wanted

    # The field stays in the manifest, and neither a new volume nor a new resource restores again.
    with connected(restored.service_address()) as client:
        client.create("/since")
    other_namespace("delete", "coordinationcluster", restored.name, "--cascade=foreground")
    restored.apply_and_wait()
    with connected(restored.service_address()) as client:
        assert client.exists("/since")
    assert not other_namespace.all("jobs")


@pytest.mark.full
def test_an_unreachable_store_is_reported_and_costs_no_client_anything(cluster, kubectl, minio):
    cluster.apply_and_wait(backup={"destination": store(kubectl, minio)})
    cluster.await_condition("BackedUp")
    with working(cluster):
        minio.stop()
        cluster.await_condition("BackedUp", False)
        assert request(cluster, "in-vain", "Backup")["phase"] == "Failed"
        assert cluster.condition("Ready")["status"] == "True"
        minio.start()
        cluster.await_condition("BackedUp")
    assert request(cluster, "proof", "Drill")["phase"] == "Succeeded"

    cluster.apply_and_wait(backup=None)
    eventually("the archiver to go", lambda: not kubectl.all("deployments"))


def test_a_cluster_is_founded_from_apaches_files(cluster, kubectl, machines, make_ensemble):
    apache = make_ensemble(server=Server.APACHE, voters=1, jvm_flags=QUICK_JVM).start()
    client = apache.client()
    churn(client, seed=2, count=1000, extended=False)
    client.stop()
    wanted = dump(apache.client())
    apache.members[0].terminate()

    volume = machines.spare_volume(kubectl, "zookeeper", zone="zone-b")
    shutil.copytree(apache.members[0].data_directory, volume / "data")
    source = {"apache": {"data": {"claimName": "zookeeper", "path": "data"}}}
    cluster.apply_and_wait(restoreFrom=source, placement={"zones": ["zone-b", "zone-c", "zone-a"]})

    with connected(cluster.service_address()) as client:
        assert dump(client) == wanted
