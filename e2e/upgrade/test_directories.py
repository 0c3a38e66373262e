"""Which release opens which data directory."""

import pytest
from kazoo.exceptions import NoAuthError, QuotaExceededError

from e2e.archive.trees import churn, dump
from e2e.harness.clients import digest
from e2e.harness.waiting import PATIENCE_S
from e2e.upgrade.releases import (
    NEW,
    OLD,
    await_level,
    await_synced,
    command_lines,
    install,
    raise_level,
)

SETTINGS = {"snapCount": "200", "extendedTypesEnabled": "true", "maxSessionTimeout": "600000"}
LONG_SESSION_S = 600

shapes = pytest.mark.parametrize(
    ("voters", "has_log_directory"), [(1, False), (3, True)], ids=["standalone", "three"]
)


@pytest.fixture
def ensemble(ensemble_of, voters, has_log_directory):
    ensemble = ensemble_of(OLD, voters=voters, settings=SETTINGS)
    if has_log_directory:
        for member in ensemble.members:
            member.settings["dataLogDir"] = str(member.directory / "log")
    return ensemble


def stop_all(ensemble, ending):
    for member in ensemble.members:
        getattr(member, ending)()


def start_all(ensemble, release):
    install(release, *ensemble.members)
    ensemble.start()


def files(member):
    paths = [*member.directory.glob("data/**/*"), *member.directory.glob("log/**/*")]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@shapes
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_at_level_1_each_release_opens_what_the_other_left(ensemble, tmp_path, ending):
    command_lines(ensemble, tmp_path)
    client = ensemble.start().client(timeout_s=LONG_SESSION_S)
    session = client.client_id

    for seed, release in enumerate([NEW, OLD, NEW]):
        churn(client, seed, count=600)
        expected = dump(client)
        stop_all(ensemble, ending)

        start_all(ensemble, release)

        for member in ensemble.members:
            assert dump(ensemble.client(member)) == expected
        client.retry(client.sync, "/")
        assert client.client_id == session
    await_level(ensemble, 1)


@shapes
def test_tenants_keep_their_roots_passwords_and_limits(ensemble, tmp_path):
    old, new = command_lines(ensemble, tmp_path)
    ensemble.start()
    (tmp_path / "password").write_text("a-password-of-some-length\n")
    old.run(
        *("tenant", "declare", "billing", "--root", "/billing", "--limit", "nodes=1"),
        *("--owner", "billing@example.com", "--purpose", "Locks"),
        *("--password-file", tmp_path / "password"),
    )
    login = digest("billing", "a-password-of-some-length")
    ensemble.client(**login).create("/billing/rate", b"7")
    stop_all(ensemble, "terminate")

    start_all(ensemble, NEW)
    raise_level(ensemble, new)

    assert ensemble.client(**login).get("/billing/rate")[0] == b"7"
    with pytest.raises(NoAuthError):
        ensemble.client().get("/billing/rate")
    with pytest.raises(QuotaExceededError):
        ensemble.client(**login).create("/billing/one-too-many")


@shapes
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_at_level_2_the_old_release_refuses_the_directory_and_changes_nothing(
    ensemble, tmp_path, ending
):
    _, quorate = command_lines(ensemble, tmp_path)
    client = ensemble.start().client(timeout_s=LONG_SESSION_S)
    churn(client, seed=7, count=600)
    expected = dump(client)
    stop_all(ensemble, "terminate")
    start_all(ensemble, NEW)
    raise_level(ensemble, quorate)
    # Its peers run on, so a member that took its files for corrupt would replace them.
    member = ensemble.members[0]
    await_synced(member)
    getattr(member, ending)()
    before = files(member)

    install(OLD, member)
    member.start()

    assert member.process.wait(PATIENCE_S) == 1
    member.kill()
    assert "a newer quorate wrote" in member.log_tail(1)
    assert files(member) == before
    start_all(ensemble, NEW)
    assert dump(ensemble.client(member)) == expected
