"""An ensemble whose volumes are restored from copies keeps its id, and its history forks."""

import json
import shutil

import pytest

from e2e.archive.archiving import listing
from e2e.archive.command import Quorate, open_admin_ports
from e2e.harness.waiting import PATIENCE_S, wait_for

TIMELINE = "00ff00ff00ff00ff"


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(ensemble, prefix, count):
    client = ensemble.client()
    for number in range(count):
        path = client.create(f"/{prefix}-{number}")
    zxid = client.exists(path).czxid
    client.stop()
    return zxid


@pytest.mark.parametrize(
    ("keeps_epoch", "has_log", "evidence"),
    [
        (False, False, "never had"),
        (False, True, "not the ensemble's"),
        (True, True, "the ensemble only"),
    ],
)
def test_a_restored_volume_is_archived_only_on_a_new_timeline(
    make_ensemble, tmp_path, keeps_epoch, has_log, evidence
):
    ensemble, store, copy = make_ensemble(voters=1), tmp_path / "store", tmp_path / "copy"
    quorate, (member,) = Quorate({"QUORATE_ADMIN": open_admin_ports(ensemble)}), ensemble.members
    write(ensemble.start(), "shared", 3)
    old = json.loads(quorate.run("backup", "--to", store, "--json"))["ensemble"]
    shutil.copytree(member.data_directory, copy)
    if keeps_epoch:
        # A member that finds itself in a copy skips many epochs. It cannot tell a block device's
        # snapshot from the original, so here the original files are the ones that come back.
        member.kill()
        copy = member.data_directory.rename(tmp_path / "original")
        shutil.copytree(copy, member.data_directory)
        ensemble.start()

    def follow_until(zxid):
        def is_archived():
            windows = listing(quorate, store)["windows"]
            return int(windows[-1]["to"]["zxid"], 16) >= zxid

        with quorate.start("backup", "follow", "--to", store) as archiver:
            try:
                wait_for("the log to be archived", is_archived)
            finally:
                archiver.terminate()
                archiver.communicate(timeout=PATIENCE_S)

    lost = write(ensemble, "lost", 20)
    if has_log:
        follow_until(lost)
    else:
        quorate.run("backup", "--to", store, "--keep", "1")
    member.kill()
    shutil.rmtree(member.data_directory)
    copy.rename(member.data_directory)
    write(ensemble.start(), "new", 1)
    before = files(store / old)

    for command in (["backup", "--keep", "1"], ["backup", "follow"]):
        said = quorate.refusal(*command, "--to", store)
        assert evidence in said and "--timeline" in said

    report = quorate.run("backup", "--to", store, "--keep", "1", "--timeline", TIMELINE, "--json")
    new = json.loads(report)["ensemble"]
    assert int(new, 16) == int(old, 16) ^ int(TIMELINE, 16)
    quorate.environment["QUORATE_TIMELINE"] = TIMELINE
    follow_until(write(ensemble, "later", 30))
    assert files(store / old) == before
    assert any((store / new).glob("log/0*"))
    drilled = quorate.run("backup", "drill", "--from", store, "--ensemble", new)
    assert drilled.splitlines()[1].endswith("Z")
