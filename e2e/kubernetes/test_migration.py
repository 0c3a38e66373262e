"""Taking over a live Apache ensemble, as docs/migration-kubernetes.md describes."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from kazoo.exceptions import ConnectionLoss

from e2e.examples.health import argo_cd_health
from e2e.harness import tools
from e2e.kubernetes.support.apache import FILES, NAME, REPLICAS, Apache
from e2e.kubernetes.support.certificates import Identity
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import KIND
from e2e.kubernetes.support.kubectl import CommandError, run
from e2e.kubernetes.support.machines import CONTROL
from e2e.kubernetes.support.polling import eventually, throughout
from e2e.kubernetes.support.tenant import Tenant
from e2e.kubernetes.support.workload import working

# Three JVMs that start again and again would starve other scenarios, and be starved by them.
pytestmark = pytest.mark.alone

FROM_STATEFUL_SET = {"statefulSet": {"name": NAME}}


@pytest.fixture
def apache(kubectl, machines):
    """Not yet applied."""
    run(CONTROL, "load", str(tools.install("apache-image") / "image.tar"))
    return Apache(kubectl)


def bridge(cluster, apache, source):
    apache.apply()
    cluster.apply(migrateFrom=source)
    apache.await_ready()
    cluster.await_ready()


def ask_for(cluster, phase, **fields):
    cluster.apply(migrateFrom={**cluster.spec["migrateFrom"], "phase": phase, **fields})


def clients_on_apache(cluster):
    """The pods that status shows to have clients."""
    servers = cluster.status()["migration"]["servers"]
    return [server["address"].split(".")[0] for server in servers if server.get("clients")]


def refusal(cluster, **fields):
    with pytest.raises(CommandError) as refused:
        cluster.kubectl(
            "patch", KIND, cluster.name, "--type=merge", "-p", json.dumps({"spec": fields})
        )
    return str(refused.value)


@contextmanager
def timing_writes(client):
    """Writes without rest, and yields a list that gains the time of each acknowledgement."""
    times, stopping = [time.monotonic()], threading.Event()

    def write():
        while not stopping.wait(0.01):
            with suppress(ConnectionLoss):
                client.set("/timed", b"")
                times.append(time.monotonic())

    client.ensure_path("/timed")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            yield times
        finally:
            stopping.set()
        writing.result()


def cut_over(cluster, client, **fields):
    """Prints the longest that a write waited."""
    with timing_writes(client) as times:
        ask_for(cluster, "CutOver", **fields)
        cluster.await_condition("Migrated")
    pause = max(later - earlier for earlier, later in itertools.pairwise(times))
    print(f"writes paused for {pause:.2f} s")


def test_a_stateful_set_behind_a_service_is_taken_over_under_a_lock(cluster, apache):
    bridge(cluster, apache, FROM_STATEFUL_SET)
    members = cluster.processes()

    with working(cluster, watch=False, service=apache.service_address()) as workload:
        with connected(cluster.service_address()) as witness:
            workload.check_writes(witness)
            workload.check_session(witness)
        eventually("the client in status", lambda: clients_on_apache(cluster))
        assert "must stay until the cut-over" in refusal(cluster, migrateFrom=None)
        assert "cannot enforce" in refusal(cluster, access={"requireAuthentication": True})

        apache.point_service_at(cluster.selector)
        apache.restart()
        cluster.await_ready()
        workload.await_writes()
        with connected(apache.leader()["status"]["podIP"]) as witness:
            workload.check_writes(witness)
            workload.check_session(witness)

        cut_over(cluster, workload.client)

        assert apache.stateful_set()["spec"]["replicas"] == 0
        eventually("Apache's last pod to go", lambda: not apache.pods())
        assert len(cluster.kubectl.all("pvc", f"app={NAME}")) == REPLICAS
        migration = cluster.status()["migration"]
        assert (migration["phase"], migration["guessableSessions"]) == ("Leading", 1)
        assert "point of no return" in refusal(cluster, migrateFrom={"phase": "Abort"})

    cluster.await_condition("AccessSynced")
    assert cluster.processes() == members


@pytest.mark.full
def test_clients_go_back_to_apache_and_what_it_cannot_enforce_waits(cluster, apache):
    bridge(cluster, apache, FROM_STATEFUL_SET)
    members = cluster.processes()
    tenant = Tenant(cluster.kubectl, "billing", cluster)
    tenant.apply()
    tenant.await_reason("ClusterMigrating")
    assert "Apache cannot enforce" in cluster.condition("AccessSynced")["message"]

    def version():
        return cluster.kubectl.get(KIND, cluster.name)["metadata"]["resourceVersion"]

    apache.point_service_at(cluster.selector)
    with working(cluster, watch=False, service=apache.service_address()) as workload:
        apache.point_service_at(f"app={NAME}")
        ask_for(cluster, "Abort")
        cluster.await_reason("MigrationAborted")
        workload.await_writes()
        eventually("the Service to have no member", lambda: not cluster.endpoints())
        assert "recovery" not in cluster.status()
        assert argo_cd_health(cluster.kubectl.get(KIND, cluster.name)) == "Suspended"

        ask_for(cluster, "CutOver")
        cluster.await_reason("ClientsOnApache")
        cluster.await_ready_pods(3)

        def is_quiet():
            before = version()
            time.sleep(25)
            return version() == before

        eventually("status to stand still under writes", is_quiet)
        assert "quorate.dev/fence" not in str(apache.stateful_set())

        apache.point_service_at(cluster.selector)
        cut_over(cluster, workload.client, allowClients=True)
        assert cluster.processes() == members
        eventually("a new cause", lambda: "shut out" in tenant.await_reason("ClusterMigrating"))

        cluster.apply_and_wait(migrateFrom=None, tenants={"allowAnonymous": True})
        assert "migration" not in cluster.status() and set(cluster.starts().values()) == {2}
        assert "cannot be added" in refusal(cluster, migrateFrom=FROM_STATEFUL_SET)
    tenant.await_ready()


@pytest.mark.full
def test_a_cut_over_that_is_given_up_leaves_apache_as_it_was(cluster, apache):
    apache.runs_under_shell = True
    bridge(cluster, apache, FROM_STATEFUL_SET)
    before, leader = apache.stateful_set(), apache.leader()["metadata"]

    with working(cluster, watch=False) as workload:
        ask_for(cluster, "CutOver", holdSeconds=1)
        eventually("a failed attempt", lambda: "CutOverGivenUp" in cluster.kubectl("events"))
        ask_for(cluster, "Bridge")
        cluster.await_ready()
        apache.await_ready()

        after = apache.stateful_set()
        assert after["spec"] == before["spec"]
        assert after["metadata"]["annotations"] == before["metadata"]["annotations"]
        throughout(
            5,
            "the pod that was never stopped is not rolled",
            lambda: apache.pods()[leader["name"]]["metadata"]["uid"] == leader["uid"],
        )
        cut_over(cluster, workload.client, holdSeconds=20)


@pytest.mark.full
def test_listed_servers_are_stopped_by_a_person_as_the_condition_says(cluster, apache):
    def stop_the_server_in(message):
        [ordinal] = [it for it in range(REPLICAS) if f"Stop {apache.host(it)}" in message]
        apache.stop_process(ordinal)

    servers = [{"host": apache.host(ordinal)} for ordinal in range(REPLICAS)]
    apache.runs_under_shell = True
    bridge(cluster, apache, {"servers": servers})

    with working(cluster, watch=False):
        ask_for(cluster, "CutOver", holdSeconds=20)
        stop_the_server_in(cluster.await_reason("StopServers"))
        stop_the_server_in(cluster.await_reason("StopLastServer"))
        cluster.await_condition("Migrated")

        seen = cluster.status()["migration"]["servers"]
        [leader] = [it for it in seen if it["state"] not in ("Stopped", "Unreachable")]
        assert f"Stop {leader['address']}" in cluster.condition("Migrated")["message"]
        assert "quorate.dev/fence" not in str(apache.stateful_set())


@pytest.mark.full
def test_the_link_uses_quorum_tls_and_sasl_once_a_wrong_password_is_corrected(cluster, apache):
    authority = Identity.issue("apache-ca")
    own = Identity.issue("apache", authority, [apache.host(it) for it in range(REPLICAS)])
    module = "org.apache.zookeeper.server.auth.DigestLoginModule required"
    apache.files = {
        "own.pem": own.key_pem + own.pem,
        "ca.pem": authority.pem,
        "jaas.conf": f'QuorumServer {{ {module} user_peer="s3cret"; }};\n'
        f'QuorumLearner {{ {module} username="peer" password="s3cret"; }};\n',
    }
    apache.jvm_flags = (
        f"-Djava.security.auth.login.config={FILES}/jaas.conf",
        "-Dzookeeper.fips-mode=false",
    )
    apache.settings = {
        "sslQuorum": "true",
        "ssl.quorum.keyStore.location": f"{FILES}/own.pem",
        "ssl.quorum.trustStore.location": f"{FILES}/ca.pem",
        "ssl.quorum.hostnameVerification": "false",
        "quorum.auth.enableSasl": "true",
        "quorum.auth.learnerRequireSasl": "true",
        "quorum.auth.serverRequireSasl": "true",
    }
    cluster.kubectl.apply_secret("peer", Identity.issue("quorate", authority).as_secret(authority))
    cluster.kubectl.apply_secret("jaas", {"password": "wrong", "peer": "s3cret"})
    sasl = {"user": "peer", "secretName": "jaas"}
    apache.apply()
    cluster.apply(migrateFrom={**FROM_STATEFUL_SET, "tls": {"secretName": "peer"}, "sasl": sasl})
    apache.await_ready()
    eventually("the refusal", lambda: "SASL" in cluster.await_reason("CopyingApache"))

    ask_for(cluster, "Bridge", sasl={**sasl, "key": "peer"})
    cluster.await_ready()

    with working(cluster, watch=False) as workload:
        cut_over(cluster, workload.client)


@pytest.mark.full
def test_apache_reconfigures_itself_out_of_its_quorum(cluster, apache):
    apache.settings = {"reconfigEnabled": "true", "skipACL": "yes"}
    bridge(cluster, apache, {**FROM_STATEFUL_SET, "fence": "Reconfig"})

    with working(cluster, watch=False) as workload:
        cut_over(cluster, workload.client)
        eventually("the last pod to go", lambda: not apache.pods())
