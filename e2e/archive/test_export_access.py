"""No node is more open on Apache than it was before the export, unless the user says so."""

import http.client
from contextlib import closing

import pytest
from kazoo.exceptions import BadVersionError, NoAuthError, RolledBackError
from kazoo.security import CREATOR_ALL_ACL, OPEN_ACL_UNSAFE

from e2e.archive.command import admin_port
from e2e.console.site import credential, request
from e2e.harness.clients import digest, sasl
from e2e.harness.servers import QUICK_JVM, Server
from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.harness.web import poll
from e2e.tenants.service import SUPERUSER, Service

PROVIDERS = "org.apache.zookeeper.server.auth"
WRONG_VERSION = 1000
EVERYTHING = {"read", "write", "create", "delete", "admin"}


@pytest.fixture
def service(make_ensemble, tmp_path):
    return Service(make_ensemble(Server.QUORATE, voters=1), tmp_path).start()


def set_users(service, passwords, *, required=False):
    users = [
        {"name": name, "credentials": [credential(name, it)]} for name, it in passwords.items()
    ]
    port = admin_port(service.ensemble.members[0])
    body = {"users": users, "requireAuthentication": required}
    assert request(port, "PUT", "/v1/access", body)[0] == 204


def allowed(client, path):
    """What the client may do to a node, found by requests that change nothing."""

    def create():
        transaction = client.transaction()
        for _ in range(2):
            transaction.create(f"{path.rstrip('/')}/twice")
        raise transaction.commit()[0]

    attempts = {
        "read": lambda: client.get(path),
        "write": lambda: client.set(path, b"", WRONG_VERSION),
        "create": create,
        "admin": lambda: client.set_acls(path, OPEN_ACL_UNSAFE, WRONG_VERSION),
    }
    if path != "/" and not path.startswith("/zookeeper"):
        attempts["delete"] = lambda: client.delete(path, WRONG_VERSION)
    found = set()
    for name, attempt in attempts.items():
        try:
            attempt()
        except NoAuthError:
            continue
        except (BadVersionError, RolledBackError):
            pass
        found.add(name)
    return found


def permissions_by_login(service, logins, paths):
    found = {}
    for name, login in logins.items():
        client = service.ensemble.client(**login)
        found[name] = {path: allowed(client, path) for path in paths}
        client.stop()
    return found


def gained(before, after):
    """Any client can leave out its login, so what an anonymous one could do is no gain."""
    return {
        (name, path, action)
        for name, nodes in after.items()
        for path, actions in nodes.items()
        for action in actions
        if not any(action in before.get(it, {}).get(path, ()) for it in (name, "anonymous"))
    }


def move_to_apache(service, *flags, jaas_users=None):
    """Returns what the export printed."""
    (member,) = service.ensemble.members
    member.terminate()
    source = member.data_directory.rename(member.directory / "quorate")
    printed = service.quorate.run("export", source, "--into", member.data_directory, *flags)
    member.server, member.jvm_flags = Server.APACHE, [*QUICK_JVM]
    if jaas_users:
        users = " ".join(f'user_{name}="{password}"' for name, password in jaas_users.items())
        jaas = member.directory / "jaas.conf"
        jaas.write_text(f"Server {{ {PROVIDERS}.DigestLoginModule required {users}; }};")
        member.settings["authProvider.1"] = f"{PROVIDERS}.SASLAuthenticationProvider"
        member.jvm_flags.append(f"-Djava.security.auth.login.config={jaas}")
    service.start()
    return printed


def assert_refused(service, tmp_path, cause):
    refusal = service.quorate.refusal("export", "--into", tmp_path / "refused")
    assert cause in refusal and "--narrow-acls" in refusal and "--keep-acls" in refusal
    assert not (tmp_path / "refused").exists()


