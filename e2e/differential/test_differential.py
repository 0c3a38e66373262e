"""The same random requests to Apache ZooKeeper and to quorate must get the same answers."""

import os
import subprocess
from pathlib import Path

import pytest
from kazoo.security import make_digest_acl_credential

from e2e.harness.servers import Server

SEED = os.environ.get("DIFFERENTIAL_SEED", "1")

FLAGS = [
    "-Dzookeeper.extendedTypesEnabled=true",
    "-Dzookeeper.enforceQuota=true",
    "-Dzookeeper.DigestAuthenticationProvider.superDigest="
    + make_digest_acl_credential("super", "secret"),
    # A sweep would delete containers at a different moment on each side.
    "-Dznode.container.checkIntervalMs=86400000",
]

OPERATIONS = """
    AddWatch Auth CheckWatches CloseSession Create Create2 CreateContainer CreateTtl Delete Exists
    GetAcl GetAllChildrenNumber GetChildren GetChildren2 GetData GetEphemerals Multi MultiRead Ping
    RemoveWatches Sasl SetAcl SetData SetWatches SetWatches2 Sync WhoAmI
"""
OUTCOMES = """
    AuthFailed BadArguments BadVersion InvalidAcl MarshallingError NoAuth NoChildrenForEphemerals
    NoNode NoWatcher NodeExists NotEmpty QuotaExceeded ReconfigDisabled Unimplemented
    Created Deleted DataChanged ChildrenChanged new resumed expired unanswered
"""


@pytest.fixture
def start(make_ensemble):
    def start_ensemble(server, *flags):
        settings = {"maxSessionTimeout": "600000", "syncLimit": "30"}
        ensemble = make_ensemble(server=server, settings=settings, jvm_flags=[*FLAGS, *flags])
        members = [ensemble.start().leader(), *ensemble.followers()]
        return ",".join(member.address for member in members)

    return start_ensemble


def compare(reference, subject, requests):
    command = ["cargo", "run", "--locked", "--quiet", "--"]
    command += ["--reference", reference, "--subject", subject]
    command += ["--seed", SEED, "--requests", str(requests)]
    result = subprocess.run(
        command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True, check=False
    )
    print(result.stdout)
    return result


@pytest.mark.parametrize(
    "requests",
    [30_000, pytest.param(1_000_000, marks=[pytest.mark.full, pytest.mark.timeout(3600)])],
)
def test_a_follower_answers_as_apache_does(start, server, requests):
    result = compare(start(Server.APACHE), start(server), requests)

    assert result.returncode == 0
    compared = {line.split("\t")[0] for line in result.stdout.splitlines()}
    assert {f"{operation} ok" for operation in OPERATIONS.split()} <= compared
    assert set(OUTCOMES.split()) <= {kind.split()[-1] for kind in compared}


def test_a_server_that_skips_acls_is_caught(start, server):
    result = compare(start(server), start(server, "-Dzookeeper.skipACL=yes"), 30_000)

    assert result.returncode == 1
    assert "differs at message" in result.stdout
