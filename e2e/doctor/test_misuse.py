"""One server suffers every misuse that clients can commit, and the doctor must name each."""

import itertools
from contextlib import ExitStack

import pytest
from kazoo.security import make_acl, make_digest_acl

from e2e.doctor.clients import BareClient, repeating
from e2e.doctor.command import APACHES_SETTINGS, FOUND, SETTINGS, examine, run
from e2e.harness.clients import session_of
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server

OWN = [make_digest_acl("app", "secret", all=True)]
LOGIN = {"auth_data": [("digest", "app:secret")], "default_acl": OWN}


def create_all(client, paths, **options):
    for pending in [client.create_async(path, **options) for path in paths]:
        pending.get()


def create_bad_nodes(client):
    for size in (1024, 1025, 2048, 2049):
        client.create(f"/values/{size}", bytes(size), makepath=True)
    client.ensure_path("/1/2/3/4/5/6/7")
    client.create("/values/open", acl=[make_acl("world", "anyone", read=True, write=True)])
    client.create("/values/readable", acl=[*OWN, make_acl("world", "anyone", read=True)])
    client.create("/services/stale", makepath=True)
    create_all(client, ["/services/a", "/services/b"], ephemeral=True)
    for parent in ("/queue", "/growing"):
        client.create(parent)
    create_all(client, ["/queue/job-"] * 1000, sequence=True)


def cause_a_herd_effect(ensemble):
    waiters = [ensemble.client(**LOGIN) for _ in range(4)]
    for waiter in waiters:
        waiter.create("/locks/orders/lock-", ephemeral=True, sequence=True, makepath=True)
    # Only now, since each arrival would use up the watches of those before it.
    for waiter in waiters:
        waiter.get_children("/locks/orders", watch=id)


@pytest.fixture(scope="module", params=list(Server))
def misused(request, tmp_path_factory):
    """The report, and the sessions that it should name."""
    settings = SETTINGS if request.param is Server.QUORATE else APACHES_SETTINGS
    directory = tmp_path_factory.mktemp(request.param)
    with Ensemble(request.param, directory, voters=1, settings=settings) as ensemble:
        (member,) = ensemble.start().members
        client, scanner, leaker = (ensemble.client(**LOGIN) for _ in range(3))
        create_bad_nodes(client)
        cause_a_herd_effect(ensemble)
        hasty, patient = ensemble.client(timeout_s=9), ensemble.client(timeout_s=31)
        numbers = itertools.count()

        def leak(count=5):
            paths = [f"/never/{next(numbers)}" for _ in range(count)]
            for pending in [leaker.exists_async(path, watch=id) for path in paths]:
                pending.get()

        def scan():
            for pending in [scanner.get_children_async("/1" + below) for below in ["", "/2"] * 5]:
                pending.get()

        def change():
            for pending in [client.set_async("/hot", b"") for _ in range(5)]:
                pending.get()

        def open_short_session():
            with BareClient(member.client_port) as visitor:
                assert visitor.open_session()
                visitor.exists("/")
                visitor.close_session()

        leak(1000)
        client.create("/hot", acl=[*OWN, make_acl("world", "anyone", read=True)])
        with ExitStack() as stack:
            watchers = [stack.enter_context(BareClient(member.client_port)) for _ in range(60)]
            for watcher in watchers:
                assert watcher.open_session()
                watcher.add_persistent_watch("/hot")
            with repeating(
                (0.05, leak),
                (0.05, scan),
                (0.05, change),
                (0.02, open_short_session),
                (0.02, lambda: client.create(f"/growing/{next(numbers)}")),
                (2, lambda: [watcher.stay_alive() for watcher in watchers]),
            ):
                report = examine(member.address, "--fail-on=warning", "--rate=5000", window_s=4)
        named = {"scanner": scanner, "leaker": leaker, "hasty": hasty, "patient": patient}
        sessions = {name: session_of(one) for name, one in named.items()}
    return report, sessions


@pytest.mark.parametrize(
    ("id", "severity", "lines"),
    [
        ("large-value", "warning", ["/values/2049 has 2049 bytes"]),
        ("large-value", "advice", ["/values/2048 has", "/values/1025 has"]),
        ("deep-path", "advice", ["/1/2/3/4/5/6/7 is 7 levels deep"]),
        ("world-writable", "warning", ["/values/open lets anyone read, write"]),
        ("open-child", "warning", ["/values/open ", "/values/readable lets anyone read, which"]),
        ("persistent-registration", "warning", ["/services/stale is persistent"]),
        ("sequential-pile", "warning", ["/queue has 1000 sequential children"]),
        ("growing-tree", "warning", [" nodes in ", "/growing has gained"]),
        ("lock-herd", "warning", ["/locks/orders: 3 of 3 waiters"]),
        ("watch-storm", "warning", ["60 for each change", "/hot has 60 watchers"]),
        ("watch-leak", "warning", ["session {leaker} from 127.0.0.1:"]),
        ("tree-scan", "warning", ["session {scanner} from 127.0.0.1:"]),
        ("session-timeout", "warning", ["1 session from 127.0.0.1 with 9 s, such as {hasty}"]),
        ("session-timeout", "advice", ["with 31 s, such as {patient}"]),
    ],
)
def test_the_evidence_names_the_culprit_and_nobody_else(misused, id, severity, lines):
    report, sessions = misused
    evidence = report.evidence(id, severity).splitlines()
    assert len(evidence) == len(lines), report.json
    for line, expected in zip(evidence, lines, strict=True):
        assert expected.format(**sessions) in line


def test_a_session_for_each_request_is_found(misused):
    assert "a second are opened and closed" in misused[0].evidence("session-churn", "warning")


def test_each_finding_says_what_follows_and_what_to_do(misused):
    report, _ = misused
    assert all(finding["consequence"] and finding["fix"] for finding in report.json["findings"])
    assert report.status == FOUND


def test_a_crowded_parent_is_found_within_the_budget(make_ensemble):
    ensemble = make_ensemble(voters=1, settings=SETTINGS).start()
    client = ensemble.client(**LOGIN)
    client.create("/crowd")
    client.create("/z/large", bytes(3000), makepath=True)
    for batch in range(11):
        transaction = client.transaction()
        for index in range(1000):
            transaction.create(f"/crowd/{batch}-{index}")
        transaction.commit()

    before = client.last_zxid
    done = run(ensemble.connect_string, "--window=1s", "--max-nodes=200")
    assert done.returncode == 0
    assert "[crowded-parent]\n    /crowd has 11000 children\n  Consequence: " in done.stdout
    assert "/z/large has 3000 bytes" in done.stdout
    assert "at least 10804 nodes\n    the walk is limited to 200 (--max-nodes)" in done.stdout
    client.exists("/")
    assert client.last_zxid == before + 2, "it writes only its session's opening and closing"
