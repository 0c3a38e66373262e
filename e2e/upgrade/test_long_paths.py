"""Names that the first release would have refused to create, and must still store."""

import pytest
from kazoo.exceptions import BadArgumentsError

from e2e.harness.waiting import wait_for
from e2e.upgrade.releases import NEW, OLD, command_lines, install, raise_level, restart_on

PATHS = ["/" + "p" * 9_000, "/" + "n" * 1_000_000]


def assert_holds_all(ensemble, member):
    client = ensemble.client(member)
    client.sync("/")
    assert [client.get(path)[0] for path in PATHS] == [b"data", b"data"]


def test_the_first_release_applies_and_loads_long_names(ensemble_of, tmp_path):
    settings = {"snapCount": "20", "quorate.failureTimeoutMs": "4000"}
    ensemble = ensemble_of(NEW, voters=1, observers=1, settings=settings)
    leader, old = ensemble.members
    install(OLD, old)
    _, quorate = command_lines(ensemble, tmp_path)
    client = ensemble.start().client(leader)

    for path in PATHS:
        client.create(path, b"data")
    with pytest.raises(BadArgumentsError):
        client.create(f"{PATHS[0]}/child")
    assert_holds_all(ensemble, old)

    def has_them_in_a_snapshot():
        client.set("/", b"")
        snapshots = old.data_directory.rglob("snapshot*")
        return any(file.stat().st_size > 1_000_000 for file in snapshots if file.is_file())

    wait_for("a snapshot", has_them_in_a_snapshot)
    restart_on(OLD, old)
    assert_holds_all(ensemble, old)

    restart_on(NEW, old)
    raise_level(ensemble, quorate)
    assert client.create(f"{PATHS[0]}/child")
