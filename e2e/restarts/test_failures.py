"""Whatever goes wrong, the sockets close while the sessions can still move."""

import select
import shlex
import signal
import subprocess
import sys

import pytest

from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.restarts.site import signal_restart


@pytest.fixture
def site(make_site):
    return make_site()


def assert_moves_its_session(site, client, member):
    assert client.is_closed()
    other = next(it for it in site.ensemble.members if it is not member)
    moved = site.ensemble.client(other, client_id=(client.session, client.password))
    assert moved.client_id[0] == client.session
    assert moved.exists(client.own).ephemeralOwner == client.session


@pytest.mark.parametrize(
    "successor",
    ["exec sleep 600", "exit 1", "exec </dev/null"],
    ids=["hangs", "crashes", "cannot reach the keeper"],
)
def test_the_successor(site, witness, successor):
    member = site.ensemble.start().followers()[0]
    client = witness(member.client_port, "/lock", timeout_ms=6_000)
    site.install(member, successor)

    signal_restart(member)

    try:
        assert_moves_its_session(site, client, member)
    finally:
        member.kill()


def test_the_keeper_answers_too_late(site, witness):
    member = site.ensemble.start().followers()[0]
    client = witness(member.client_port, "/lock", timeout_ms=12_000)
    given_up = f"grep -q 'cannot give' {shlex.quote(str(member.log))}"
    site.install(member, keeper=f"for _ in $(seq 1200); do {given_up} && break; sleep 0.1; done")

    assert site.restart(member) == 0

    assert_moves_its_session(site, client, member)


def test_a_second_restart_waits_until_the_first_has_loaded(make_site, witness):
    site = make_site(voters=1)
    (member,) = site.ensemble.start().members
    client = witness(member.client_port, "/own")
    site.quorate.run("bench", "fill", "--nodes=100000", "--keep", "--server", member.address)

    def has_resumed_three_times():
        signal_restart(member)
        member.check_alive()
        return member.log.read_text().count("resumed the clients' connections") >= 3

    while not has_resumed_three_times():
        assert "connections=0" not in member.log.read_text()
        assert select.select([client.socket], [], [], 0.001)[0] == []

    client.catch_up()


def test_the_member_is_never_started_again(site, witness):
    member = site.ensemble.members[0]
    site.start_keeper(member)
    client = witness(site.ensemble.start().members[0].client_port, "/lock", timeout_ms=6_000)

    member.terminate()

    assert_moves_its_session(site, client, member)
    assert "the member is late" in (member.directory / "keeper.log").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_keeper_ends_while_it_holds_the_sockets(site, witness, number):
    member = site.ensemble.members[0]
    keeper = site.start_keeper(member)
    client = witness(site.ensemble.start().members[0].client_port, "/lock")

    member.terminate()
    keeper.send_signal(number)
    keeper.wait(PATIENCE_S)

    assert_moves_its_session(site, client, member)


def test_without_its_keeper_the_member_serves_on_and_stops_as_ever(site, witness):
    member = site.ensemble.members[0]
    keeper = site.start_keeper(member)
    client = witness(site.ensemble.start().members[0].client_port, "/lock")

    keeper.kill()
    keeper.wait()
    client.catch_up()

    assert member.terminate() == 0
    assert_moves_its_session(site, client, member)


def test_only_the_members_own_successor_gets_the_sockets(site, witness):
    member, other, _ = site.ensemble.members
    site.start_keeper(member)
    client = witness(site.ensemble.start().members[0].client_port, "/lock", timeout_ms=40_000)
    member.terminate()

    other.kill()
    other.host = member.host
    other.start()
    wait_for("the other member to serve", other.mode)
    # The socket's mode would keep this user out by itself.
    (member.directory / "keeper.socket").chmod(0o666)
    member.directory.chmod(0o755)
    ask = (
        "import os, socket; os.seteuid(65534); keeper = socket.socket(socket.AF_UNIX);"
        "keeper.connect('keeper.socket'); assert keeper.recv(10) == b''"
    )
    subprocess.run([sys.executable, "-c", ask], cwd=member.directory, check=True)
    log = member.directory / "keeper.log"
    wait_for("the refusal", lambda: "runs as user 65534" in log.read_text())

    member.start()
    client.catch_up()