def test_tenants_boundaries_become_acls(service, tmp_path):
    team = service.add("--reader-password-file", service.password_file("only-reads"))
    rival, removed = service.add(), service.add()
    fenced = service.add("--allow", "192.0.2.0/24")
    tenants = {"team": team, "rival": rival, "removed": removed, "fenced": fenced}
    superuser = service.superuser()
    superuser.create("/public")
    superuser.create(f"/zookeeper/quota{team.root}", makepath=True)
    for tenant in tenants.values():
        superuser.create(f"{tenant.root}/open")
    service.client(team).create("/own", acl=CREATOR_ALL_ACL)
    service.remove(removed)
    logins = {name: digest(it.name, it.password) for name, it in tenants.items()} | {
        "anonymous": {},
        "team by SASL": sasl(team.name, team.password),
        "wrong password": digest(team.name, "wrong"),
        "reader": digest(f"{team.name}_reader", "only-reads"),
    }
    inside = [team.root, f"{team.root}/open", f"{team.root}/own"]
    paths = ["/", "/public", "/teams", "/zookeeper/quota", f"/zookeeper/quota{team.root}", *inside]
    paths += [f"{tenant.root}/open" for tenant in (rival, removed, fenced)]
    before = permissions_by_login(service, logins, paths)
    assert_refused(service, tmp_path, "4 tenants")

    printed = move_to_apache(service, "--narrow-acls", jaas_users={team.name: team.password})
    after = permissions_by_login(service, logins, paths)

    # Apache cannot hide the roots' parent, which tenants must find. Its children keep it in place.
    assert {gain[1:] for gain in gained(before, after)} == {
        ("/teams", "read"),
        ("/teams", "delete"),
    }
    for name in ("team", "team by SASL", "reader"):
        assert [after[name][path] for path in inside] == [before[name][path] for path in inside]
    assert after["team"][f"{team.root}/open"] == after["anonymous"]["/public"] == EVERYTHING
    assert f"{fenced.name} is shut out" in printed


def test_required_authentication_becomes_acls(service, tmp_path):
    team = service.add()
    service.ensemble.client().create("/public")
    service.ensemble.client(**digest("stranger", "secret")).create("/theirs", acl=CREATOR_ALL_ACL)
    set_users(service, {"alice": "secret"}, required=True)
    admitted = {"alice": digest("alice", "secret"), "team": digest(team.name, team.password)}
    paths = ["/", "/public", "/theirs", "/zookeeper/quota", team.root]
    before = permissions_by_login(service, admitted, paths)
    assert_refused(service, tmp_path, "does not require")

    move_to_apache(service, "--narrow-acls")
    others = {"anonymous": {}, "stranger": digest("stranger", "secret")}
    after = permissions_by_login(service, admitted | others, paths)

    assert not gained(before, after)
    assert after["alice"]["/public"] == EVERYTHING
    assert after["team"][team.root] == before["team"][team.root]
    assert service.log_in(team.credential).get("/zookeeper/config")
    with pytest.raises(NoAuthError):
        service.ensemble.client().get("/zookeeper/config")


def test_a_retired_password_does_not_come_back(service, tmp_path):
    logins = {"old": digest("alice", "old"), "new": digest("alice", "new"), "anonymous": {}}
    set_users(service, {"alice": "old"})
    service.ensemble.client(**logins["old"]).create("/hers", acl=CREATOR_ALL_ACL)
    # While the ACL means the same on both, nothing needs to be said.
    service.quorate.run("export", "--into", tmp_path / "harmless")
    set_users(service, {"alice": "new"})
    before = permissions_by_login(service, logins, ["/hers"])
    assert_refused(service, tmp_path, '"/hers"')

    move_to_apache(service, "--narrow-acls")

    assert permissions_by_login(service, logins, ["/hers"]) == before
    assert "read" in before["new"]["/hers"] - before["old"]["/hers"]


def test_the_user_may_drop_the_boundaries(service):
    team = service.add()
    service.client(team).create("/open", b"data")

    assert "will be more open" in move_to_apache(service, "--keep-acls")

    assert service.ensemble.client().get(f"{team.root}/open")[0] == b"data"


def test_the_user_may_drop_only_a_tenants_networks(service):
    team = service.add("--allow", "192.0.2.0/24")
    service.superuser().create(f"{team.root}/open")

    assert "from any network" in move_to_apache(service, "--narrow-acls", "--any-network")

    assert allowed(service.log_in(team.credential), f"{team.root}/open") == EVERYTHING
    assert not allowed(service.ensemble.client(), f"{team.root}/open")


def snapshot_status(service, login):
    port = int(service.ensemble.members[0].settings["admin.serverPort"])
    wait_for("the AdminServer", lambda: poll(port, "/commands/ruok"))
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", "/commands/snapshot", None, {"Authorization": f"digest {login}"})
        return connection.getresponse().status


@pytest.mark.parametrize(("flags", "status"), [([], 200), (["--narrow-acls"], 403)])
def test_snapshots_stay_with_superusers_or_the_export_warns(make_ensemble, tmp_path, flags, status):
    ensemble = make_ensemble(Server.QUORATE, voters=1).with_admin_servers()
    service = Service(ensemble, tmp_path).start()
    service.log_in("alice:secret").create("/hers", acl=CREATOR_ALL_ACL)
    assert snapshot_status(service, "bob:secret") == 403

    printed = move_to_apache(service, *flags)

    assert snapshot_status(service, "bob:secret") == status
    assert ("admin.snapshot.enabled" in printed) == (status == 200)
    if flags:
        assert snapshot_status(service, SUPERUSER) == 200
