"""What a script can rely on from `quorate restore --subtree`."""

import json

import pytest

from e2e.archive.command import Quorate, open_admin_ports
from e2e.shell.command import Exit


@pytest.fixture
def ensemble(make_ensemble):
    return make_ensemble(voters=1)


@pytest.fixture
def quorate(ensemble):
    admin = open_admin_ports(ensemble)
    ensemble.start()
    return Quorate({"QUORATE_ADMIN": admin})


def report_of(quorate, *arguments, status=0):
    """Progress and errors are on standard error, around the JSON."""
    output = quorate.run(*arguments, "--json", status=status)
    return json.JSONDecoder().raw_decode(output, output.index("{"))[0]


def test_a_plan_is_carried_out_only_while_it_overwrites_what_it_showed(ensemble, quorate, tmp_path):
    store, client = tmp_path / "store", ensemble.client()
    client.create("/config/a", b"hunter2", makepath=True)
    quorate.run("backup", "--to", store)
    client.set("/config/a", b"wrong")
    restore = ("restore", "--from", store, "--subtree", "/config", "--revert-newer")

    shown = report_of(quorate, *restore)
    assert shown["nodes"] == [{"action": "set", "path": "/config/a", "bytes": 7}]
    assert (shown["toChange"], shown["made"], shown["unchanged"]) == (1, 0, 1)

    # It has the version that the plan saw, and other data.
    client.delete("/config/a")
    client.create("/config/a")
    client.set("/config/a", b"newer")
    stale = report_of(quorate, *restore, "--yes", "--if-plan", shown["plan"], status=Exit.CONFLICT)
    assert stale["made"] == 0 and "has changed" in stale["error"]
    assert client.get("/config/a")[0] == b"newer"

    assert report_of(quorate, *restore, "--yes", "--if-plan", stale["plan"])["made"] == 1
    assert client.get("/config/a")[0] == b"hunter2"


def test_each_failure_has_its_exit_code(ensemble, quorate, tmp_path):
    store = tmp_path / "store"
    ensemble.client().create("/config")
    quorate.run("backup", "--to", store)
    restore = ("restore", "--from", store, "--yes", "--subtree")

    for arguments, status, cause in [
        (["/config/"], Exit.USAGE, "no slash at its end"),
        (["/zookeeper/quota"], Exit.USAGE, "never put back"),
        (["/absent"], Exit.NOT_FOUND, "no node"),
        (["/config", "--time", "2001-01-01T00:00:00Z"], Exit.NOT_FOUND, "the earliest is"),
        (["/config", "--time", "2999-01-01T00:00:00Z"], Exit.NOT_FOUND, "log ends at"),
    ]:
        assert cause in quorate.run(*restore, *arguments, status=status)
    assert "--admin" in Quorate().run(*restore, "/config", status=Exit.USAGE)
    ensemble.members[0].kill()
    assert "no member serves" in quorate.run(*restore, "/config", status=Exit.UNREACHABLE)


def test_a_clients_write_stops_it_and_is_kept(ensemble, quorate, tmp_path):
    store, client = tmp_path / "store", ensemble.client()
    # Each fills a batch, and the plan that lists them overfills a pipe.
    paths = [f"/config/{name * 140_000}" for name in "ab"]
    for path in paths:
        client.create(path, b"old", makepath=True)
    quorate.run("backup", "--to", store)
    for path in paths:
        client.delete(path)

    with quorate.start("restore", "--from", store, "--subtree", "/config", "--yes") as restore:
        next(line for line in restore.stdout if line.startswith("Read backup"))
        client.create(paths[1], b"newer")
        output = restore.stdout.read()

    assert restore.returncode == Exit.CONFLICT
    made = int(client.exists(paths[0]) is not None)
    assert f"stopped after {made} of 2 changes" in output
    assert client.get(paths[1])[0] == b"newer"
