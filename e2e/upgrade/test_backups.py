"""Encrypted backups and archived logs, written by one release and read by the other."""

import pytest

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived, listing
from e2e.archive.trees import churn, dump
from e2e.upgrade.releases import (
    NEW,
    OLD,
    await_level,
    command_lines,
    leader_last,
    raise_level,
    restart_on,
)

SETTINGS = {"extendedTypesEnabled": "true", "quorate.failureTimeoutMs": "4000"}


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "store")


@pytest.fixture
def restored(make_ensemble, store):
    def tree_at(moment, quorate):
        ensemble = make_ensemble(voters=1, settings=SETTINGS)
        ensemble.members[0].binary = quorate.binary
        into = ensemble.members[0].data_directory
        quorate.run("restore", "--from", store, "--time", moment.isoformat(), "--into", into)
        return dump(ensemble.start().client())

    return tree_at


def write_and_archive(ensemble, quorate, store, seed):
    """Returns a moment that the archive covers, and the tree as it then was."""
    client = ensemble.client()
    churn(client, seed, count=300)
    # A restore ends every session, and with it the ephemeral nodes.
    client.restart()
    tree, moment = dump(client), a_moment_between_writes()
    client.create(f"/after-{seed}")
    await_archived(quorate, store, moment)
    return moment, tree


def test_one_archive_spans_the_upgrade_and_restores_to_either_side_of_it(
    ensemble_of, store, restored, tmp_path
):
    ensemble = ensemble_of(OLD, settings=SETTINGS)
    old, new = command_lines(ensemble, tmp_path)
    client = ensemble.start().client()
    churn(client, seed=1, count=300)
    client.restart()
    with archiving(old, store):
        before = write_and_archive(ensemble, old, store, seed=2)
    assert "/after-2" in new.run("history", "/after-2")
    for flag in ("--since=1h", "--values"):
        assert "upgrade it" in new.refusal("history", "/after-2", flag)
    assert "digest matches" in new.run("backup", "drill", "--from", store)

    with archiving(new, store):
        for member in leader_last(ensemble):
            restart_on(NEW, member)
        between = write_and_archive(ensemble, new, store, seed=3)
        raise_level(ensemble, new)
        after = write_and_archive(ensemble, new, store, seed=4)

    # Going back must stay possible, so the old release has to read what the new one has merged.
    assert "Wrote 0" not in new.run("backup", "compact", "--from", store, "--older-than=0s")
    found = listing(new, store)
    assert (len(found["backups"]), len(found["windows"])) == (1, 1)
    new.run("backup", "verify", "--from", store)
    for moment, tree in (before, between, after):
        assert restored(moment, new) == tree
    for moment, tree in (before, between):
        assert restored(moment, old) == tree
    assert "cannot read" in old.refusal("restore", "--from", store, "--into", tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_a_backup_is_the_way_back_from_level_2(ensemble_of, store, tmp_path):
    ensemble = ensemble_of(NEW, voters=1, settings=SETTINGS)
    old, new = command_lines(ensemble, tmp_path)
    await_level(ensemble.start(), 2)
    client = ensemble.client()
    churn(client, seed=5, count=300)
    client.restart()
    tree = dump(client)
    new.run("backup", "--to", store)

    earlier = ensemble_of(OLD, voters=1, settings=SETTINGS)
    old.run("restore", "--from", store, "--into", earlier.members[0].data_directory)

    assert dump(earlier.start().client()) == tree
