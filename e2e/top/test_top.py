"""`quorate top` names the culprit that each test has planted."""

import json
import subprocess

import pytest

from e2e.archive.command import Quorate
from e2e.console.site import Site, request
from e2e.harness.clients import session_of
from e2e.harness.member import Host
from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.top.load import delaying, running

USAGE, UNREACHABLE, DEGRADED = 2, 3, 9
ZONES = ["a", "b", "c"]
PATIENT = {"quorate.failureTimeoutMs": "600000", "syncLimit": "300"}


def quorate(site, *members):
    addresses = [it.settings["quorate.admin.address"] for it in members or site.ensemble.members]
    return Quorate({"QUORATE_ADMIN": ",".join(addresses)})


def top(site, *arguments, seconds=1, members=(), status=0):
    """The report, and what was said on standard error."""
    program = quorate(site, *members)
    command = [program.binary, "top", "--json", f"--seconds={seconds}", *arguments]
    ran = subprocess.run(
        command, env=program.environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    print(ran.stdout, ran.stderr)
    assert ran.returncode == status
    return json.loads(ran.stdout), ran.stderr


def names(rows):
    return [row["name"] for row in rows]


def lead_with(site, member):
    quorate(site).run("ensemble", "handover", f"--to={member.id}")
    wait_for("the new leader", lambda: site.ensemble.current_leader() is member)
    site.ensemble.start()


def test_the_busiest_session_tenant_and_path_are_found_on_any_member(make_ensemble):
    site = Site(make_ensemble, ZONES)
    first, second, third = site.ensemble.members
    site.add_tenant("shop", "/shop")
    site.add_tenant("bank", "/bank")
    site.ensemble.client(second).sync("/")
    site.ensemble.client(third).sync("/")
    reader, writer = site.client("shop", second), site.client("bank", third)
    reader.create("/shop/hot")
    writer.create("/bank/queue")
    site.client(member=first)

    def read():
        for reply in [reader.get_async("/shop/hot") for _ in range(200)]:
            reply.get()

    def enqueue():
        writer.delete(writer.create("/bank/queue/job-", sequence=True))

    def both_at_work():
        report, _ = top(site)
        return report if len(report["tenants"]) == 2 else None

    with running(read, enqueue):
        report = wait_for("both clients to be counted", both_at_work)
        by_writes, _ = top(site, "--sort=writes", "--limit=1", seconds=2)
        text = quorate(site).run("top", "--seconds=1")

    sessions = {row["session"]: row for row in report["sessions"]}
    assert sessions.keys() == {session_of(reader), session_of(writer)}
    hot = sessions[session_of(reader)]
    assert (hot["member"], hot["identity"], hot["writesPerSecond"]) == (2, "tenant:shop", 0)
    assert hot["address"].startswith("127.0.0.1:")
    assert hot["readsPerSecond"] == pytest.approx(report["total"]["readsPerSecond"])
    assert names(report["paths"])[0] == "/shop/hot"
    assert report["paths"][0]["readsPerSecond"] == pytest.approx(hot["readsPerSecond"], rel=0.25)
    assert [row["session"] for row in by_writes["sessions"]] == [session_of(writer)]
    assert (names(by_writes["tenants"]), names(by_writes["parents"])) == (["bank"], ["/bank/queue"])
    assert all(it in text for it in [session_of(reader), "tenant:shop", "/shop/hot", "/bank/queue"])

    report, said = top(site, members=[first, first, third], status=DEGRADED)
    assert ([it["id"] for it in report["members"]], report["missing"]) == ([1, 3], [2])
    assert "lack member 2" in said
    assert (report["sessions"], report["write"]) == ([], None)


def test_slow_disks_are_blamed_only_when_the_quorum_needs_one(make_ensemble, tmp_path):
    hosts = [delaying("fdatasync", 250, tmp_path / "trace"), Host(), Host()]
    site = Site(make_ensemble, ZONES, hosts=hosts, settings=PATIENT)
    slow, fast, leader = site.ensemble.members
    lead_with(site, leader)
    client = site.client(member=leader)

    with running(lambda: client.set("/", b"")):
        report, _ = top(site, seconds=2)
        disks_ms = [member["waits"]["diskMs"] for member in report["members"]]
        assert report["write"]["diskMs"] <= max(disks_ms[1:])
        assert disks_ms[0] > 100

        fast.kill()
        report, said = top(site, seconds=2, status=DEGRADED)
    write = report["write"]
    assert (write["bottleneck"], write["slowestDisks"]) == ("disk", [slow.id])
    assert f"{fast.settings['quorate.admin.address']}: no answer" in said


@pytest.mark.full
def test_a_slow_network_is_blamed_on_the_quorum(make_ensemble, tmp_path):
    hosts = [delaying("sendto", 150, tmp_path / f"trace-{id}") for id in (1, 2)]
    site = Site(make_ensemble, ZONES, hosts=[*hosts, Host()], settings=PATIENT)
    lead_with(site, site.ensemble.members[2])
    client = site.client(member=site.ensemble.members[2])
    with running(lambda: client.set("/", b"")):
        assert top(site, seconds=2)[0]["write"]["bottleneck"] == "quorum"


@pytest.mark.full
def test_a_rate_limit_is_blamed_on_a_queue(make_ensemble):
    site = Site(make_ensemble)
    site.add_tenant("shop", "/shop", limits={"requestsPerSecond": {"max": 2}})
    client = site.client("shop")
    for _ in range(4):
        client.set("/shop", b"")
    with running(lambda: client.set("/shop", b"")):
        report, _ = top(site, seconds=2)
    assert report["write"]["bottleneck"] == "queue"
    assert report["tenants"][0]["latencyMs"] > report["write"]["totalMs"] / 2


@pytest.mark.full
def test_frozen_members_are_named_and_so_is_the_write_that_waits_for_them(make_ensemble):
    site = Site(make_ensemble, ZONES, settings=PATIENT)
    leader, followers = site.ensemble.leader(), site.ensemble.followers()
    client = site.client(member=leader)
    for member in followers:
        member.freeze()
    write = client.set_async("/", b"")

    report, said = top(site, status=DEGRADED)
    assert report["missing"] == [member.id for member in followers]
    assert names(report["silent"]) == [it.settings["quorate.admin.address"] for it in followers]
    assert said.count("timed out") == 2
    assert report["members"][0]["waits"]["outstandingWrites"] == 1
    assert report["write"]["bottleneck"] == "quorum"

    for member in followers:
        member.thaw()
    write.get()


def test_a_script_can_tell_bad_usage_from_an_ensemble_that_is_down(make_ensemble):
    site = Site(make_ensemble)
    status, refusal = request(site.port(of="admin"), "GET", "/v1/activity?seconds=61")
    assert (status, refusal["message"]) == (400, "seconds must be from 1 to 60")
    assert "--admin" in Quorate().run("top", status=USAGE)

    site.first.kill()
    report, said = top(site, status=UNREACHABLE)
    assert (report["members"], len(report["silent"])) == ([], 1)
    assert "no member could be measured" in said
