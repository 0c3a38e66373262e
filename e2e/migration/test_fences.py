"""The cut-over leads with a proof, and in no other way."""

import subprocess
import sys

import pytest

from e2e.harness.namespaces import isolated
from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.migration.move import Move


def await_step(move, step):
    return move.await_status(step, lambda it: (it["cutOver"] or {}).get("step") == step)


def test_a_voter_that_is_only_silent_is_not_taken_for_stopped(make_ensemble):
    move = Move(make_ensemble, settings={"syncLimit": "60"}).start()
    client = move.ours.client()
    status = move.await_status("the order of stops", lambda it: it["stopLast"])
    first, last = (move.apache_member(it) for it in (*status["stopFirst"], status["stopLast"]))
    first.kill()
    move.await_status("the stop", lambda it: not it["stopFirst"])

    with move.begin_cut_over("--hold=3s") as command:
        await_step(move, "awaitingStop")
        held = client.create_async("/held")
        last.freeze()
        output = command.communicate(timeout=PATIENCE_S)[0]
    last.thaw()

    assert command.returncode == 1 and "no further voter was seen to be stopped" in output
    assert held.get(timeout=PATIENCE_S) == "/held"
    assert move.apache.client(last).exists("/held") == client.exists("/held")


@pytest.mark.parametrize("mistake", ["a closed port", "another member's name"])
def test_a_voter_that_is_listed_wrongly_is_not_taken_for_stopped(make_ensemble, mistake):
    move = Move(make_ensemble)
    hidden, other = move.apache.start().followers()
    wrong = {
        "a closed port": f"127.0.0.1:{move.apache.ports.reserve()}",
        "another member's name": f"localhost:{other.client_port}",
    }[mistake]
    for member in move.ours.members:
        listed = member.settings["quorate.bridge.servers"]
        member.settings["quorate.bridge.servers"] = listed.replace(
            f"{hidden.address}:", f"{wrong}:"
        )
    move.await_following()
    assert "BLOCKER" in move.quorate.refusal("migrate", "check", move.settings_file())

    other.kill()
    move.quorate.refusal("migrate", "cut-over", "--yes", "--hold=2s", "--wait=2s")

    assert move.status()["phase"] == "following"


def test_a_wait_for_the_last_stop_costs_no_session(make_ensemble):
    move = Move(make_ensemble).start()
    client, states = move.ours.client(timeout_s=10), []
    client.add_listener(states.append)
    move.apache_member(
        move.await_status("a voter", lambda it: it["stopFirst"])["stopFirst"][0]
    ).kill()
    move.await_status("the stop", lambda it: not it["stopFirst"])

    with move.begin_cut_over("--hold=2m") as command:
        await_step(move, "awaitingStop")
        client.create_async("/held")
        assert "would have lost its session" in command.communicate(timeout=PATIENCE_S)[0]

    assert client.retry(client.ensure_path, "/held") and "LOST" not in states


def test_a_voter_that_starts_again_ends_the_cut_over(make_ensemble):
    move = Move(make_ensemble).start()
    first = move.apache_member(
        move.await_status("a voter", lambda it: it["stopFirst"])["stopFirst"][0]
    )
    first.kill()
    move.await_status("the stop", lambda it: not it["stopFirst"])

    with move.begin_cut_over("--hold=2m") as command:
        await_step(move, "awaitingStop")
        first.start()
        assert "started again" in command.communicate(timeout=PATIENCE_S)[0]

    assert move.status()["phase"] == "following"


def test_a_list_that_leaves_voters_out_is_refused_before_any_stop(make_ensemble):
    move = Move(make_ensemble, voters=5)
    move.apache.start()
    leader = move.apache.leader()
    for member in move.ours.members:
        listed = member.settings["quorate.bridge.servers"].split(",")
        listed.sort(key=lambda server: not server.startswith(f"{leader.address}:"))
        member.settings["quorate.bridge.servers"] = ",".join(listed[:3])
    move.ours.start()

    output = move.cut_over(status=1)

    assert "Apache has 5 voters" in output and "Stopping" not in output
    assert "Apache has 5 voters" in move.quorate.refusal("migrate", "check", move.settings_file())


