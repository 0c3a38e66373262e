"""An ensemble that is used as docs/good-use.md says, and hard, yields no finding."""

import itertools
from contextlib import suppress

import pytest
from kazoo.exceptions import ConnectionClosedError
from kazoo.security import make_digest_acl

from e2e.doctor.clients import repeating
from e2e.doctor.command import APACHES_SETTINGS, SETTINGS, examine
from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for

LOGIN = {
    "auth_data": [("digest", "shop:secret")],
    "default_acl": [make_digest_acl("shop", "secret", all=True)],
}
# These tell of the machine that runs the test, and may well be true.
HOSTS = {"slow-fsync", "swap", "low-memory", "low-disk"}


@pytest.mark.parametrize(
    ("kind", "settings", "unexamined"),
    [
        pytest.param(Server.QUORATE, SETTINGS, {"unowned-root"}, id="quorate"),
        pytest.param(
            Server.APACHE,
            APACHES_SETTINGS,
            {"unowned-root", "autopurge-off", "swap", "low-disk"},
            id="apache",
            marks=pytest.mark.full,
        ),
    ],
)
def test_locks_registrations_and_watched_settings(make_ensemble, kind, settings, unexamined):
    ensemble = make_ensemble(kind, settings=settings).start()
    clients = [ensemble.client(member, timeout_s=20, **LOGIN) for member in ensemble.members * 2]
    clients[0].create("/shop/settings", bytes(1024), makepath=True)
    for client in clients:
        client.create("/shop/workers/w-", ephemeral=True, sequence=True, makepath=True)
        client.ChildrenWatch("/shop/workers", lambda _: None)
        client.DataWatch("/shop/settings", lambda *_: None)
    turns = itertools.count()

    def work(client):
        with client.Lock("/shop/locks/orders"):
            client.set("/shop/settings", b"%d" % next(turns))

    def create_and_delete():
        clients[0].delete(clients[0].create("/shop/workers/w-", ephemeral=True, sequence=True))

    def run_for_leader(client):
        with suppress(ConnectionClosedError):
            client.Lock("/shop/leader").acquire()

    # The first of these leads, and the others wait behind it all along.
    for client in clients:
        client.handler.spawn(run_for_leader, client)
    contenders = clients[0].Lock("/shop/leader").contenders
    wait_for("the candidates", lambda: len(contenders()) == len(clients))
    with repeating((0.02, create_and_delete), *((0.01, lambda c=c: work(c)) for c in clients)):
        report = examine(ensemble.connect_string, window_s=4)

    assert next(turns) > 10
    assert {id for id, _ in report.found} - HOSTS == set()
    assert {id for gap in report.json["unexamined"] for id in gap["what"].split(", ")} == unexamined
    assert len(report.json["examined"]["members"]) == 3 and report.json["examined"]["nodes"] > 15
