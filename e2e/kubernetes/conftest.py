import fcntl
import os
import secrets
import tempfile
from pathlib import Path

import pytest

from e2e.archive.minio import Minio
from e2e.kubernetes.support.cluster import Cluster
from e2e.kubernetes.support.kubectl import Kubectl
from e2e.kubernetes.support.machines import CONTROL_PLANE, Machines
from e2e.kubernetes.support.operator import Operator

FAILED = pytest.StashKey[bool]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        item.stash[FAILED] = True
    return report


def install(operator):
    """One replica, which on the local cluster keeps to zone-c. No scenario switches that off."""
    values = {}
    if "QUORATE_LOCAL_CLUSTER" in os.environ and len(operator.kubectl.all("nodes")) > 2:
        values["nodeSelector"] = {"topology.kubernetes.io/zone": "zone-c"}
    operator.install(**values)


@pytest.fixture(scope="session")
def operator(testrun_uid):
    if "QUORATE_KUBECONFIG" not in os.environ:
        pytest.fail("no cluster was named; run these with `make e2e-kubernetes`", pytrace=False)
    operator = Operator()
    # The first of the run's processes installs it for all.
    with Path(tempfile.gettempdir(), f"quorate-operator-{testrun_uid}").open("a") as installed:
        fcntl.flock(installed, fcntl.LOCK_EX)
        if os.fstat(installed.fileno()).st_size == 0:
            install(operator)
            installed.write("installed")
    return operator


@pytest.fixture
def reinstalled_operator(operator):
    """For a scenario that changes the installation: it is put back afterwards."""
    yield operator
    install(operator)


@pytest.fixture
def machines():
    if "QUORATE_LOCAL_CLUSTER" not in os.environ:
        pytest.skip("needs the nodes of the local cluster")
    return Machines(Path(os.environ["QUORATE_LOCAL_CLUSTER"]))


@pytest.fixture
def minio(machines, tmp_path, make_ensemble):
    minio = Minio(tmp_path / "minio", make_ensemble().ports.reserve(), CONTROL_PLANE)
    minio.start()
    yield minio
    minio.stop()


@pytest.fixture
def kubectl(operator, request):
    """A namespace of the scenario's own."""
    kubectl = Kubectl(f"quorate-e2e-{secrets.token_hex(3)}")
    kubectl.create_namespace()
    yield kubectl
    if request.node.stash.get(FAILED, False):
        print(Cluster(kubectl).describe())
        lines = [line for line in operator.log().splitlines() if kubectl.namespace in line]
        print("--- operator", *lines[-60:], sep="\n")
    kubectl("delete", "namespace", kubectl.namespace, "--ignore-not-found", "--wait=false")


@pytest.fixture
def cluster(kubectl):
    """Three members, not yet applied, that suit a small and busy machine."""
    spec = {
        "replicas": 3,
        "imagePullPolicy": "Never",
        "resources": {"requests": {"cpu": "20m", "memory": "128Mi"}},
        # Scenarios count elections, so a stalled machine must not cause one.
        "settings": {"failureTimeoutMs": 4000},
    }
    return Cluster(kubectl, spec=spec)


@pytest.fixture
def other_namespace(kubectl):
    """A second namespace, which outlives the first."""
    other = Kubectl(f"{kubectl.namespace}-later")
    other.create_namespace()
    yield other
    print(Cluster(other).describe())
    other("delete", "namespace", other.namespace, "--wait=false")
