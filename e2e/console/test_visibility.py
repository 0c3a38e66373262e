"""An identity is sent only what it may read. These look at the answers, not at the page."""

import json

from kazoo.security import make_acl, make_digest_acl

from e2e.console.site import SUPER, credential, password
from e2e.harness.clients import session_of


def use(client, root, mark):
    """Leaves `mark` in a name, a value, an ephemeral, a lock and a watch."""
    client.create(f"{root}/{mark}", mark.encode())
    client.create(f"{root}/{mark}-up", ephemeral=True)
    client.Lock(f"{root}/{mark}-lock", mark).acquire()
    client.exists(f"{root}/{mark}-awaited", watch=lambda _: None)


def all_that_is_sent(get, paths, clients):
    routes = ["login", "ensemble", "node", "sessions", "locks", "tenants"]
    routes += [f"node?path={path}" for path in paths]
    routes += [f"session?id={session_of(client)}" for client in clients]
    return json.dumps([get(route) for route in routes])


def test_a_tenant_learns_nothing_of_another_and_a_user_nothing_of_either(site):
    site.set_users("ann")
    marks = {"shop": "plum", "bank": "quince"}
    clients = {}
    for name, mark in marks.items():
        site.add_tenant(name, f"/teams/{name}", purpose=f"grows {mark}")
        clients[name] = site.client(name)
        use(clients[name], f"/teams/{name}", mark)
    paths = ["/", *(f"/teams/{name}" for name in marks)]
    paths += [f"/teams/{name}/{mark}" for name, mark in marks.items()]

    for user, seen in {
        SUPER: {"shop", "bank"},
        "shop": {"shop"},
        "shop_reader": {"shop"},
        "bank": {"bank"},
        "ann": set(),
    }.items():
        sent = all_that_is_sent(site.api(user), paths, clients.values())
        for name, mark in marks.items():
            traces = [f"{mark}-up", f"{mark}-lock", f"{mark}-awaited", f"grows {mark}", mark]
            traces += [f'"{session_of(clients[name])}"', f"tenant:{name}"]
            assert [trace in sent for trace in traces] == [name in seen] * len(traces), (user, name)
        assert ('"traffic"' in sent) == (user == SUPER)
        assert ("teams" in sent) == bool(seen)

    get = site.api("shop")
    assert get("node?path=/teams/bank/quince") == get("node?path=/teams/bank/absent")
    assert get("doctor")[0] == 403


def test_acls_decide_for_users(site):
    site.set_users("ann", "bob")
    ann = site.client("ann")
    own = make_digest_acl("ann", password("ann"), all=True)
    ann.create("/private", acl=[own])
    # Anyone may read these, but nobody else can find them.
    use(ann, "/private", "plum")
    ann.create("/shared", acl=[own, make_acl("world", "anyone", read=True)])
    ann.create("/shared/up", ephemeral=True)
    ann.create("/shared/a__lock__", b"plum", acl=[own], ephemeral=True, sequence=True)
    hashed = credential("ann")["digest"]

    as_ann = all_that_is_sent(site.api("ann"), ["/private", "/shared"], [ann])
    assert all(trace in as_ann for trace in ["plum-up", "plum-lock", "plum-awaited", hashed])

    get = site.api("bob")
    as_bob = all_that_is_sent(get, ["/private", "/shared"], [ann])
    assert "plum" not in as_bob and hashed not in as_bob
    assert get("node?path=/private")[0] == 403
    assert {"name": "private"} in get("node")[1]["children"]
    _, session = get(f"session?id={session_of(ann)}")
    assert (session["ephemeralPaths"], session["connection"]) == (["/shared/up"], None)
    [lock] = get("locks")[1]["locks"]
    assert [sorted(contender) for contender in lock["contenders"]] == [["holds", "mode", "name"]]
