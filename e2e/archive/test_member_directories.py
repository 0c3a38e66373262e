"""Import and export take the most advanced member's files, and know when they cannot tell."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from e2e.archive.command import Quorate
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import QUICK_JVM, Server

quorate = Quorate()

WRITES = 20
COMMANDS = {Server.APACHE: "import", Server.QUORATE: "export"}


@dataclass
class Stopped:
    """The dataDirs of three voters, one of which missed the last writes."""

    server: Server
    behind: Path
    follower: Path
    leader: Path

    @property
    def command(self):
        return COMMANDS[self.server]


def leave_one_behind(server, directory):
    with Ensemble(server, directory, jvm_flags=QUICK_JVM if server is Server.APACHE else ()) as it:
        leader = it.start().leader()
        behind, follower = (member for member in it.members if member is not leader)
        # Otherwise the other two disks could acknowledge this write before that one has it.
        follower.freeze()
        it.client(behind).create("/writes")
        follower.thaw()
        behind.kill()
        client = it.client(leader)
        for number in range(WRITES):
            client.create(f"/writes/{number}")
    return Stopped(server, *(member.data_directory for member in (behind, follower, leader)))


@pytest.fixture(scope="module", params=list(Server))
def stopped(request, tmp_path_factory):
    return leave_one_behind(request.param, tmp_path_factory.mktemp("stopped"))


@pytest.fixture
def surviving_writes(stopped, make_ensemble):
    """Moves the data to the other implementation, and counts there."""

    def count(*arguments):
        (other,) = set(Server) - {stopped.server}
        ensemble = make_ensemble(other, voters=1)
        quorate.run(stopped.command, *arguments, "--into", ensemble.members[0].data_directory)
        return len(ensemble.start().client().get_children("/writes"))

    return count


@pytest.fixture
def refusal(stopped, tmp_path):
    def refusal(*arguments):
        printed = quorate.refusal(stopped.command, *arguments, "--into", tmp_path / "refused")
        assert not (tmp_path / "refused").exists()
        return printed

    return refusal


def test_any_majority_yields_every_acknowledged_write(stopped, surviving_writes):
    assert surviving_writes(stopped.behind, stopped.follower) == WRITES


def test_the_order_of_the_directories_does_not_matter(stopped, tmp_path):
    printed = quorate.run(stopped.command, stopped.leader, stopped.behind, "--into", tmp_path / "a")
    assert f"Chose {stopped.leader}." in printed


def test_one_member_of_three_is_taken_only_if_the_user_asserts_it_is_complete(
    stopped, refusal, surviving_writes
):
    for directory in (stopped.behind, stopped.leader):
        printed = refusal(directory)
        assert "2 of the voters 1,2,3" in printed and "--assume-complete" in printed

    assert surviving_writes(stopped.behind, "--assume-complete") == 0


def test_an_environment_variable_can_assert_that_it_is_complete(stopped, tmp_path):
    """The operator's restore does so."""
    assuming = Quorate({"QUORATE_ASSUME_COMPLETE": "true"})
    printed = assuming.run(stopped.command, stopped.leader, "--into", tmp_path / "moved")
    assert "assumed to be complete" in printed


def test_a_member_and_its_copy_are_no_majority(stopped, refusal, tmp_path):
    copy = shutil.copytree(stopped.behind, tmp_path / "copy")
    assert "each member's directory once" in refusal(stopped.behind, copy)


def test_members_of_two_ensembles_are_no_majority(stopped, refusal, tmp_path):
    other = leave_one_behind(stopped.server, tmp_path / "other")
    printed = refusal(stopped.behind, other.leader, "--assume-complete")
    assert "different ensembles" in printed


def test_an_empty_directory_is_named(stopped, refusal, tmp_path):
    (tmp_path / "unmounted").mkdir()
    assert str(tmp_path / "unmounted") in refusal(stopped.behind, tmp_path / "unmounted")
    assert not any((tmp_path / "unmounted").iterdir())


def test_each_data_directory_needs_its_log_directory(stopped, refusal):
    printed = refusal(stopped.behind, stopped.leader, "--log-dir", stopped.behind)
    assert "one for each" in printed


def test_after_an_election_an_import_of_two_asks_who_votes(make_ensemble, tmp_path):
    ensemble = make_ensemble(Server.APACHE, jvm_flags=QUICK_JVM).start()
    ensemble.client().create("/first")
    deposed = ensemble.kill_leader()
    ensemble.client(ensemble.leader()).create("/second")
    for member in ensemble.members:
        member.kill()
    everyone = [member.data_directory for member in ensemble.members]
    two = [deposed.data_directory, next(it for it in everyone if it != deposed.data_directory)]

    assert "--voters 1,2,3" in quorate.refusal("import", *two, "--into", tmp_path / "two")

    printed = quorate.run("import", *two, "--voters", "1,2,3", "--into", tmp_path / "two")
    assert f"Chose {two[1]}." in printed
    quorate.run("import", *everyone, "--into", tmp_path / "three")
