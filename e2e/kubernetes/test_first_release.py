"""From the first release's operator, chart and members to the current ones."""

import pytest

from e2e.harness import tools
from e2e.kubernetes.support.backups import request, store
from e2e.kubernetes.support.operator import IMAGE
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.tenant import Tenant
from e2e.kubernetes.support.workload import working
from e2e.kubernetes.test_on_call import bound_to
from e2e.kubernetes.test_plugin import Plugin
from e2e.shell.command import Exit


@pytest.mark.alone
def test_a_cluster_of_the_first_release_is_taken_over_and_upgraded_under_a_lock(
    cluster, machines, minio, reinstalled_operator
):
    first = tools.install("first-release")
    first_image = machines.load_image(first, "first-release")
    reinstalled_operator.install("first-release", first / "charts")
    cluster.apply_and_wait(backup={"destination": store(cluster.kubectl, minio)})
    cluster.await_condition("BackedUp")
    tenant = Tenant(cluster.kubectl, "billing", cluster)
    tenant.apply_and_wait()
    assert "featureLevel" not in cluster.status()

    with working(cluster), tenant.connected() as team:
        team.create("/held", ephemeral=True)

        check_takeover(cluster, reinstalled_operator, first / "charts")

        cluster.apply_and_wait(image=IMAGE, featureLevel=1)
        assert (images(cluster), cluster.status()["featureLevel"]) == ({IMAGE}, 1)
        # That one ordinary roll has given the pods what a keeper needs.
        pods = cluster.pod_uids()
        cluster.apply_and_wait(image=machines.tag_image("after-the-first-release"))
        assert cluster.pod_uids() == pods
        cluster.apply_and_wait(image=None)
        assert images(cluster) == {first_image}

        cluster.apply_and_wait(image=IMAGE, featureLevel=2)
        assert (images(cluster), cluster.status()["featureLevel"]) == ({IMAGE}, 2)
        check_no_way_back(cluster)

        assert team.retry(team.exists, "/held").ephemeralOwner == team.client_id[0]

    assert cluster.status()["tenantPolicy"]["allowAnonymous"] and not tenant.status()["limits"]

    # The first release took the backup, and both have archived the log since.
    assert request(cluster, "across-releases", "Drill")["phase"] == "Succeeded"
    tenant.apply_and_wait(purpose="Locks, still")


@pytest.mark.full
@pytest.mark.alone
def test_a_paused_cluster_of_the_first_release_keeps_its_data_once_it_is_set_to_retain(
    cluster, machines, reinstalled_operator
):
    def data():
        return cluster.kubectl.all("pvc,secrets", cluster.selector)

    first = tools.install("first-release")
    machines.load_image(first, "first-release")
    reinstalled_operator.install("first-release", first / "charts")
    cluster.apply_and_wait(replicas=1, storage={"whenDeleted": "Delete"})
    assert all("ownerReferences" in it["metadata"] for it in data())

    with reinstalled_operator.stopped():
        cluster.apply(paused=True, storage={"whenDeleted": "Retain"})
        reinstalled_operator.install()

    eventually("no owners", lambda: not any("ownerReferences" in it["metadata"] for it in data()))
    assert {it["kind"] for it in data()} == {"PersistentVolumeClaim", "Secret"}


def images(cluster):
    return {pod["spec"]["containers"][0]["image"] for pod in cluster.pods().values()}


def check_takeover(cluster, operator, first_charts):
    def kept():
        stored = cluster.kubectl.all("secrets,configmaps")
        data = {(each["kind"], each["metadata"]["name"]): each.get("data") for each in stored}
        added = ("orders-viewer-token", "orders-repairer-token", "orders-requests")
        data = {key: value for key, value in data.items() if key[1] not in added}
        return cluster.processes(), cluster.status()["ensemble"], data

    before = kept()
    for turn, release in enumerate([(), ("first-release", first_charts), ()]):
        operator.install(*release)
        # A change that needs no restart, so that Ready comes from this operator.
        cluster.apply_and_wait(service={"annotations": {"example.com/turn": str(turn)}})
        assert kept() == before
    assert cluster.status()["featureLevel"] == 1

    # Its members take no token, so only someone who may read their Secret can ask them.
    cluster.await_condition("RolesSynced")
    viewer = bound_to(cluster.kubectl, "viewer")
    assert "first release takes no token" in viewer("status", "orders", code=Exit.DEGRADED)
    assert all(member["zxid"] for member in Plugin(cluster.kubectl).members().values())


def check_no_way_back(cluster):
    def exit_message():
        condition = cluster.condition("MembersServing")
        return condition.get("reason") == "Exited" and condition["message"]

    before = cluster.processes()
    cluster.apply(image=None, featureLevel=1)
    assert "never falls" in cluster.await_reason("InvalidSpec")
    assert cluster.processes() == before

    cluster.apply(featureLevel=None)
    assert "newer quorate" in eventually("the old binary's refusal", exit_message)
    cluster.await_reason("RolloutStalled")
    cluster.apply_and_wait(image=IMAGE, featureLevel=2)
    assert len(cluster.processes() & before) == 2
