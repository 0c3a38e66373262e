"""An export only reads a stopped member's directories, and takes nothing less than all of them."""

import subprocess

import pytest

from e2e.archive.command import Quorate
from e2e.archive.files import fingerprint
from e2e.harness import tools
from e2e.harness.servers import Server
from e2e.harness.waiting import PATIENCE_S

quorate = Quorate()

FIRST, LAST = b"the first write", b"the last write"


@pytest.fixture
def member(make_ensemble, tmp_path):
    """It runs alone, with a dataLogDir, and its last entry is an acknowledged write."""
    ensemble = make_ensemble(Server.QUORATE, voters=1, settings={"dataLogDir": tmp_path / "log"})
    client = ensemble.start().client(timeout_s=40)
    client.create("/first", FIRST)
    client.create("/last", LAST)
    return ensemble.members[0]


@pytest.fixture
def directories(member):
    return member.data_directory, member.settings["dataLogDir"]


@pytest.fixture
def export(directories, tmp_path):
    data, log = directories
    return "export", data, "--log-dir", log, "--into", tmp_path / "exported"


def exported(tmp_path):
    (snapshot,) = tmp_path.glob("exported/version-2/snapshot.*")
    return snapshot.read_bytes()


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_no_file_is_made_or_changed(member, directories, export, tmp_path, stop):
    getattr(member, stop)()
    for directory in directories:
        for lock in directory.glob("quorate/*.lock"):
            lock.unlink()
    untouched = list(map(fingerprint, directories))

    quorate.run(*export)

    assert list(map(fingerprint, directories)) == untouched
    assert LAST in exported(tmp_path)


def test_a_read_only_mount_is_enough(member, directories, export, tmp_path):
    member.terminate()
    mount = 'mount --bind -o ro "$1" "$1" && mount --bind -o ro "$2" "$2" && shift 2 && "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", *directories]

    binary = tools.built("QUORATE_BINARY", "quorate")
    subprocess.run(
        [*read_only, binary, *export], check=True, env=quorate.environment, timeout=PATIENCE_S
    )

    assert LAST in exported(tmp_path)


DAMAGE = {
    "a bit of the last write": lambda log: log.replace(LAST, b"T" + LAST[1:]),
    "a bit of an earlier write": lambda log: log.replace(FIRST, b"T" + FIRST[1:]),
    "a copy that ends within a write": lambda log: log[: log.index(LAST)],
    "an end that reads as zeros": lambda log: log[: log.index(FIRST)].ljust(len(log), b"\0"),
}


@pytest.mark.parametrize("stop", ["terminate", "kill"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_an_error(member, directories, export, tmp_path, damage, stop):
    getattr(member, stop)()
    (segment,) = (it for it in directories[1].glob("quorate/log-*") if LAST in it.read_bytes())
    segment.write_bytes(DAMAGE[damage](segment.read_bytes()))
    untouched = list(map(fingerprint, directories))

    assert segment.name in quorate.refusal(*export, "--assume-complete")

    assert list(map(fingerprint, directories)) == untouched
    assert not (tmp_path / "exported").exists()


def test_a_forgotten_log_directory_is_an_error(member, tmp_path):
    member.terminate()
    untouched = fingerprint(member.data_directory)

    assert "--log-dir" in quorate.refusal(
        "export", member.data_directory, "--into", tmp_path / "out"
    )

    assert fingerprint(member.data_directory) == untouched


def test_a_running_members_directories_are_refused(export):
    assert "in use" in quorate.refusal(*export)
