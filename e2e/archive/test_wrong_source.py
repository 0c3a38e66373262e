"""A restore or a compaction must not take the wrong ensemble, tenant, object or key."""

import secrets
import shutil

import pytest

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived, listing
from e2e.archive.command import Quorate, open_admin_ports
from e2e.harness.waiting import wait_for
from e2e.shell.command import Exit
from e2e.tenants.service import Service


def segments(store):
    return sorted(store.glob("*/log/*-*"))


def started(make_ensemble):
    ensemble = make_ensemble(voters=1)
    return Quorate({"QUORATE_ADMIN": open_admin_ports(ensemble)}), ensemble.start().client()


@pytest.fixture
def store(make_ensemble, tmp_path):
    """An archive of a few segments, none of them merged."""
    (quorate, client), store = started(make_ensemble), tmp_path / "store"
    with archiving(quorate, str(store), "--no-compact"):
        wait_for("segments", lambda: client.set("/", b"x") and len(segments(store)) >= 4)
    return store


def test_neither_a_damaged_merge_nor_another_key_spoils_an_archive(store, tmp_path):
    quorate, copy, key = Quorate(), tmp_path / "copy", tmp_path / "key"
    whole = quorate.run("restore", "--from", store, "--into", tmp_path / "before").splitlines()[0]
    key.write_text(secrets.token_urlsafe(32))
    compact = ("backup", "compact", "--older-than", "0s", "--from")
    foreign = ("--encryption-key-file", key, "--allow-unencrypted")
    assert "the first key" in quorate.refusal(*compact, store, *foreign)

    shutil.copytree(store, copy)
    quorate.run(*compact, copy)
    merged = {store / path.relative_to(copy): path for path in segments(copy)}
    new = merged.keys() - segments(store)
    assert new
    for path in new:
        path.write_bytes(merged[path].read_bytes()[:-1])

    assert whole in quorate.run("restore", "--from", store, "--into", tmp_path / "after")


def test_a_subtree_comes_from_its_own_ensemble_and_not_a_namesake(make_ensemble, tmp_path):
    store, name = str(tmp_path / "store"), "--name=shop/orders"
    (production, ours), (staging, theirs) = started(make_ensemble), started(make_ensemble)
    ours.create("/database", b"production")
    theirs.create("/database", b"staging")
    with archiving(production, store, name):
        before_staging = a_moment_between_writes()
        await_archived(production, store, before_staging)
        with archiving(staging, store, name):
            wait_for("both backups", lambda: len(listing(staging, store)["windows"]) == 2)
            moment = a_moment_between_writes()
            ours.delete("/database")
            theirs.delete("/database")

            def both_cover_it():
                ends = [window["to"]["time"] for window in listing(staging, store)["windows"]]
                return all(moment.fromisoformat(end) > moment for end in ends)

            wait_for("both logs", both_cover_it)
    restore = ("restore", "--from", store, name, "--time")
    subtree = ("--subtree=/database", "--yes")

    production.run(*restore, moment.isoformat(), *subtree)

    assert ours.get("/database")[0] == b"production"
    staging.run(*restore, before_staging.isoformat(), *subtree, status=Exit.USAGE)
    assert not theirs.exists("/database")
    new = ("--into", tmp_path / "new")
    assert "several ensembles" in staging.refusal(*restore, moment.isoformat(), *new)


def test_one_tenants_nodes_are_not_put_into_anothers_root(make_ensemble, tmp_path):
    service, store = Service(make_ensemble(voters=1), tmp_path).start(), tmp_path / "store"
    former = service.add()
    service.client(former).create("/secret")
    service.quorate.run("backup", "--to", store)
    service.remove(former, "--delete-data")
    wait_for("the purge", lambda: former.name not in service.register())
    service.quorate.run("tenant", "declare", "rival", "--root", former.root)

    refusal = service.quorate.run(
        "restore", "--from", store, "--subtree", former.root, "--yes", status=Exit.CONFLICT
    )

    assert "is now tenant rival's" in refusal
    assert service.superuser().get_children(former.root) == []
