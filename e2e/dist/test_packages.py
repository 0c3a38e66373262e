"""What `make dist` and `cargo install` give runs far from the checkout."""

import re
import subprocess
import tomllib

import pytest
import yaml
from kazoo.client import KazooClient

from e2e.harness.interactive import InteractiveProgram
from e2e.harness.ports import Ports
from e2e.harness.tools import E2E, REPOSITORY, built
from e2e.harness.waiting import PATIENCE_S

PROGRAMS = ["quorate", "quorate-operator", "kubectl-quorate"]
WORKSPACE = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]
VERSION = WORKSPACE["package"]["version"]


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    output(E2E / "dist" / "build.sh", built("QUORATE_BINARY", "quorate").parent, directory)
    return directory


def assert_work(programs, home):
    """With an empty environment, and in a directory of their own."""
    for program in PROGRAMS:
        assert VERSION in output(programs / program, "--version", env={}, cwd=home)

    ports = Ports()
    port = ports.reserve()
    (home / "zoo.cfg").write_text(
        f"dataDir=data\nclientPort={port}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\n"
    )
    with InteractiveProgram(["env", "-i", "-C", home, programs / "quorate", "serve", "zoo.cfg"]):
        client = KazooClient(f"127.0.0.1:{port}", connection_retry={"max_tries": -1, "backoff": 1})
        client.start(PATIENCE_S)
        client.create("/greeting", b"hello")
        client.stop()
        client.close()
        get = [programs / "quorate", "get", "/greeting", "--server", f"127.0.0.1:{port}"]
        assert output(*get, env={}, cwd=home).strip() == "hello"
    ports.release()


def test_the_tarball_runs_elsewhere(dist, tmp_path):
    output("sha256sum", "--check", "SHA256SUMS", cwd=dist)
    [tarball] = dist.glob(f"quorate-{VERSION}-*.tar.gz")
    output("tar", "-xzf", tarball, cwd=tmp_path)

    assert_work(tmp_path / tarball.name.removesuffix(".tar.gz"), tmp_path)


@pytest.mark.parametrize("chart", ["quorate-operator", "quorate-cluster"])
def test_a_packaged_chart_has_the_programs_version_and_renders_as_its_source(dist, chart):
    package = dist / f"{chart}-{VERSION}.tgz"
    assert yaml.safe_load(output("helm", "show", "chart", package)).get("appVersion") in (
        VERSION,
        None,
    )
    rendered = output("helm", "template", "orders", package)
    assert re.search("^kind: ", rendered, re.MULTILINE)
    assert rendered == output("helm", "template", "orders", REPOSITORY / "charts" / chart)


@pytest.mark.full
@pytest.mark.timeout(7200)
def test_cargo_installs_the_last_commit(tmp_path):
    source = ["--locked", "--git", REPOSITORY.as_uri()]
    output("cargo", "install", *source, "--root", tmp_path, *PROGRAMS, cwd=tmp_path)

    assert_work(tmp_path / "bin", tmp_path)
