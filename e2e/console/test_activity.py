"""The busiest clients and paths, and a node's history."""

import json
import re

import pytest
from kazoo.security import OPEN_ACL_UNSAFE, make_digest_acl
from playwright.sync_api import expect

from e2e.archive.command import Quorate
from e2e.console.site import SUPER, Site, password
from e2e.harness.clients import session_of
from e2e.harness.waiting import wait_for
from e2e.top.load import running


def type_login(page):
    expect(page.get_by_label("User")).to_be_focused()
    for text, key in [(SUPER, "Tab"), (password(SUPER), "Enter")]:
        page.keyboard.type(text)
        page.keyboard.press(key)


def follow(page, control):
    """Reaches it with the Tab key, sees that the focus shows, and presses Enter."""
    expect(control).to_be_visible()

    def tab():
        page.keyboard.press("Tab")
        return control.evaluate("it => it.matches(':focus-visible')")

    wait_for("the focus to get there", tab)
    page.keyboard.press("Enter")


def test_the_keyboard_alone_leads_from_a_busy_path_to_who_deleted_its_child(make_ensemble, page):
    site = Site(make_ensemble, ["a", "b"])
    client = site.client("worker", site.ensemble.members[1])
    client.create("/jobs/<b>lost", makepath=True)
    client.delete("/jobs/<b>lost")

    page.goto(f"http://127.0.0.1:{site.port()}/")
    type_login(page)
    with running(lambda: client.get("/jobs")):
        follow(page, page.get_by_role("link", name="Activity"))
        row = page.get_by_role("row", name=session_of(client))
        expect(row).to_contain_text(re.compile(r"127\.0\.0\.1:\d+digest:worker2[1-9]"))
        for plot in ("Rate", "Latency"):
            line = row.get_by_role("img", name=plot).locator("path").last
            expect(line).to_have_attribute("d", re.compile("L"))
        follow(page, page.get_by_role("link", name="/jobs"))

    follow(page, page.get_by_role("link", name="History"))
    expect(page.locator("tbody tr")).to_have_count(1)
    follow(page, page.get_by_role("link", name="Include all below"))
    newest = page.locator("tbody tr").first
    expect(newest).to_contain_text(f"delete/jobs/<b>lostdigest:worker127.0.0.1{session_of(client)}")

    client.set("/jobs", b"")
    site.client().sync("/jobs")
    follow(page, page.get_by_role("button", name="Search again"))
    expect(newest).to_contain_text("setData")


@pytest.mark.full
def test_the_focus_stays_on_a_link_whose_row_moves(site, page):
    client = site.client()
    client.create("/b")
    page.goto(f"http://127.0.0.1:{site.port()}/#tree")
    type_login(page)
    link = page.get_by_role("link", name="b", exact=True)
    link.focus()
    client.create("/a")
    expect(page.get_by_role("link", name="a", exact=True)).to_be_visible()
    expect(link).to_be_focused()


def test_each_viewer_is_sent_only_its_own_activity(make_ensemble):
    site = Site(make_ensemble, ["a", "b"])
    site.set_users("ann", "bob")
    site.add_tenant("shop", "/shop")
    site.add_tenant("bank", "/bank")
    far = site.ensemble.members[1]
    site.client(member=far).sync("/")
    clients = {name: site.client(name, far) for name in ("shop", "bank", "ann")}
    paths = {"shop": "/shop/plum", "bank": "/bank/quince", "ann": "/private/sloe"}
    clients["ann"].create("/private", acl=[make_digest_acl("ann", password("ann"), all=True)])
    for name, path in paths.items():
        clients[name].create(path)

    def sent_once_active(user, count):
        get = site.api(user)

        def active():
            _, view = get("activity")
            return view if len(view["sessions"]) >= count and not view["unanswered"] else None

        return wait_for(f"{user} to see its clients", active)

    with running(*(lambda it=it: clients[it].set(paths[it], b"") for it in clients)):
        for user, seen in {
            SUPER: set(clients),
            "shop": {"shop"},
            "bank_reader": {"bank"},
            "ann": {"ann"},
            "bob": set(),
        }.items():
            view = sent_once_active(user, len(seen))
            for name, path in paths.items():
                traces = [path, path.rsplit("/", 1)[0], session_of(clients[name]), f":{name}"]
                assert [it in json.dumps(view) for it in traces] == [name in seen] * 4, (user, name)
            own = sum(row["writesPerSecond"] for row in view["sessions"])
            assert abs(view["total"]["writesPerSecond"] - own) < 0.01
            assert (view["write"] is not None) == (user == SUPER)


def test_a_history_does_not_name_a_purged_tenant(site):
    site.set_users("bob")
    site.add_tenant("acme", "/acme")
    site.client("acme").create("/acme/secret")
    quorate = Quorate({"QUORATE_ADMIN": f"127.0.0.1:{site.port(of='admin')}"})
    quorate.run("tenant", "remove", "acme", "--delete-data")
    superuser = site.client(SUPER)
    wait_for("the purge", lambda: not superuser.exists("/acme"))
    wait_for("the tenant to go", lambda: "acme" not in quorate.run("tenant", "list"))
    superuser.create("/public")

    status, view = site.api("bob")("history?path=/&recursive=true")

    assert (status, [change["path"] for change in view["changes"]]) == (200, ["/public"])


def test_a_history_holds_only_what_its_viewer_could_have_seen(site):
    site.set_users("ann", "bob")
    site.add_tenant("shop", "/shop")
    site.add_tenant("bank", "/bank")
    ann, shop = site.client("ann"), site.client("shop")
    own = [make_digest_acl("ann", password("ann"), all=True)]
    for parent in ("/private", "/opened", "/remade"):
        ann.create(parent, acl=own)
        ann.delete(ann.create(f"{parent}/sloe"))
    ann.set_acls("/opened", OPEN_ACL_UNSAFE)
    ann.delete("/remade")
    ann.create("/remade")
    ann.delete(ann.create("/remade/fig"))
    shop.delete(shop.create("/shop/plum"))
    gets = {user: site.api(user) for user in (SUPER, "bob", "shop", "bank")}

    def changes(user, path):
        def searched():
            status, view = gets[user](f"history?path={path}&recursive=true")
            assert status in (200, 429), view
            return view if status == 200 else None

        return wait_for("a search", searched)["changes"]

    assert all(it in json.dumps(changes(SUPER, "/")) for it in ("sloe", "plum", "user:ann"))
    as_bob = changes("bob", "/")
    assert [it["operation"] for it in as_bob if it["path"] == "/remade/fig"] == ["delete", "create"]
    assert not any(it in json.dumps(as_bob) for it in ("sloe", "shop", "bank", "user:ann"))
    assert gets["bob"]("history?path=/private/sloe")[0] in (403, 404)

    deleted, _ = changes("shop", "/shop/plum")
    assert (deleted["operation"], deleted["by"]["session"]) == ("delete", session_of(shop))
    assert gets["bank"]("history?path=/shop") == gets["bank"]("history?path=/absent")
    assert gets["bank"]("history?path=/shop/plum")[0] in (403, 404)
    assert gets["bank"]("history?path=bank")[0] == 400
