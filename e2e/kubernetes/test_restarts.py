"""Restarts that keep connections, and what is left of that when something goes wrong."""

import json
import shutil
import socket
from contextlib import contextmanager

import pytest

from e2e.clients.programs import Java
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import apache_classpath
from e2e.kubernetes.support.admission import refused_ephemeral_containers
from e2e.kubernetes.support.clients import TLS_PORT, word
from e2e.kubernetes.support.kubectl import CommandError, is_ready, run
from e2e.kubernetes.support.polling import eventually, throughout
from e2e.kubernetes.support.workload import working
from e2e.kubernetes.test_plugin import Plugin

CLIENTS = 30
SESSION_TIMEOUT_MS = "30000"
NOTHING = {"disconnections": 0, "expiries": 0, "depositions": 0}
WITH_TLS = {"clients": {"mode": "Optional"}}


@contextmanager
def latch_holders(cluster, directory):
    """Java clients over TLS. Yields a function that returns what they have noticed of a change."""
    authority = directory / "ca.pem"
    authority.write_text(cluster.kubectl.get("configmap", "orders-ca")["data"]["ca.crt"])
    properties = {
        "client.secure": "true",
        "clientCnxnSocket": "org.apache.zookeeper.ClientCnxnSocketNetty",
        "ssl.trustStore.location": authority,
    }
    # Tests run outside the cluster's DNS.
    service, hosts = f"orders.{cluster.kubectl.namespace}.svc", directory / "hosts"
    hosts.write_text(f"{cluster.service_address()} {service}\n127.0.0.1 {socket.gethostname()}\n")
    command = Java.compile(apache_classpath(), directory, "LatchHolders").command(
        *(f"-Dzookeeper.{name}={value}" for name, value in properties.items()),
        f"-Djdk.net.hosts.file={hosts}",
        *("LatchHolders", f"{service}:{TLS_PORT}", str(CLIENTS), SESSION_TIMEOUT_MS),
    )
    eventually("every endpoint", lambda: cluster.endpoints() == set(cluster.pods()))
    with InteractiveProgram(command) as clients:

        def noticed(change):
            clients.send_line(change)
            report = json.loads(clients.read_until("^noticed: ")[-1].removeprefix("noticed: "))
            print(f"the longest pause during {change} was {report.pop('pause_ms')} ms")
            return report

        clients.read_until("^noticed: ")
        yield noticed


def keepers(cluster):
    """The id of each member's running keeper."""
    return {
        id: container["containerID"]
        for id, pod in cluster.pods().items()
        for container in pod["status"].get("ephemeralContainerStatuses", [])
        if "running" in container["state"]
    }


def test_a_bad_image_a_good_one_and_new_settings_disconnect_no_java_client(
    cluster, machines, tmp_path
):
    image = machines.tag_image("in-place")
    cluster.apply_and_wait(tls=WITH_TLS)
    pods, before = cluster.pod_uids(), cluster.processes()

    with latch_holders(cluster, tmp_path) as noticed:
        cluster.apply(image="localhost/quorate:missing")
        assert "ErrImageNeverPull" in cluster.await_reason("RolloutStalled")
        assert cluster.processes() == before
        assert noticed("a bad image") == NOTHING

        cluster.apply_and_wait(image=image)
        after, kept = cluster.processes(), keepers(cluster)
        assert noticed("a new image") == NOTHING
        assert len(after - before) == len(kept) == 3

        settings = {"maxClientCnxns": 77, "fourLetterWords": ["srvr", "conf"]}
        cluster.apply_and_wait(settings=cluster.spec["settings"] | settings)
        assert noticed("new settings") == NOTHING

    assert all("maxClientCnxns=77\n" in word(it, "conf") for it in cluster.addresses().values())
    assert (cluster.pod_uids(), cluster.processes(), keepers(cluster)) == (pods, after, kept)
    assert cluster.kubectl.all("jobs") == []


@pytest.mark.full
def test_an_image_that_runs_but_cannot_serve_costs_one_member_and_no_session(
    cluster, machines, tmp_path
):
    only_keeper = 'int main(int count, char **words) { return strcmp(words[1], "keeper") != 0; }'
    compiler = ("cc", "-static", "-include", "string.h", "-o", f"{tmp_path}/quorate", "-xc", "-")
    run(*compiler, stdin=only_keeper)
    shutil.copy(tmp_path / "quorate", tmp_path / "quorate-operator")
    image = machines.load_image(tmp_path, "cannot-serve")
    cluster.apply_and_wait(tls=WITH_TLS)
    before = cluster.processes()

    with latch_holders(cluster, tmp_path) as noticed:
        cluster.apply(image=image)
        assert "exited with code 1" in cluster.await_reason("RolloutStalled")
        report = noticed("an image that cannot serve")
        assert report["disconnections"] > 0 and report["expiries"] == 0

        cluster.apply_and_wait(image=None)
        assert noticed("the way back")["expiries"] == 0

    assert len(cluster.processes() & before) == 2


