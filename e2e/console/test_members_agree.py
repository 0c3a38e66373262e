"""What only one member knows is shown by every member's console."""

import pytest
from kazoo.exceptions import KazooException
from playwright.sync_api import expect

from e2e.console.browser import log_in
from e2e.console.site import SUPER, Site
from e2e.harness.clients import session_of
from e2e.harness.waiting import wait_for


def without_counts(view):
    """Pings go on while the members are asked."""
    for row in view.get("sessions", [view]):
        (row["connection"] or {}).pop("requests", None)
    return view


def test_every_member_shows_the_same_holder_of_a_lock(make_ensemble, page):
    site = Site(make_ensemble, ["a", "b", "c"])
    far, near = site.ensemble.followers()
    site.add_tenant("shop", "/shop", limits={"nodes": {"max": 3}})
    site.add_tenant("bank", "/bank")
    for member in (far, near):
        site.client(member=member).sync("/")
    holder = site.client("shop", far)
    holder.Lock("/shop/lock", "holder").acquire()
    holder.exists("/shop/flag", watch=lambda _: None)
    site.client("shop", near).create("/shop/lock/waiter__lock__", ephemeral=True, sequence=True)
    # Only the leader counts this.
    with pytest.raises(KazooException):
        holder.create("/shop/fourth")
    host, port = holder._connection._socket.getsockname()
    address, one = f"{host}:{port}", f"session?id={session_of(holder)}"

    def agreed(gets, route):
        views = [without_counts(get(route)[1]) for get in gets]
        return views[0] if all(view == views[0] for view in views) else None

    for user in (SUPER, "shop"):
        gets = [site.api(user, member) for member in site.ensemble.members]
        view = wait_for("the members to agree", lambda gets=gets: agreed(gets, one))
        assert (view["connection"]["address"], view["ephemerals"]) == (address, 1)
        assert view["watches"] == [{"path": "/shop/flag", "kind": "data"}]
        found = wait_for("one list", lambda gets=gets: agreed(gets, f"sessions?filter={address}"))
        assert [row["id"] for row in found["sessions"]] == [session_of(holder)]

    [shop] = site.api("shop", near)("tenants")[1]["tenants"]
    assert shop["usage"]["refused"] == {"nodes": 1}
    assert sum(counts["connections"] for counts in shop["members"].values()) == 2
    stranger = site.api("bank", near)
    assert (stranger(one)[0], stranger("sessions")[1]["total"]) == (404, 0)

    log_in(page, site.port(near), "shop", "Locks")
    page.get_by_role("link", name=session_of(holder)).click()
    expect(page.locator("dl")).to_contain_text(address)
    far.freeze()
    expect(page.locator("#page")).to_contain_text(f"Member {far.id} does not answer, so the client")
    expect(page.get_by_role("cell")).to_contain_text(["/shop/lock/"])
    far.thaw()


def test_at_the_first_feature_level_peers_are_not_asked(make_ensemble):
    site = Site(make_ensemble, ["a", "b"], settings={"quorate.maxFeatureLevel": "1"})
    client = site.client(member=site.ensemble.members[1])
    site.client().sync("/")
    _, view = site.api(SUPER)(f"session?id={session_of(client)}")
    assert view["connection"] is None
    assert view["unanswered"] == [{"member": "2", "why": "can be asked only from feature level 2"}]
