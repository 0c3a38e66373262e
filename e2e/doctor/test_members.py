"""Findings about the members and their hosts, and what the doctor says when it cannot look."""

import os
from contextlib import ExitStack

import pytest
from kazoo.security import make_digest_acl

from e2e.doctor.clients import BareClient, repeating
from e2e.doctor.command import APACHES_SETTINGS, FOUND, SETTINGS, examine, run
from e2e.harness import tools
from e2e.harness.member import Host
from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for

BOTH = [
    pytest.param(Server.QUORATE, SETTINGS, id="quorate"),
    pytest.param(Server.APACHE, APACHES_SETTINGS, id="apache", marks=pytest.mark.full),
]


def standalone(make_ensemble, *enter, **options):
    return make_ensemble(voters=1, hosts=[Host(enter=enter)], **{"settings": SETTINGS, **options})


def with_mounts(script, *arguments):
    """A command prefix, for a process with mounts that nobody else sees."""
    script = f'{script} && shift {len(arguments)} && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "mounts", *arguments]


@pytest.mark.parametrize(("kind", "settings"), BOTH)
def test_an_even_ensemble_loses_one_voter_and_then_its_quorum(make_ensemble, kind, settings):
    ensemble = make_ensemble(kind, voters=4, settings=settings).start()
    leader, (first, second, _) = ensemble.leader(), ensemble.followers()
    first.kill()
    wait_for("the leader to notice", lambda: "zk_synced_followers\t2" in leader.word("mntr"))

    report = examine(ensemble.connect_string)
    assert report.evidence("even-voters", "warning") == "4 voters"
    assert "3 of 4 voters present" in report.evidence("missing-voter", "serious")
    assert "nothing listens" in report.why_not(first.address)
    assert report.status == FOUND

    second.kill()
    wait_for("the leader to give up", lambda: leader.mode() is None)
    report = examine(leader.address, "--timeout=1")
    assert report.evidence("not-serving", "serious") == leader.address
    assert "cannot open a session" in report.why_not("the tree")


def slow_syncs(tmp_path, delay_ms):
    tools.install("strace")
    inject = f"inject=fsync,fdatasync:delay_exit={delay_ms}ms"
    trace = ["-e", "trace=fsync,fdatasync", "-e", inject, "-o", str(tmp_path / "syncs")]
    return ["strace", "--daemonize", "--follow-forks", "--seccomp-bpf", *trace]


@pytest.mark.parametrize(("kind", "settings"), BOTH)
def test_slow_syncs(make_ensemble, tmp_path, kind, settings):
    ensemble = standalone(make_ensemble, *slow_syncs(tmp_path, 80), server=kind, settings=settings)
    client = ensemble.start().client()
    for _ in range(12):
        client.set("/", b"")
    assert "slow-fsync" in dict(examine(ensemble.connect_string).found)


def test_a_follower_that_has_stalled_lags(make_ensemble):
    patient = {"quorate.failureTimeoutMs": "30000", "syncLimit": "60", "initLimit": "60"}
    ensemble = make_ensemble(settings=SETTINGS | patient).start()
    leader, (stalled, _) = ensemble.leader(), ensemble.followers()
    client = ensemble.client(leader)
    stalled.freeze()
    with repeating((0.05, lambda: client.set("/", b""))):
        report = examine(leader.address, window_s=3)
    (line,) = report.evidence("lagging-follower", "warning").splitlines()
    assert line.startswith(f"member {stalled.id} is at zxid ")
    assert "give every member's address" in report.why_not("2 of the 3 members")


def test_a_host_that_runs_out_of_everything(make_ensemble, tmp_path):
    # Filling the machine's memory or swap would hurt its other work, so the kernel's two reports
    # are stand-ins. The disk and the descriptors really run out.
    (tmp_path / "meminfo").write_text("MemTotal: 10240 kB\nMemAvailable: 1536 kB\n")
    (tmp_path / "status").write_text("VmRSS: 4096 kB\nVmSwap: 2048 kB\n")
    (tmp_path / "data").mkdir()
    script = (
        'mount --bind "$1/meminfo" /proc/meminfo && mount --bind "$1/status" /proc/$$/status'
        ' && mount -t tmpfs -o size=200m data "$1/data" && fallocate -l 185M "$1/data/ballast"'
    )
    settings = SETTINGS | {"autopurge.purgeInterval": "0", "dataDir": str(tmp_path / "data")}
    enter = [*with_mounts(script, str(tmp_path)), "prlimit", "--nofile=200"]
    (member,) = standalone(make_ensemble, *enter, settings=settings).start().members
    with ExitStack() as stack:
        while len(os.listdir(f"/proc/{member.process.pid}/fd")) < 110:
            assert stack.enter_context(BareClient(member.client_port)).open_session()
        report = examine(member.address)

    assert "1.5 MiB of 10.0 MiB left" in report.evidence("low-memory", "warning")
    assert "2.0 MiB in swap" in report.evidence("swap", "warning")
    assert " of 200.0 MiB left" in report.evidence("low-disk", "serious")
    assert " of 200 left" in report.evidence("few-descriptors", "warning")
    assert "purgeInterval is 0" in report.evidence("autopurge-off", "warning")
    assert report.status == FOUND


def test_without_a_superuser_it_says_what_it_could_not_see(make_ensemble):
    ensemble = make_ensemble(voters=1, settings=SETTINGS).start()
    client = ensemble.client(timeout_s=9, auth_data=[("digest", "app:secret")])
    client.create("/private", acl=[make_digest_acl("app", "secret", all=True)])
    client.create("/private/large", bytes(3000))

    for login, why in [({"user": None}, "no superuser's"), ({"password": "x"}, "not a superuser")]:
        report = examine(ensemble.connect_string, **login)
        assert not {"session-timeout", "large-value"} & set(dict(report.found))
        assert why in report.why_not("session-timeout")
        assert "cons is not in 4lw.commands.whitelist" in report.why_not("tree-scan")
        assert "may not read" in report.why_not("/private")
    assert {"session-timeout", "large-value"} <= set(dict(examine(ensemble.connect_string).found))

    (member,) = ensemble.members
    for request in ("\n", "{}\n", "x" * 5000, '{"version":2,"credential":"","withWatches":true}\n'):
        assert member.word(f"exam{request}").startswith('{"refused":')


def test_a_server_that_is_not_there_is_an_error(make_ensemble):
    address = make_ensemble(voters=1).connect_string
    done = run(address, "--timeout=1")
    assert done.returncode not in (0, FOUND) and address in done.stderr and not done.stdout
    assert "from 1s to 24h" in run(address, "--window=0s").stderr
