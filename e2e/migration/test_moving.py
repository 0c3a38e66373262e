"""Applications that hold locks and watches while they are moved."""

import pytest

from e2e.archive.trees import churn
from e2e.harness.waiting import wait_for
from e2e.migration.applications import applications
from e2e.migration.move import Move


def test_the_move_the_way_back_and_the_move_again(make_ensemble, balance, tmp_path):
    move = Move(make_ensemble)
    move.apache.start()
    first, second = balance(move.apache.members), balance(move.apache.members)

    with applications([first.address, second.address, first.address], tmp_path) as running:
        move.ours.start()
        first.point_at(move.ours.members)
        running.check()
        assert running.disconnections() == [1, 0, 1]
        refusal = move.cut_over("--wait=1s", status=1)
        assert "Waiting for the clients of" in refusal and "Stopping" not in refusal

        move.quorate.run("migrate", "abort")
        wait_for("no member to serve", lambda: not any(it.mode() for it in move.ours.members))
        first.point_at(move.apache.members)
        running.check()

        move.quorate.run("migrate", "resume")
        move.await_following()
        first.point_at(move.ours.members)
        second.point_at(move.ours.members)
        running.check()
        before = running.disconnections()
        output = move.cut_over()
        running.check()
        assert "no proof" in output or running.disconnections() == before

    assert all(member.process is None for member in move.apache.members)
    assert "only way back" in move.quorate.refusal("migrate", "abort")


@pytest.mark.parametrize("release", ["3.9", pytest.param("3.8", marks=pytest.mark.full)])
def test_the_move_with_both_leaders_killed(make_ensemble, balance, tmp_path, release):
    move = Move(make_ensemble, release).start()
    first, second = balance(move.ours.members), balance(move.apache.members)

    with applications([first.address, second.address, first.address], tmp_path) as running:
        for ensemble in move.apache, move.ours:
            ensemble.kill_leader()
            running.check()
            ensemble.start()
        second.point_at(move.ours.members)
        running.check()

        # Ours dies with writes held and one voter of Apache's stopped.
        with move.begin_cut_over() as command:
            stop_first = move.await_status("a voter", lambda it: it["stopFirst"])["stopFirst"]
            wait_for("the word to stop it", lambda: "Stop " in command.stdout.readline())
            move.apache_member(stop_first[0]).kill()
            move.await_status(
                "the hold", lambda it: (it["cutOver"] or {}).get("step") == "awaitingStop"
            )
            move.ours.kill_leader()
            assert command.wait() == 1
        running.check()
        assert move.await_following()["phase"] == "following"

        move.cut_over("--stopped", stop_first[0])
        move.ours.kill_leader()
        running.check()


def test_a_bridge_that_was_away_for_long_takes_a_snapshot_and_keeps_its_sessions(make_ensemble):
    move = Move(make_ensemble, flags=["-Dzookeeper.forceSnapshotSync=true"]).start()
    theirs, ours = move.apache.client(), move.ours.client(timeout_s=40)
    ours.create("/mine", ephemeral=True)
    theirs.create("/gone/below", makepath=True)

    for member in move.ours.members:
        member.kill()
    theirs.delete("/gone", recursive=True)
    churn(theirs, seed=1, count=300)
    move.await_following()

    assert ours.retry(ours.exists, "/mine").ephemeralOwner == ours.client_id[0]
    assert sorted(ours.get_children("/")) == sorted(theirs.get_children("/"))
    assert ours.exists("/") == theirs.exists("/")
    assert move.status()["digestMismatches"] == 0


def test_a_lock_holder_hears_of_a_frozen_apache_before_its_session_could_expire(make_ensemble):
    move = Move(make_ensemble, settings={"syncLimit": "60"}).start()
    holder, states = move.ours.client(timeout_s=6), []
    holder.add_listener(states.append)
    holder.create("/lock", ephemeral=True)
    leader, followers = move.apache.leader(), move.apache.followers()

    # The leader still answers, and has no quorum: its followers could be electing another.
    for follower in followers:
        follower.freeze()
    wait_for("the holder to be suspended", lambda: states)

    assert "Mode: leader" in leader.word("srvr")