@pytest.mark.full
def test_a_member_serves_on_without_its_keeper_and_gets_another_for_the_next_image(
    cluster, machines
):
    cluster.apply_and_wait()
    with working(cluster) as workload:
        cluster.apply_and_wait(image=machines.tag_image("with-keepers"))
        pods, processes, kept = cluster.pod_uids(), cluster.processes(), keepers(cluster)

        for id in (1, 2):
            machines.kill_container(cluster.pods()[id], kept[id])
        eventually("the keepers to end", lambda: set(keepers(cluster)) == {3})
        throughout(5, "every member is reachable", lambda: cluster.endpoints() == {1, 2, 3})
        assert cluster.processes() == processes

        cluster.apply_and_wait(image=machines.tag_image("after-keepers"))
        assert workload.states == []

    assert cluster.pod_uids() == pods
    assert len(keepers(cluster)) == 3 and keepers(cluster)[3] == kept[3]


@pytest.mark.full
def test_pods_are_replaced_where_admission_refuses_a_keeper(cluster, machines):
    cluster.apply_and_wait(replicas=1)
    pods = cluster.pod_uids()

    with refused_ephemeral_containers(cluster.kubectl, cluster.pods()[1]):
        cluster.apply_and_wait(image=machines.tag_image("without-keepers"))

    assert cluster.pod_uids().isdisjoint(pods)
    assert "not in this namespace" in cluster.kubectl("events")


@pytest.mark.full
def test_no_voter_is_evicted_while_another_restarts_in_place(cluster, machines):
    def is_reserved():
        return cluster.kubectl.get("pdb", "orders")["status"].get("disruptedPods")

    def evict(pod):
        metadata = {"name": pod, "namespace": cluster.kubectl.namespace}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
        path = f"/api/v1/namespaces/{cluster.kubectl.namespace}/pods/{pod}/eviction?dryRun=All"
        cluster.kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(eviction))

    cluster.apply_and_wait()
    leader = f"orders-{cluster.leader()}-0"
    cluster.apply(image=machines.tag_image("beside-a-drain"))
    eventually("a restart", is_reserved)
    # The member comes back, but the operator cannot return the budget.
    cluster.apply(paused=True)
    cluster.await_reason("Paused")
    eventually("every pod", lambda: all(map(is_ready, cluster.pods().values())))
    with pytest.raises(CommandError, match="disruption budget"):
        evict(leader)

    cluster.apply_and_wait(paused=False)
    assert not is_reserved()
    evict(leader)


@pytest.mark.full
def test_a_restart_goes_unnoticed_and_new_pods_cost_reconnections_but_no_session(cluster, tmp_path):
    cluster.apply_and_wait(tls=WITH_TLS)
    plugin, pods = Plugin(cluster.kubectl), cluster.pod_uids()

    with latch_holders(cluster, tmp_path) as noticed:
        plugin("restart", "orders")
        assert noticed("a restart") == NOTHING
        assert cluster.pod_uids() == pods and set(cluster.starts().values()) == {2}

        plugin("restart", "orders", "--new-pods")
        report = noticed("new pods")

    assert report["disconnections"] >= CLIENTS and report["expiries"] == 0
    assert cluster.pod_uids().isdisjoint(pods)
    eventually("every endpoint", lambda: cluster.endpoints() == {1, 2, 3})


@pytest.mark.full
def test_the_service_leaves_out_the_pod_that_goes_next(cluster):
    cluster.apply_and_wait(progressDeadlineSeconds=3600)
    leader = cluster.leader()

    # The roll waits at its first member, which finds no node.
    cluster.apply(pod={"nodeSelector": {"no": "where"}})
    eventually("only the last to go", lambda: cluster.endpoints() == {leader})
    assert sum(map(is_ready, cluster.pods().values())) == 2

    cluster.apply(progressDeadlineSeconds=1)
    eventually("both that are left", lambda: len(cluster.endpoints()) == 2)
    cluster.apply_and_wait(pod=None)
    eventually("every endpoint", lambda: cluster.endpoints() == {1, 2, 3})
