"""The charts, the plain manifest and the examples, on a real API server."""

import json
import re
import shutil

import pytest

from e2e.examples.health import argo_cd_health, flux_health
from e2e.examples.rendering import CHARTS, EXAMPLES, kustomize, quorate_resources
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.kubectl import CommandError, Kubectl, uids
from e2e.kubernetes.support.operator import RELEASE
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.tenant import Tenant
from e2e.kubernetes.support.workload import working

KINDS = [f"coordination{kind}" for kind in ("clusters", "tenants", "backups", "restores")]


def dry_run(kubectl, objects):
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    kubectl("create", "--dry-run=server", "--validate=strict", "--filename=-", stdin=manifest)


def test_the_api_server_accepts_every_example(kubectl):
    gitops = [EXAMPLES / "argo-cd" / "applications.yaml", EXAMPLES / "flux" / "sync.yaml"]
    for example in [*EXAMPLES.glob("*.yaml"), *gitops]:
        resources = quorate_resources(example)
        assert resources, f"{example} declares nothing"
        for each in resources:
            each["metadata"]["namespace"] = kubectl.namespace
        dry_run(kubectl, resources)

    resources[0]["spec"]["misspelt"] = True
    with pytest.raises(CommandError, match="misspelt"):
        dry_run(kubectl, resources)


def test_the_api_server_accepts_the_plain_manifest(kubectl, tmp_path):
    shutil.copytree(CHARTS / "plain", tmp_path / "plain")
    overlay = {"resources": ["plain"], "namespace": kubectl.namespace}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))

    applied = kubectl("apply", "--dry-run=server", "--kustomize", str(tmp_path), "--output=name")

    assert len(applied.split()) == len(kustomize(CHARTS / "plain"))


@pytest.mark.parametrize("kind", KINDS)
def test_kubectl_explain_describes_every_field(kubectl, kind):
    def undescribed(path, schema):
        for name, field in schema.get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(f"{path}.{name}", field.get("items", field))

    def published():
        document = json.loads(kubectl("get", "--raw", "/openapi/v3/apis/quorate.dev/v1alpha1"))
        schemas = document["components"]["schemas"].items()
        return next((each for name, each in schemas if f"{name.lower()}s".endswith(kind)), None)

    schema = eventually("the API server to publish the schema", published)
    assert list(undescribed(kind, schema)) == []
    explained = kubectl("explain", f"{kind}.spec")
    assert "<no description>" not in explained
    assert all(f"  {name}\t" in explained for name in schema["properties"]["spec"]["properties"])


def test_helm_upgrades_the_definitions_and_leaves_them_at_uninstall(kubectl, tmp_path):
    """With a copy of the chart in an API group of its own, so that other scenarios may run."""
    group = f"{kubectl.namespace}.example.com"
    chart = shutil.copytree(CHARTS / "quorate-operator", tmp_path / "chart")
    file = chart / "templates" / "crds.yaml"
    newer = file.read_text().replace("quorate.dev", group)
    # kubectl would confuse kinds and short names that two groups share.
    newer = newer.replace("coordination", "copied").replace("Coordination", "Copied")
    newer = re.sub(r"shortNames:(\s+- \w+)+", "shortNames: []", newer)
    definitions = [f"{kind.replace('coordination', 'copied')}.{group}" for kind in KINDS]
    resource = Cluster(kubectl, spec={"observers": 1}).manifest()
    resource.update(apiVersion=f"{group}/v1alpha1", kind="CopiedCluster")

    def install(text):
        file.write_text(text)
        kubectl.helm("upgrade", "--install", "copy", str(chart), "--set=replicas=0")

    def refusal():
        try:
            kubectl.apply(resource)
        except CommandError as error:
            return str(error)
        return ""

    try:
        install(newer.replace("observers:", "onlookers:"))
        kubectl("wait", "--for=condition=Established", "crd", *definitions)
        # Discovery lists a kind only some time after it is established.
        eventually("the field's refusal", lambda: re.search("unknown field .*observers", refusal()))

        install(newer)
        eventually("the new field to be accepted", lambda: not refusal())

        kubectl.helm("uninstall", "copy", "--wait")
        assert kubectl.get(definitions[0], "orders")["spec"]["observers"] == 1
        kubectl("get", "crd", *definitions)
    finally:
        kubectl.helm("uninstall", "copy", "--ignore-not-found")
        kubectl("delete", "crd", *definitions, "--ignore-not-found", "--wait=false")


