"""`quorate history` by time and with values, from the members' log and from the archive."""

import base64
import json
import subprocess
from datetime import timedelta

import pytest

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived
from e2e.archive.command import Quorate, open_admin_ports
from e2e.archive.memory_store import URL, MemoryStore
from e2e.archive.steady_writes import INTERVAL, PATH, write_archive
from e2e.harness import web
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server
from e2e.harness.waiting import PATIENCE_S
from e2e.shell.command import Exit

BINARY = b"\xff\x1b[2J\n"


def history(quorate, *arguments, status=0):
    """Standard output alone must be the JSON, whatever the exit code."""
    command = [quorate.binary, "history", "--json", *map(str, arguments)]
    done = subprocess.run(command, env=quorate.environment, capture_output=True, timeout=PATIENCE_S)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def values(found):
    def value(it):
        return it and ("?" if it.get("unknown") else base64.b64decode(it["base64"]))

    return [
        (it["operation"], it["path"], value(it.get("before")), value(it.get("after")))
        for it in found["changes"]
    ]


def moment():
    """No write before or after it falls in the same millisecond."""
    a_moment_between_writes()
    return a_moment_between_writes().isoformat()


class Story:
    """Some nodes are older than the archive, which then sees them change and go."""

    def __init__(self, ensemble, store):
        self.quorate, self.store = Quorate({"QUORATE_ADMIN": open_admin_ports(ensemble)}), store
        client, holder = ensemble.start().client(), ensemble.client()
        self.before_archive = moment()
        client.create("/app/config", b"first", makepath=True)
        client.create("/apple", b"beside it")
        holder.create("/app/lock", b"held", ephemeral=True)
        with archiving(self.quorate, store, "--name=orders"):
            self.start = moment()
            client.set("/app/config", b"second")
            self.middle = moment()
            multi = client.transaction()
            multi.set_data("/app/config", BINARY)
            multi.delete("/app/config")
            multi.commit()
            holder.stop()
            self.end = moment()
            client.create("/app/config", b"x" * 20_000)
            client.delete("/apple")
            await_archived(self.quorate, store, a_moment_between_writes())


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    directory = tmp_path_factory.mktemp("story")
    with Ensemble(Server.QUORATE, directory / "ensemble", voters=1) as ensemble:
        yield Story(ensemble, str(directory / "store"))


@pytest.fixture(params=["members", "archive"])
def source(request, story):
    return [] if request.param == "members" else ["--from", story.store, "--name", "orders"]


def test_a_range_of_time_shows_the_values_before_and_after(story, source):
    def between(since, until, *flags):
        flags = [*source, "--values", "--since", since, "--until", until, *flags]
        return values(history(story.quorate, "/app", "--recursive", *flags))

    assert between(story.start, story.middle) == [("setData", "/app/config", b"first", b"second")]
    ending = [
        ("setData", "/app/config", b"second", BINARY),
        ("delete", "/app/config", BINARY, None),
        ("deleteOnSessionClose", "/app/lock", b"held", None),
    ]
    assert between(story.middle, story.end) == ending
    assert between(story.start, story.end, "--limit=2") == ending[1:]


def test_values_are_shown_as_text_and_only_on_request(story, source):
    said = story.quorate.run("history", "/app/config", "--values", *source)
    assert '  before: "second"\n  after:  "\\xff\\x1b[2J\\n"\n' in said
    assert '" (the first 10485 of 20000 bytes)\n' in said
    (whole,) = history(story.quorate, "/app/config", "--values", "--limit=1", *source)["changes"]
    assert (whole["after"]["text"], whole["after"]["truncated"]) == ("x" * 20_000, False)
    assert {it[2:] for it in values(history(story.quorate, "/", "-r", *source))} == {(None, None)}


def test_no_parameter_gets_values_from_the_plain_route(story):
    port = int(story.quorate.environment["QUORATE_ADMIN"].rpartition(":")[2])
    assert "base64" in web.fetch(port, "/v1/history/values?path=/apple")[1]
    status, text = web.fetch(port, "/v1/history?path=/apple&values=true")
    assert status == 200 and "base64" not in text
    assert web.fetch(port, "/v1/history/values?path=/apple&limit=0")[0] == 400


def test_a_range_that_the_archive_lacks_is_said_to_be_so(story):
    archive, future = ["/apple", "--from", story.store], "2999-01-01T00:00:00Z"
    assert history(story.quorate, *archive, "--since", story.start)["complete"]
    for flags in (["--since", story.before_archive], ["--until", future]):
        found = history(story.quorate, *archive, *flags, status=Exit.DEGRADED)
        assert not found["complete"] and len(found["changes"]) == 1
    said = story.quorate.run("history", *archive, "--until=7d", status=Exit.DEGRADED)
    assert "the archive covers only the time from 20" in said
    # The members' log goes back to the founding.
    assert history(story.quorate, "/apple", "--since=7d")["complete"]


def test_a_member_whose_log_starts_late_says_so_and_takes_values_from_its_snapshot(
    story, make_ensemble
):
    ensemble = make_ensemble(voters=1)
    quorate = Quorate({"QUORATE_ADMIN": open_admin_ports(ensemble)})
    into = ensemble.members[0].data_directory
    quorate.run("restore", "--from", story.store, "--time", story.middle, "--into", into)
    client = ensemble.start().client()
    since = moment()
    client.delete("/app/config")

    found = history(quorate, "/app", "-r", "--values", "--since", since)
    assert values(found) == [("delete", "/app/config", b"second", None)]
    assert not history(quorate, "/app", "--since", story.start, status=Exit.DEGRADED)["complete"]


def test_a_gap_and_an_archive_that_has_ended_are_not_taken_for_silence(make_ensemble):
    with MemoryStore() as store:
        start = write_archive(make_ensemble(voters=1), store, segments=9).start
        quorate, archive = Quorate(store.environment), [PATH, "--from", URL]
        early = ["--since", start.isoformat(), "--until", (start + 2 * INTERVAL).isoformat()]
        assert len(history(quorate, *archive, *early)["changes"]) == 20
        history(quorate, *archive, *early[:2], status=Exit.DEGRADED)

        store.delete(store.segments()[4])
        history(quorate, *archive, *early)
        until = (start + timedelta(seconds=16)).isoformat()
        history(quorate, *archive, "--until", until, status=Exit.DEGRADED)
        history(quorate, *archive, status=Exit.DEGRADED)


def test_each_failure_has_its_exit_code(story, make_ensemble, tmp_path):
    def refusal(status, *arguments, quorate=story.quorate):
        return quorate.run("history", "/app", *arguments, status=status)

    assert "with its zone" in refusal(Exit.USAGE, "--since=yesterday")
    assert "ends before it begins" in refusal(Exit.USAGE, "--since=1h", "--until=2h")
    assert "--from" in refusal(Exit.USAGE, "--name=orders")
    assert "--admin" in refusal(Exit.USAGE, quorate=Quorate())
    assert "no backup" in refusal(Exit.NOT_FOUND, "--from", story.store, "--name=another")
    stopped = open_admin_ports(make_ensemble(voters=1))
    assert "no answer" in refusal(Exit.UNREACHABLE, "--admin", stopped)