@pytest.mark.parametrize("release", ["3.9", pytest.param("3.4", marks=pytest.mark.full)])
def test_the_disks_of_a_stopped_majority_supply_what_the_bridge_missed(make_ensemble, release):
    move = Move(make_ensemble, release).start()
    ours, theirs = move.ours.client(timeout_s=40), move.apache.client(timeout_s=40)
    ours.create("/mine", ephemeral=True)
    for member in move.ours.members:
        member.kill()
    missed = theirs.exists(theirs.create("/missed", b"acknowledged"))
    disks = (
        "migrate",
        "cut-over",
        "--yes",
        "--fence=disks",
        "--stopped",
        move.apache.connect_string,
    )
    for member in move.apache.members:
        member.kill()
    for member in move.ours.members:
        member.start()
    move.await_status("a leader", lambda it: it["servers"])

    assert "may lack" in move.quorate.refusal(*disks, *move.data_directories()[2:])
    move.quorate.run(*disks, *move.data_directories()[1:])

    assert ours.retry(ours.get, "/missed") == (b"acknowledged", missed)
    assert ours.exists("/mine").ephemeralOwner == ours.client_id[0]


def test_an_apache_that_has_lost_what_the_bridge_served_is_not_followed(make_ensemble):
    move = Move(make_ensemble).start()
    move.apache.kill_leader()
    move.apache.start()
    client = move.await_following() and move.ours.client()
    client.create("/served")
    for member in move.apache.members:
        member.kill()
        (member.data_directory / "version-2").rename(member.directory / "lost")
    # Apache can be back before the leases that it confirmed have run out.
    wait_for("no member to serve", lambda: not any(it.mode() for it in move.ours.members))
    move.apache.start()

    move.await_status("the refusal", lambda it: "another ensemble" in (it["problem"] or ""))

    assert not any(member.mode() for member in move.ours.members)


def test_reconfig_fences_an_apache_whose_processes_are_out_of_reach(request):
    """Apache then dials the new voters, so this runs where those addresses lead nowhere."""
    inner = f"{request.path}::inside_a_network_of_its_own"
    options = ["-p", "no:cacheprovider", "-o", "python_functions=inside_*"]
    subprocess.run([*isolated(), sys.executable, "-m", "pytest", *options, inner], check=True)


def inside_a_network_of_its_own(make_ensemble):
    move = Move(make_ensemble, settings={"reconfigEnabled": "true"}).start()
    ours, stray = move.ours.client(), move.apache.client()
    ours.create("/lock", ephemeral=True)
    states, acknowledged = [], []
    ours.add_listener(states.append)

    def write_on(result=None):
        if result is None or result.successful():
            acknowledged.extend([result.value] if result else [])
            stray.create_async("/stray-", sequence=True).rawlink(write_on)

    write_on()
    wait_for("writes on Apache", lambda: len(acknowledged) > 10)
    move.quorate.run("migrate", "cut-over", "--yes", "--fence=reconfig", "--allow-clients")

    wait_for("Apache to stop serving", lambda: not any(it.mode() for it in move.apache.members))
    ours.sync("/")
    assert {path[1:] for path in acknowledged} <= set(ours.get_children("/"))
    assert ours.set("/lock", b"still mine").ephemeralOwner == ours.client_id[0] and not states
    for member in move.apache.members:
        assert "server.1000002=" in max(member.directory.glob("zoo.cfg.dynamic.*")).read_text()


def test_reconfig_is_refused_by_an_apache_that_has_it_off(make_ensemble):
    move = Move(make_ensemble).start()

    refusal = move.quorate.refusal("migrate", "cut-over", "--yes", "--fence=reconfig")

    assert "reconfigEnabled=false" in refusal
    assert move.ours.client().create("/still-forwarded")
    assert "add --yes" in move.quorate.refusal("migrate", "cut-over")
