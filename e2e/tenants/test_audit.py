import re
from datetime import UTC, datetime, timedelta

import pytest
from kazoo.exceptions import BadVersionError, InvalidACLError, NoAuthError
from kazoo.security import make_acl, make_digest_acl, make_digest_acl_credential

from e2e.harness.clients import session_of
from e2e.harness.waiting import wait_for
from e2e.tenants.service import SUPERUSER, trail_of


def test_a_write_is_audited_once_by_the_member_that_received_it(service, member):
    shop = service.add()
    client, path = service.client(shop, member), f"{shop.root}/node"
    _, stat = client.create("/node", include_data=True)
    client.get("/node")
    client.set("/node", b"")
    client.set_acls("/node", [make_acl("world", "anyone", read=True)])
    client.delete("/node")
    service.await_event(operation="delete", path=path)

    events = service.events(path=path)
    assert [event["operation"] for event in events] == ["create", "setData", "setAcl", "delete"]
    assert events[2]["acl"] == "world:anyone:r"
    time = datetime.fromisoformat(events[0].pop("time"))
    assert abs(time - datetime.fromtimestamp(stat.created, UTC)) < timedelta(milliseconds=1)
    assert events[0] == {
        "audit": 1,
        "member": member.id,
        "identity": f"tenant:{shop.name}",
        "address": "127.0.0.1",
        "session": session_of(client),
        "operation": "create",
        "path": path,
        "mode": "persistent",
        "zxid": f"{stat.czxid:#x}",
        "result": "ok",
    }


def test_a_long_path_is_audited_whole(service):
    shop, name = service.add(), "p" * 9_000
    service.client(shop).create(f"/{name}")

    service.await_event(operation="create", path=f"{shop.root}/{name}")


def test_a_multi_has_a_line_for_each_change_or_one_for_its_refusal(service):
    shop = service.add()
    client = service.client(shop)
    for last in ("/a", "/absent"):
        multi = client.transaction()
        multi.create("/a")
        multi.create("/n-", sequence=True)
        multi.delete(last)
        multi.commit()
    service.await_event(identity=f"tenant:{shop.name}", result="NoNode")

    events = service.events(identity=f"tenant:{shop.name}", multi=True)
    assert [(event["operation"], event.get("mode"), event["result"]) for event in events] == [
        ("create", "persistent", "ok"),
        ("create", "persistent_sequential", "ok"),
        ("delete", None, "ok"),
        ("delete", None, "NoNode"),
    ]
    assert len({event["zxid"] for event in events[:3]}) == 1


def test_refusals_are_audited_with_who_was_refused(service):
    shop, other = service.add(), service.add()
    with pytest.raises(NoAuthError):
        service.log_in(other.credential).get(shop.root)
    with pytest.raises(NoAuthError):
        service.ensemble.client().set(shop.root, b"")
    with pytest.raises(BadVersionError):
        service.client(shop).set("/", b"", version=7)

    read = service.await_event(path=shop.root, operation="getData", result="NoAuth")
    write = service.await_event(path=shop.root, operation="setData", result="NoAuth")
    assert (read["identity"], write.get("identity")) == (f"tenant:{other.name}", None)
    service.await_event(path=shop.root, identity=f"tenant:{shop.name}", result="BadVersion")


def test_a_sessions_end_names_the_nodes_that_went_with_it(service):
    shop = service.add()
    client = service.client(shop)
    client.create("/held", ephemeral=True)
    session = session_of(client)
    client.stop()
    service.await_event(operation="deleteOnSessionClose", path=f"{shop.root}/held", session=session)


def test_administrative_actions_are_audited(service):
    shop = service.add()
    service.quorate.refusal("tenant", "declare", "rival", "--root", shop.root)
    service.quorate.run("history", shop.root)
    service.remove(shop, "--delete-data")

    for operation in ("declareTenant", "removeTenant", "delete", "forgetTenant"):
        service.await_event(operation=operation, path=shop.root, identity="admin", result="ok")
    service.await_event(operation="declareTenant", result="Conflict", address="127.0.0.1")
    service.await_event(operation="readHistory", identity="admin")
    assert len(service.events(operation="serverStart")) == 3


@pytest.mark.parametrize("form", ["json", "apache"])
def test_no_value_or_secret_is_written_anywhere(make_service, form):
    service = make_service(voters=1)
    (member,) = service.ensemble.members
    member.settings["quorate.audit"] = form
    shop = service.start().add()
    client = service.client(shop)
    client.create("/node", b"first-value")
    client.set("/node", b"second-value")
    with pytest.raises(BadVersionError):
        client.set("/node", b"refused-value", version=7)
    with pytest.raises(InvalidACLError):
        client.set_acls("/node", [make_acl("digest", "bare-password", all=True)])
    client.set_acls("/node", [make_digest_acl("ann", "her-password", all=True)])
    service.log_in("password-with-no-name").create("/public")
    service.superuser().delete("/public")
    history = service.quorate.run("history", "--recursive", "/")
    member.terminate()

    written = service.trail() + member.log.read_text() + history
    assert all(word in service.trail() for word in ("setAcl", "/public", "serverStop"))
    credentials = [shop.credential, SUPERUSER, "ann:her-password"]
    hashes = [make_digest_acl_credential(*one.split(":")).split(":")[1] for one in credentials]
    passwords = [one.split(":")[1] for one in credentials]
    for secret in ["-value", "bare-password", "password-with-no-name", *passwords, *hashes]:
        assert secret not in written


def test_audit_enable_gives_apaches_lines_on_standard_output(make_ensemble):
    ensemble = make_ensemble(voters=1, settings={"audit.enable": "true"}).start()
    (member,), client = ensemble.members, ensemble.client(auth_data=[("digest", "ann:secret")])
    client.create("/node", ephemeral=True)
    with pytest.raises(BadVersionError):
        client.delete("/node", version=7)
    who = f"session={session_of(client)}\tuser=127.0.0.1,ann\tip=127.0.0.1"
    member.terminate()

    head = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} INFO audit\.Slf4jAuditLogger: (.*)$"
    assert re.findall(head, member.log.read_text(), re.MULTILINE) == [
        "user=quorate\toperation=serverStart\tresult=success",
        f"{who}\toperation=create\tznode=/node\tznode_type=ephemeral\tresult=success",
        f"{who}\toperation=delete\tznode=/node\tresult=failure",
        "user=quorate\toperation=serverStop\tresult=invoked",
    ]


def test_the_file_can_be_rotated_and_a_restart_repeats_only_the_last_entries(make_service):
    service = make_service(voters=1).start()
    (member,), client = service.ensemble.members, service.ensemble.client()
    client.create("/before")
    service.await_event(path="/before")

    trail_of(member).rename(member.directory / "audit.log.1")
    client.create("/after")
    wait_for("a new file", trail_of(member).exists)
    member.terminate()
    service.start()
    member.terminate()

    operations = [event.get("path", event["operation"]) for event in service.events()]
    assert operations[:3] == ["/after", "serverStop", "serverStart"]
    assert "/before" not in operations
    assert len({event["zxid"] for event in service.events(path="/after")}) == 1
