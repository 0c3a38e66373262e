"""`kubectl quorate`, found by kubectl on the PATH as it would be on a laptop."""

import json
import os
import re
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
import yaml

from e2e.harness import tools
from e2e.harness.clients import session_of
from e2e.kubernetes.support.certificates import Identity
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.polling import PATIENCE_S, eventually
from e2e.kubernetes.support.proxy import tunnelling_proxy
from e2e.kubernetes.support.workload import working
from e2e.shell.command import Exit
from e2e.top.load import running


class Plugin:
    def __init__(self, kubectl):
        self.flags = kubectl.command("kubectl")[1:]
        directory = tools.built("QUORATE_PLUGIN", "kubectl-quorate").parent
        self.environment = os.environ | {"PATH": f"{directory}:{os.environ['PATH']}"}

    @contextmanager
    def started(self, *arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = ["kubectl", "quorate", *map(str, arguments), *self.flags]
        with subprocess.Popen(command, env=self.environment, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, *arguments, code=0, stdin=""):
        """What it printed, and after a failure its error too."""
        with self.started(*arguments) as process:
            out, errors = process.communicate(stdin, PATIENCE_S)
        assert process.returncode == code, out + errors
        return out + errors if code else out

    def report(self, *arguments):
        """Its JSON, which is whole even if the verdict is that something is degraded."""
        with self.started(*arguments, "--json") as process:
            out, errors = process.communicate(timeout=PATIENCE_S)
        assert process.returncode in (0, Exit.DEGRADED), out + errors
        return json.loads(out)

    def members(self):
        """A cluster is not ready for a moment whenever a follower falls behind a write."""
        return {each["id"]: each for each in self.report("status", "orders")["members"]}

    def examined(self):
        """What the doctor examined. Only this machine's disk may give it a serious finding."""
        report = self.report("doctor", "orders", "--window=1s")
        serious = {each["id"] for each in report["findings"] if each["severity"] == "serious"}
        assert serious <= {"low-disk", "slow-fsync"}, report["findings"]
        return report["examined"]


@pytest.fixture
def plugin(kubectl):
    return Plugin(kubectl)


def test_a_cluster_is_inspected_and_used_from_outside(cluster, plugin, tmp_path):
    assert "no clusters" in plugin("status", code=Exit.NOT_FOUND)
    cluster.apply_and_wait()
    assert "only orders" in plugin("ls", "order", code=Exit.NOT_FOUND)
    assert "comes first" in plugin("ls", "/app", code=Exit.USAGE)

    check_data(cluster, plugin)
    check_status(cluster, plugin)
    check_top(cluster, plugin)
    check_handover(cluster, plugin)
    check_console_and_doctor(plugin)
    assert "nothing to recover" in plugin("recover", "orders", code=Exit.CONFLICT)
    assert "spec.backup" in plugin("backup", "orders", code=Exit.CONFLICT)
    check_a_reader_with_few_rights(cluster, plugin)
    check_contexts(cluster, plugin, tmp_path)


def check_data(cluster, plugin):
    value = "0123456789" * 90_000
    plugin("create", "orders", "-p", "/app/big", "--file", "-", stdin=value)
    assert plugin("get", "orders", "/app/big") == value
    plugin("create", "orders", "/closed", "for the superuser", "--acl", "ip:192.0.2.1:r")
    assert plugin("get", "orders", "/closed") == "for the superuser"

    cluster.kubectl.apply_secret("shop", {"username": "shop", "password": "its", "root": "/app"})
    assert plugin("ls", "orders", "--secret", "shop") == "big\n"
    cluster.kubectl.apply_secret("guest", {"username": "guest", "password": "its"})
    assert "guest lacks" in plugin("get", "orders", "/closed", "--secret=guest", code=Exit.DENIED)

    with (
        plugin.started("watch", "orders", "/app/big", "--count", 1) as watch,
        connected(cluster.service_address()) as client,
    ):
        assert watch.stderr.readline() == "Watching /app/big.\n"
        client.delete("/app/big")
        assert watch.communicate()[0].split()[1:] == ["deleted", "/app/big"]

    flags = ["--since=1h", "--values", "--limit=1", "--json"]
    (deletion,) = json.loads(plugin("history", "orders", "/app/big", *flags))["changes"]
    assert (deletion["operation"], deletion["before"]["text"]) == ("delete", value)


def await_no_lag(plugin, through=0):
    def is_caught_up(member):
        return member["lag"] == 0 and int(member["zxid"], 16) >= through

    eventually("no lag", lambda: sum(map(is_caught_up, plugin.members().values())) == 3)


def check_status(cluster, plugin):
    with connected(cluster.service_address()) as client:
        written = client.set("/app", b"").mzxid
    await_no_lag(plugin, through=written)
    cluster.await_ready()
    members = plugin.members()
    assert [id for id, member in members.items() if member["state"] == "Leading"] == [
        cluster.leader()
    ]
    assert {id: member["zone"] for id, member in members.items()} == cluster.zones()

    shown = plugin("status")
    zones = [line.split()[0] for line in shown.splitlines() if " voter " in line]
    assert zones == sorted(cluster.zones().values())
    for phrase in ("is ready: 3 of 3", "1 of the 3 voters may fail", "nothing to do"):
        assert phrase in shown
    assert re.search(rf"^Feature level: +{cluster.status()['featureLevel']}$", shown, re.MULTILINE)


def check_top(cluster, plugin):
    with connected(cluster.service_address()) as client, running(lambda: client.set("/app", b"")):
        report = json.loads(plugin("top", "orders", "--json", "--seconds", 2, "--sort", "writes"))
        assert report["sessions"][0]["session"] == session_of(client)
    assert [member["id"] for member in report["members"]] == [1, 2, 3]
    assert report["paths"][0]["name"] == "/app"


def check_handover(cluster, plugin):
    await_no_lag(plugin)
    successor = min(set(cluster.pods()) - {cluster.leader()})
    assert plugin("handover", "orders", "--to", successor) == f"Member {successor} leads.\n"
    assert cluster.leader() == successor
    assert plugin("handover", "orders") == f"Member {cluster.leader()} leads.\n"
    assert cluster.leader() != successor
    assert "1, 2, 3" in plugin("handover", "orders", "--to", 9, code=Exit.NOT_FOUND)
    eventually("every member to serve again", lambda: plugin.report("status", "orders")["ready"])


def check_console_and_doctor(plugin):
    with plugin.started("console", "orders") as console:
        with urlopen(console.stdout.readline().strip(), timeout=60) as page:
            assert page.headers.get_content_type() == "text/html"
        console.terminate()
        assert console.wait() == 0
    assert len(plugin.examined()["members"]) == 3


def check_a_reader_with_few_rights(cluster, plugin):
    kubectl, reader = cluster.kubectl, "--as=reader"
    assert "forbidden" in plugin("status", reader, code=Exit.DENIED)
    kubectl("create", "role", "look", "--verb=get,list", "--resource=coordinationclusters")
    kubectl("create", "rolebinding", "look", "--role=look", "--user=reader")
    assert "the operator's last view" in plugin("status", reader)
    assert "forbidden" in plugin("restart", "orders", "--as=nobody", code=Exit.DENIED)

    kubectl("create", "role", "secrets", "--verb=get", "--resource=secrets")
    kubectl("create", "rolebinding", "secrets", "--role=secrets", "--user=reader")
    assert "pods/proxy" in plugin("handover", "orders", reader, code=Exit.DENIED)
    for command in ("ls", "console"):
        assert "pods/portforward" in plugin(command, "orders", reader, code=Exit.DENIED)


def check_contexts(cluster, plugin, tmp_path):
    """A second kubeconfig adds contexts to the first, as $KUBECONFIG allows."""
    context = json.loads(cluster.kubectl("config", "view", "--minify", "-ojson"))["contexts"][0]
    namespaces = {"here": cluster.kubectl.namespace, "away": f"{cluster.kubectl.namespace}-away"}
    contexts = [
        {"name": name, "context": context["context"] | {"namespace": namespace}}
        for name, namespace in namespaces.items()
    ]
    added = tmp_path / "contexts"
    added.write_text(yaml.safe_dump({"current-context": "away", "contexts": contexts}))
    plugin.environment["KUBECONFIG"] = f"{added}:{Path(os.environ['QUORATE_KUBECONFIG'])}"
    plugin.flags = []
    assert namespaces["away"] in plugin("status", code=Exit.NOT_FOUND)
    assert "is ready" in plugin("status", "--context", "here")
    assert "is ready" in plugin("status", "-n", namespaces["here"])
    assert "absent" in plugin("status", "--context", "absent", code=Exit.USAGE)


@pytest.mark.full
@pytest.mark.parametrize("own_certificate", [False, True])
def test_a_cluster_that_requires_tls_and_a_login_is_reached(cluster, plugin, own_certificate):
    clients = {"mode": "Required"}
    if own_certificate:
        authority = Identity.issue("authority")
        shown = Identity.issue("orders", authority, ["*.orders.example"])
        cluster.kubectl.apply_secret("shown", shown.as_secret(authority))
        clients["secretName"] = "shown"
    cluster.kubectl.apply_secret("root", {"password": "our-own\n"})
    access = {"requireAuthentication": True, "superuserSecretName": "root"}
    cluster.apply_and_wait(replicas=1, tls={"clients": clients}, access=access)
    plugin("create", "orders", "/app", "value")
    assert plugin("get", "orders", "/app") == "value"

    with pytest.raises(HTTPError):
        urlopen(f"http://{cluster.addresses()[1]}:7000/console", timeout=30)
    with plugin.started("console", "orders") as console:
        login = json.dumps({"user": "super", "password": "our-own"}).encode()
        url = f"{console.stdout.readline().strip()}/api/login"
        with urlopen(
            Request(url, login, {"Content-Type": "application/json"}), timeout=30
        ) as answer:
            assert json.load(answer)["token"]


def test_kubernetes_is_reached_through_a_proxy(cluster, plugin, tmp_path):
    cluster.apply_and_wait(replicas=1)
    config = yaml.safe_load(cluster.kubectl("config", "view", "--minify", "--flatten"))
    server = urlsplit(config["clusters"][0]["cluster"]["server"])

    with tunnelling_proxy(server.hostname, server.port) as (url, tunnels):
        plugin.environment |= {"HTTPS_PROXY": url, "NO_PROXY": "", "no_proxy": ""}
        plugin("create", "orders", "/app", "value")
        by_variable = len(tunnels)

        plugin.environment["HTTPS_PROXY"] = ""
        config["clusters"][0]["cluster"]["proxy-url"] = url
        (tmp_path / "config").write_text(json.dumps(config))
        plugin.flags[1] = str(tmp_path / "config")
        assert plugin("get", "orders", "/app") == "value"

    assert 0 < by_variable < len(tunnels)


@pytest.mark.full
def test_members_are_restarted_and_replaced_under_load(cluster, plugin):
    cluster.apply_and_wait()
    with working(cluster) as workload:
        plugin("restart", "orders")
        assert (cluster.starts(), workload.states) == ({1: 2, 2: 2, 3: 2}, [])

        plugin("replace", "orders", 1, "--no-wait")
        assert "are 3, 4, 5" in plugin("replace", "orders", "orders-2-0")
        assert workload.voters() == {3, 4, 5}

    cluster.apply(paused=True)
    assert "paused" in plugin("restart", "orders", code=Exit.CONFLICT)


@pytest.mark.full
def test_a_recovery_is_shown_and_then_approved(cluster, plugin, machines):
    cluster.apply_and_wait()
    plugin("create", "orders", "/kept", "value")
    eventually("no lag", lambda: [each["lag"] for each in plugin.members().values()] == [0, 0, 0])
    for id in (1, 2):
        machines.wipe(cluster.claims()[id])
    cluster.delete_pods(1, 2)
    eventually("both to answer", lambda: cluster.status().get("recovery", {}).get("lost") == [])

    assert "kubectl quorate recover orders" in plugin("status", code=Exit.DEGRADED)
    assert "no leader" in plugin("handover", "orders", code=Exit.UNREACHABLE)
    plugin("recover", "orders", "--approve", "yes", code=Exit.CONFLICT)
    shown = plugin("recover", "orders")
    assert "history of member 3" in shown
    assert cluster.condition("Available")["status"] == "False"

    suggested = shlex.split(shown.splitlines()[-1])
    subprocess.run(suggested, env=plugin.environment, check=True, timeout=PATIENCE_S)
    assert plugin("get", "orders", "/kept") == "value"
