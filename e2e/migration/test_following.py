"""While Apache leads, both sides show one tree."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kazoo.exceptions import NoAuthError, NodeExistsError, RolledBackError
from kazoo.security import make_digest_acl

from e2e.archive.trees import Special, churn, dump
from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.migration.move import Move

STATS = "/zookeeper/quota/a/zookeeper_stats"


def assert_same_tree(theirs, ours, release="3.9"):
    expected, found = dump(theirs), dump(ours)
    # Apache's running count may drift, and ZooKeeper 3.4 has no /zookeeper/config to count.
    ignored = {STATS: None} | ({"/zookeeper": None} if release == "3.4" else {})
    assert found | ignored == expected | ignored


@pytest.mark.parametrize("release", ["3.9", "3.8", "3.4"])
def test_a_tree_that_changes_during_the_move_arrives_whole(make_ensemble, release):
    extended = release != "3.4"
    flags = ["-Dznode.container.checkIntervalMs=100000000"]
    move = Move(make_ensemble, release, flags=flags)
    theirs = move.apache.start().client()
    theirs.create("/ballast")
    ballast = [theirs.create_async(f"/ballast/{number}", b"x" * 4000) for number in range(1500)]
    ballast[-1].get(timeout=PATIENCE_S)
    theirs.create("/zookeeper/quota/a/zookeeper_limits", b"count=100000,bytes=-1", makepath=True)
    theirs.create(STATS, b"count=0,bytes=0")
    attached = threading.Event()

    def churn_until_attached():
        for seed in range(10_000):
            passer_by = move.apache.client()
            churn(passer_by, seed, count=150, extended=extended)
            passer_by.stop()
            if attached.is_set():
                return

    with ThreadPoolExecutor() as threads:
        churning = threads.submit(churn_until_attached)
        try:
            ours = move.ours.start().client()
            churn(ours, seed=1, count=500, extended=extended)
        finally:
            attached.set()
        churning.result()

    assert_same_tree(theirs, ours, release)
    assert move.status()["digestMismatches"] == 0
    before, session = dump(ours), ours.client_id
    theirs.stop()
    move.cut_over()
    after = dump(ours)
    assert {path: node[:1] for path, node in after.items() if path != STATS}.items() <= {
        path: node[:1] for path, node in before.items()
    }.items()
    assert ours.client_id == session
    assert ours.set("/ballast", b"led").mzxid >> 32 > 1000


def test_clients_on_both_sides_share_one_history(make_ensemble):
    move = Move(make_ensemble, observers=1).start()
    theirs, ours = move.apache.client(), move.ours.client(move.ours.followers()[0])

    events = []
    ours.exists("/greeting", events.append)
    theirs.create("/greeting", b"from Apache")
    wait_for("the watch", lambda: events)
    assert ours.get("/greeting") == theirs.get("/greeting")

    with pytest.raises(NodeExistsError):
        ours.create("/greeting")
    transaction = ours.transaction()
    transaction.create("/undone")
    transaction.create("/greeting")
    assert [type(it) for it in transaction.commit()] == [RolledBackError, NodeExistsError]

    theirs.create("/secret", acl=[make_digest_acl("ada", "lovelace", all=True)])
    with pytest.raises(NoAuthError):
        ours.set("/secret", b"anonymous")
    ours.add_auth("digest", "ada:lovelace")
    written = ours.set("/secret", b"known")
    assert ours.last_zxid == written.mzxid

    with ours.Lock("/lock"):
        assert not theirs.Lock("/lock").acquire(blocking=False)
    assert theirs.Lock("/lock").acquire(blocking=False)
    assert not ours.Lock("/lock").acquire(blocking=False)

    status = move.await_status(
        "Apache's client", lambda it: sum(s["clients"] or 0 for s in it["servers"]) == 1
    )
    assert status["guessableSessions"] == 2
    refusal = move.quorate.refusal("tenant", "declare", "billing", "--root", "/billing")
    assert "Apache ZooKeeper still leads" in refusal
    assert "still leads" in move.quorate.refusal(
        "backup", "--to", move.ours.members[0].directory / "backups"
    )

    theirs.stop()
    move.cut_over()
    move.ours.client()
    assert move.status()["guessableSessions"] == 1
    ours.stop()
    move.await_status("the last one to end", lambda it: it["guessableSessions"] == 0)
    move.quorate.run("tenant", "declare", "billing", "--root", "/billing")


def test_a_wrong_digest_of_apaches_own_making_disturbs_nobody(make_ensemble):
    move = Move(make_ensemble).start()
    ours, states = move.ours.client(), []
    ours.add_listener(states.append)

    # For a container's opcode with plain flags, Apache computes the digest of a plain node.
    theirs = move.apache.client()
    result = theirs.handler.async_result()
    theirs._call(Special(19, "/odd", 0), result)
    result.get(timeout=PATIENCE_S)

    ours.sync("/")
    assert ours.exists("/odd") == theirs.exists("/odd")
    assert (states, move.status()["digestMismatches"]) == ([], 0)


def test_no_client_can_take_the_bridges_own_session(make_ensemble):
    move = Move(make_ensemble).start()
    session, multiplier = 0x7F00_7175_6F72_6174, 0x5DEECE66D
    state, password = session ^ 0xB3415C00 ^ multiplier, b""
    for _ in range(4):
        state = state * multiplier + 11
        password += ((state >> 16) % 2**32).to_bytes(4, "little")

    client = move.ours.client(client_id=(session, password))

    assert client.client_id[0] != session
