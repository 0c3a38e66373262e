"""A long archived log: fetching ahead, and compaction that is cut off or overtakes a reader."""

import itertools
import json
import threading

import pytest

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived, listing
from e2e.archive.command import Quorate, open_admin_ports
from e2e.archive.memory_store import URL, MemoryStore
from e2e.archive.steady_writes import write_archive
from e2e.harness.waiting import PATIENCE_S, wait_for

SEGMENTS = 100


@pytest.fixture
def store():
    with MemoryStore() as store:
        yield store


@pytest.fixture
def quorate(store):
    return Quorate(store.environment)


@pytest.fixture
def assert_whole(make_ensemble, store, quorate, tmp_path):
    archive, numbers = write_archive(make_ensemble(voters=1), store, SEGMENTS), itertools.count()

    def assert_whole():
        said = quorate.run("restore", "--from", URL, "--into", tmp_path / str(next(numbers)))
        assert f"and {archive.writes} archived entries" in said

    return assert_whole


def compact(quorate, status=0):
    return quorate.run("backup", "compact", "--from", URL, "--json", status=status)


def test_a_restore_has_32_requests_under_way(store, assert_whole):
    first, together = store.segments()[:32], threading.Barrier(32, timeout=PATIENCE_S)
    store.intercept = lambda _, key: key in first and together.wait() < 0
    assert_whole()


@pytest.mark.parametrize("changes", range(3))
def test_a_compaction_that_is_cut_off_loses_nothing(store, quorate, assert_whole, changes):
    made = itertools.count()
    store.intercept = lambda method, _: method != "GET" and next(made) >= changes
    assert "safe to run this again" in compact(quorate, status=1)
    assert_whole()

    store.intercept = lambda *_: False
    compact(quorate)
    assert len(store.segments()) == 2
    assert_whole()


def test_nothing_is_deleted_if_the_store_garbles_the_merged_segment(store, quorate, assert_whole):
    parts = store.segments()

    def garble(method, key):
        if method == "GET" and key in store.segments() and key not in parts:
            store.put(key, store.objects[key][:-1])

    store.intercept = garble
    compact(quorate, status=1)
    assert set(parts) < set(store.segments())


def compact_during(store, quorate, is_the_moment):
    """One request waits until a whole compaction has run."""
    once = threading.Lock()

    def intercept(method, key):
        if is_the_moment(key) and once.acquire(blocking=False):
            compact(quorate)

    store.intercept = intercept


def test_a_restore_outlasts_a_compaction(store, quorate, assert_whole):
    early = store.segments()[10]
    compact_during(store, quorate, lambda key: key == early)
    assert_whole()
    assert len(store.segments()) == 2


def test_a_listing_that_a_compaction_overtakes_shows_no_gap(store, quorate, assert_whole):
    windows, pages = listing(quorate, URL)["windows"], itertools.count()
    store.page_size = 10
    compact_during(store, quorate, lambda key: not key and next(pages) == 3)
    assert listing(quorate, URL)["windows"] == windows
    assert len(store.segments()) == 2


def test_a_head_that_is_first_written_during_a_listing_is_no_damage(store, assert_whole):
    head, pages = f"{store.segments()[0].partition('/')[0]}/log/head.json", itertools.count()
    record = json.dumps({"format": 1, "zxid": "1", "time": "2026-01-01T00:00:00Z"}).encode()
    store.intercept = lambda _, key: not key and next(pages) == 1 and store.put(head, record)
    assert_whole()


def test_a_damaged_segment_is_reported_and_kept(store, quorate, assert_whole):
    damaged = store.segments()[50]
    store.put(damaged, b"damaged, and long enough")
    report, cause = compact(quorate, status=9).split("quorate: ")
    assert json.loads(report) == {"written": 2, "deleted": 98, "unreadable": 1}
    assert damaged in cause and damaged in store.segments()


def test_the_archiver_compacts_by_itself(make_ensemble, store, quorate, tmp_path):
    ensemble, deletions = make_ensemble(voters=1), []
    quorate.environment["QUORATE_ADMIN"] = open_admin_ports(ensemble)
    client = ensemble.start().client()
    store.intercept = lambda method, _: deletions.append(method) if method == "POST" else None
    for flag in ("--no-compact", "--compact-after=0s"):
        with archiving(quorate, URL, flag):
            if flag == "--no-compact":
                wait_for("4 segments", lambda: client.set("/", b"") and len(store.segments()) >= 4)
                assert not deletions
            else:
                wait_for("a compaction", lambda: deletions)
                version = client.set("/", b"last").version
                await_archived(quorate, URL, a_moment_between_writes())

    restored = make_ensemble(voters=1)
    quorate.run("restore", "--from", URL, "--into", restored.members[0].data_directory)
    assert restored.start().client().exists("/").version == version