def test_a_cluster_and_its_tenant_come_back_after_helm_uninstall(cluster):
    kubectl = cluster.kubectl
    tenant = Tenant(kubectl, "invoices", cluster)
    values = {
        "cluster": {**cluster.spec, "replicas": 1},
        "tenants": {"invoices": {"root": "/invoices", "owner": "billing", "purpose": "Locks"}},
    }

    def install():
        chart = str(CHARTS / "quorate-cluster")
        kubectl.helm("install", cluster.name, chart, "--values=-", stdin=json.dumps(values))
        cluster.await_ready()
        tenant.await_ready()

    install()
    with tenant.connected() as client:
        client.create("/kept", b"safe")
    claims = uids(kubectl.all("pvc"))

    kubectl.helm("uninstall", cluster.name, "--wait")
    eventually("the members to end", lambda: not cluster.pods())
    install()

    assert uids(kubectl.all("pvc")) == claims
    with tenant.connected() as client:
        assert client.get("/kept")[0] == b"safe"


def test_the_health_checks_for_argo_cd_and_flux_read_real_statuses(cluster):
    kubectl = cluster.kubectl
    broken = Cluster(kubectl, "broken", {"replicas": 1, "tls": {"secretName": "absent"}})
    ready, waiting = Tenant(kubectl, "ready", cluster), Tenant(kubectl, "waiting", broken)
    overlapping = Tenant(kubectl, "overlapping", cluster)
    broken.apply()
    cluster.apply_and_wait(replicas=1)
    ready.apply_and_wait()
    waiting.apply(cluster={"name": "absent"})
    overlapping.apply(root="/ready/inside")
    broken.await_reason("BadInput")
    waiting.await_reason("ClusterNotFound")
    overlapping.await_reason("Conflict")

    with flux_health(kubectl) as flux:
        for kind, name, expected in [
            ("coordinationcluster", cluster.name, ("Healthy", "current")),
            ("coordinationcluster", "broken", ("Degraded", "failed")),
            ("coordinationtenant", "ready", ("Healthy", "current")),
            ("coordinationtenant", "waiting", ("Progressing", "inProgress")),
            ("coordinationtenant", "overlapping", ("Degraded", "failed")),
        ]:
            assert (argo_cd_health(kubectl.get(kind, name)), flux(f"{kind}/{name}")) == expected

    edited = kubectl.get("coordinationcluster", cluster.name)
    edited["metadata"]["generation"] += 1
    assert argo_cd_health(edited) == argo_cd_health({**edited, "status": None}) == "Progressing"


@pytest.mark.alone
@pytest.mark.full
def test_uninstalling_the_operator_disturbs_no_client(cluster, reinstalled_operator):
    cluster.apply_and_wait()
    before = cluster.processes()

    with working(cluster):
        reinstalled_operator.kubectl.helm("uninstall", RELEASE, "--wait")
        with connected(cluster.service_address()) as client:
            client.create("/without-an-operator")
        reinstalled_operator.install()
        cluster.apply_and_wait(service={"annotations": {"example.com/seen": "yes"}})

    assert cluster.processes() == before


@pytest.mark.alone
@pytest.mark.full
def test_deleting_the_plain_manifest_stops_no_cluster(cluster, operator):
    system = Kubectl("quorate-system")
    beside_the_operator = Cluster(system, spec={**cluster.spec, "replicas": 1})
    manifest = f"--filename={CHARTS / 'plain' / 'quorate-operator.yaml'}"
    kustomization = f"--kustomize={CHARTS / 'plain'}"
    policies = "validatingadmissionpolicybindings,validatingadmissionpolicies"

    def refuses(*deletion):
        try:
            system("delete", "--dry-run=server", *deletion)
        except CommandError as error:
            return "denied request" in str(error)
        return False

    with operator.stopped():
        try:
            system("apply", manifest)
            cluster.apply_and_wait(replicas=1)
            beside_the_operator.apply_and_wait()
            eventually("the policies", lambda: refuses("namespace", system.namespace))
            before = cluster.processes() | beside_the_operator.processes()
            with working(cluster), working(beside_the_operator):
                for everything in (manifest, kustomization):
                    with pytest.raises(CommandError, match="denied request"):
                        system("delete", everything, "--ignore-not-found")
                assert system.all("deployments") == []
            assert cluster.processes() | beside_the_operator.processes() == before

            system("delete", "coordinationcluster", beside_the_operator.name)
            eventually(
                "its namespace to be free", lambda: not refuses("namespace", system.namespace)
            )
            with working(cluster):
                system("delete", manifest, "--ignore-not-found")
            assert (
                "deletionTimestamp"
                not in cluster.kubectl.get("coordinationcluster", cluster.name)["metadata"]
            )
        finally:
            system(
                "delete",
                policies,
                "quorate-keep-definitions",
                "quorate-keep-namespace",
                "--ignore-not-found",
            )
            system("delete", manifest, "--ignore-not-found")
