"""Recipes at the end of a parent's sequence numbers. Apache fails these tests."""

import pytest
from kazoo.exceptions import BadArgumentsError, BadVersionError, NotEmptyError

from e2e.archive.command import Quorate
from e2e.clients.counters import Counters, start_with_counters
from e2e.clients.programs import Java
from e2e.doctor.command import SETTINGS, examine
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import apache_classpath
from e2e.harness.waiting import PATIENCE_S

END = 2**31 - 1
ONE_LEFT = Counters(children_created=END - 1)
CURATOR_RECIPES = (
    "InterProcessMutex",
    "InterProcessReadWriteLock",
    "InterProcessSemaphoreMutex",
    "LeaderLatch",
    "LeaderSelector",
)


def wins(lock):
    try:
        return lock.acquire(blocking=False)
    except BadArgumentsError:
        return False


@pytest.mark.parametrize("recipe", ["Lock", "WriteLock"])
def test_a_kazoo_lock_never_has_two_holders(make_ensemble, recipe):
    client = start_with_counters(make_ensemble(voters=1), {"/lock": ONE_LEFT}).client()
    first, *rivals = (getattr(client, recipe)("/lock") for _ in range(10))
    assert wins(first)
    first.release()
    assert sum(map(wins, rivals)) <= 1


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    return Java.compile(apache_classpath(), tmp_path_factory.mktemp("java"), "Contenders")


@pytest.mark.parametrize("left", [1, 0])
def test_no_curator_recipe_has_two_holders(java, make_ensemble, left):
    parents = [*CURATOR_RECIPES, "InterProcessSemaphoreMutex/locks"]
    ensemble = start_with_counters(
        make_ensemble(voters=1), {f"/{name}": Counters(END - left) for name in parents}
    )
    command = java.command(
        "Contenders", ensemble.connect_string, ",".join(CURATOR_RECIPES), str(left)
    )
    with InteractiveProgram(command) as program:
        said = [line for line in program.read_until("^passed$") if line.startswith("holders")]
    assert said == [f"holders of {recipe}: {left}" for recipe in CURATOR_RECIPES]


def test_creates_in_flight_together_get_no_number_twice(make_ensemble):
    ensemble = start_with_counters(make_ensemble(), {"/queue": Counters(children_created=END - 3)})
    client = ensemble.client(ensemble.followers()[0])
    creates = [client.create_async(f"/queue/{name}-", sequence=True) for name in "abcdef"]
    creates[-1].wait(PATIENCE_S)
    expected = ["a-2147483644", "b-2147483645", "c-2147483646"]
    assert sorted(client.get_children("/queue")) == expected

    ensemble.kill_leader()
    ensemble.leader()
    with pytest.raises(BadArgumentsError):
        client.retry(client.create, "/queue/g-", sequence=True)


def test_the_end_is_announced_and_the_way_out_works(make_ensemble):
    nodes = {"/young": Counters(2**30 - 9), "/half": Counters(2**30), "/lock": ONE_LEFT}
    ensemble = start_with_counters(make_ensemble(voters=1, settings=SETTINGS), nodes)
    client, (member,) = ensemble.client(), ensemble.members

    def used():
        (line,) = (line for line in member.word("mntr").splitlines() if "sequence_numbers" in line)
        return float(line.split()[1])

    client.create("/young/", sequence=True)
    assert used() == 0
    for _ in range(3):
        client.create("/half/", sequence=True)
    assert used() == 0.5
    holder = client.Lock("/lock")
    assert wins(holder)
    assert not any(wins(client.Lock("/lock")) for _ in range(3))
    assert used() == 1

    half, last, gone = (line for line in member.log.read_text().splitlines() if "sequence" in line)
    assert 'parent="/half" left=1073741823' in half
    assert 'parent="/lock" left=1' in last
    assert "ERROR a parent has no sequence numbers left" in gone
    report = examine(member.address)
    assert (
        report.evidence("sequence-running-out", "serious") == "/lock has used 100%, and has 0 left"
    )
    assert report.evidence("sequence-running-out", "warning").startswith("/half has used 50%")

    with pytest.raises(NotEmptyError):
        client.delete("/lock")
    holder.release()
    for command in ("rm", "create"):
        Quorate().run(command, "/lock", "--server", member.address)
    assert wins(holder)
    assert holder.node.endswith("0000000000")
    assert used() == 0.5


def test_of_two_writers_that_read_one_version_one_wins(make_ensemble):
    client = start_with_counters(make_ensemble(voters=1), {"/lease": Counters(version=-2)}).client()
    version = client.set("/lease", b"free").version
    client.set("/lease", b"mine", version)
    with pytest.raises(BadVersionError):
        client.set("/lease", b"mine too", version)
