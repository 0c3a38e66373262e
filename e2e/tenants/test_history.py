import json

from e2e.tenants.wire import WireClient


def changes(service, *arguments):
    return json.loads(service.quorate.run("history", "--json", *arguments))["changes"]


def test_it_says_who_deleted_a_node(service):
    shop = service.add()
    path, client = f"{shop.root}/config", service.client(shop)
    client.create("/config")
    client.set("/config", b"value")
    client.create("/config-too")
    service.superuser().delete(path)

    rows = [line.split() for line in service.quorate.run("history", path).splitlines()]
    assert rows[0] == ["TIME", "ZXID", "OPERATION", "PATH", "IDENTITY", "ADDRESS", "SESSION"]
    assert [row[2:6] for row in rows[1:]] == [
        ["create", path, f"tenant:{shop.name}", "127.0.0.1"],
        ["setData", path, f"tenant:{shop.name}", "127.0.0.1"],
        ["delete", path, "super:root", "127.0.0.1"],
    ]
    told = service.await_event(operation="delete", path=path)
    assert [rows[3][at] for at in (0, 1, 6)] == [told[key] for key in ("time", "zxid", "session")]


def test_it_covers_a_subtree_and_keeps_the_latest(service):
    shop = service.add()
    client = service.client(shop)
    multi = client.transaction()
    for path in ("/a", "/a/b", "/a/c", "/ab"):
        multi.create(path)
    multi.commit()

    def paths(*flags):
        found = changes(service, f"{shop.root}/a", *flags)
        return [change["path"].removeprefix(shop.root) for change in found]

    assert paths() == ["/a"]
    assert paths("--recursive") == ["/a", "/a/b", "/a/c"]
    assert paths("--recursive", "--limit=2") == ["/a/b", "/a/c"]


def test_it_tells_a_closed_session_from_an_expired_one(make_service):
    service = make_service(voters=1)
    (member,) = service.start().ensemble.members
    client = service.ensemble.client()
    client.create("/closed", ephemeral=True)
    client.stop()
    with WireClient(member.client_port) as silent:
        assert silent.open_session(timeout_ms=4_000)
        assert silent.create_ephemeral("/expired") == 0
    service.await_event(operation="deleteOnSessionExpiry", path="/expired")

    # The log holds the answer, so it needs no trail and outlives the process.
    member.settings["quorate.audit"] = "off"
    member.restart()
    service.start()
    assert changes(service, "/closed")[-1]["operation"] == "deleteOnSessionClose"
    assert changes(service, "/expired")[-1]["operation"] == "deleteOnSessionExpiry"


def test_it_says_when_there_is_nothing_or_the_question_is_wrong(service):
    assert "holds no change to /never" in service.quorate.run("history", "/never")
    assert "is not a node's path" in service.quorate.run("history", "relative", status=2)
    assert "from 1 to" in service.quorate.run("history", "/", "--limit=0", status=2)
