"""The runbooks' commands, taken from the manual and run as they stand."""

import os
import re
import shutil
import subprocess
import textwrap

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived
from e2e.archive.command import Quorate, open_admin_ports
from e2e.archive.trees import churn, dump
from e2e.harness import tools
from e2e.harness.servers import QUICK_JVM, Server
from e2e.harness.waiting import PATIENCE_S


def steps(page, runbook):
    text = (tools.REPOSITORY / "docs" / page).read_text()
    section = text.split(f"## Runbook: {runbook}\n")[1].split("\n#")[0]
    return [textwrap.dedent(block) for block in re.findall(r"```sh\n(.*?) *```", section, re.S)]


def follow(step, **variables):
    path = f"{tools.built('QUORATE_BINARY', 'quorate').parent}:{os.environ['PATH']}"
    environment = {"PATH": path} | {name: str(value) for name, value in variables.items()}
    return subprocess.check_output(
        ["sh", "-euc", step], env=environment, text=True, timeout=PATIENCE_S
    )


def persistent_nodes(ensemble):
    """The tree, once the session that wrote it has ended."""
    client = ensemble.client()
    client.sync("/")
    nodes = dump(client)
    client.stop()
    return nodes


def write(ensemble, seed):
    client = ensemble.client()
    churn(client, seed, count=300, extended=False)
    client.stop()


def test_a_whole_ensemble_is_restored(make_ensemble, tmp_path):
    show, restore = steps("backup.md", "restore a whole ensemble")
    ensemble, store = make_ensemble(), str(tmp_path / "store")
    quorate = Quorate({"QUORATE_ADMIN": open_admin_ports(ensemble)})
    ensemble.start()
    with archiving(quorate, store):
        write(ensemble, seed=1)
        expected, moment = persistent_nodes(ensemble), a_moment_between_writes()
        write(ensemble, seed=2)
        await_archived(quorate, store, moment)

    for member in ensemble.members:
        member.terminate()
    assert str(moment.year) in follow(show, STORE=store)
    for member in ensemble.members:
        follow(restore, STORE=store, MOMENT=moment.isoformat(), DATA_DIR=member.data_directory)

    assert persistent_nodes(ensemble.start()) == expected


def test_a_subtree_is_put_back(make_ensemble, tmp_path):
    show, restore = steps("backup.md", "put one subtree back")
    ensemble, store = make_ensemble(), str(tmp_path / "store")
    admin = open_admin_ports(ensemble)
    quorate, client = Quorate({"QUORATE_ADMIN": admin}), ensemble.start().client()
    with archiving(quorate, store):
        client.create("/config/database", b"primary", makepath=True)
        moment = a_moment_between_writes()
        client.delete("/config", recursive=True)
        await_archived(quorate, store, moment)

    variables = {"QUORATE_ADMIN": admin, "STORE": store, "MOMENT": moment.isoformat()}
    assert "/config/database" in follow(show, **variables)
    client.sync("/")
    assert not client.exists("/config")

    follow(restore, **variables)
    client.sync("/")
    assert client.get("/config/database")[0] == b"primary"


def test_an_ensemble_moves_in_and_back(make_ensemble, tmp_path):
    ensemble = make_ensemble(server=Server.APACHE, jvm_flags=QUICK_JVM).start()
    for seed, (runbook, server) in enumerate(
        [("the way in", Server.QUORATE), ("the way back", Server.APACHE)]
    ):
        (move,) = steps("import-and-export.md", runbook)
        write(ensemble, seed)
        expected, leader = persistent_nodes(ensemble), ensemble.leader()

        for follower in ensemble.followers():
            follower.kill()
        leader.terminate()
        source = tmp_path / runbook
        for member in ensemble.members:
            shutil.copytree(member.data_directory, source / str(member.id))
        for member in ensemble.members:
            follow(move, SOURCE=source, DATA_DIR=member.data_directory)
            member.server = server

        assert persistent_nodes(ensemble.start()) == expected
