"""Every node here is open to the world, so that only the boundary protects it."""

import pytest
from kazoo.exceptions import NoAuthError, NodeExistsError, RolledBackError
from kazoo.security import OPEN_ACL_UNSAFE

from e2e.harness.waiting import PATIENCE_S
from e2e.tenants.service import SUPERUSER
from e2e.tenants.wire import NO_AUTH


@pytest.fixture
def shop(service):
    return service.add()


@pytest.fixture
def owner(service, member, shop):
    client = service.client(shop, member)
    client.set_acls("/", OPEN_ACL_UNSAFE)
    client.create("/private", b"value")
    return client


@pytest.fixture(params=["another tenant", "anonymous", "wrong password"])
def outsider(request, service, member, shop):
    if request.param == "anonymous":
        return service.ensemble.client(member)
    is_tenant = request.param == "another tenant"
    return service.log_in(service.add().credential if is_tenant else f"{shop.name}:guess", member)


def test_an_outsider_is_refused_alike_whether_or_not_the_node_exists(shop, owner, outsider):
    before = owner.get("/private"), owner.get("/")
    for path in (shop.root, f"{shop.root}/private", f"{shop.root}/absent"):
        for attempt in (
            outsider.exists,
            outsider.get,
            outsider.get_children,
            outsider.get_acls,
            outsider.create,
            outsider.delete,
            lambda path: outsider.set(path, b"changed"),
            lambda path: outsider.set_acls(path, OPEN_ACL_UNSAFE),
        ):
            with pytest.raises(NoAuthError):
                attempt(path)
    assert (owner.get("/private"), owner.get("/")) == before


def test_a_multi_that_crosses_the_boundary_changes_nothing(service, shop, owner):
    other = service.add()
    client = service.log_in(other.credential)
    for cross in ("check", "delete"):
        multi = client.transaction()
        multi.create(f"{other.root}/own")
        getattr(multi, cross)(f"{shop.root}/private", 0)
        assert [type(result) for result in multi.commit()] == [RolledBackError, NoAuthError]
    assert client.get_children(other.root) == []
    assert owner.exists("/private")


def test_a_tenant_reaches_only_what_clients_need_to_start(service, shop):
    service.superuser().ensure_path("/public")
    client = service.log_in(shop.credential)

    client.ensure_path(f"{shop.root}/a/b")
    assert b"server.1=" in client.get("/zookeeper/config")[0]
    assert client.exists("/teams").numChildren == 0
    with pytest.raises(NodeExistsError):
        client.create("/teams")
    for path in ("/", "/teams", "/public", "/zookeeper", f"{shop.root}x"):
        with pytest.raises(NoAuthError):
            client.get_children(path)
    for attempt, path in [(client.create, "/public/mine"), (client.delete, shop.root)]:
        with pytest.raises(NoAuthError):
            attempt(path)


def test_recipes_work_in_a_chroot(service, shop):
    first, second = service.client(shop), service.client(shop)
    with first.Lock("/locks/orders"):
        second.sync("/")
        assert not second.Lock("/locks/orders").acquire(blocking=False)
    assert second.Lock("/locks/orders").acquire(timeout=PATIENCE_S)


def test_a_recursive_watch_from_above_hears_nothing_of_a_tenant(service, member, shop, owner, dial):
    other = service.add()
    anonymous, neighbour, own = dial(), dial(other.credential), dial(shop.credential)
    assert anonymous.watch_recursively("/") == own.watch_recursively(shop.root) == 0
    assert anonymous.watch_recursively(shop.root) == NO_AUTH
    assert {neighbour.watch_recursively(path) for path in ("/", "/teams", shop.root)} == {NO_AUTH}

    owner.set("/private", b"changed")
    owner.delete("/private")
    public = service.ensemble.client(member).create("/public-", sequence=True)

    assert all(client.is_served() for client in (anonymous, neighbour, own))
    assert (anonymous.events, neighbour.events) == ([public], [])
    assert own.events == [f"{shop.root}/private"] * 2


def test_restored_watches_tell_an_outsider_nothing(service, shop, owner, dial):
    paths = [f"{shop.root}/private", f"{shop.root}/absent"]
    for credential, heard in [(None, []), (service.add().credential, []), (shop.credential, paths)]:
        client = dial(credential)
        assert client.restore_data_watches(*paths) == 0
        assert client.events == heard


def test_counts_leave_tenants_nodes_out(service, shop, owner, dial):
    anonymous, superuser = dial(), dial(SUPERUSER)
    before = anonymous.count_below("/"), superuser.count_below("/")
    owner.create("/private/more")

    assert (anonymous.count_below("/"), superuser.count_below("/")) == (before[0], before[1] + 1)
    assert anonymous.count_below("/teams") == anonymous.count_below(shop.root) == NO_AUTH
    assert dial(shop.credential).count_below(shop.root) == 2


def test_skipping_acls_does_not_lift_the_boundary(make_service):
    service = make_service(voters=1, settings={"skipACL": "yes"}).start()
    shop = service.add("--reader-password-file", service.password_file("look"))
    service.client(shop).create("/private")
    with pytest.raises(NoAuthError):
        service.ensemble.client().get(f"{shop.root}/private")
    with pytest.raises(NoAuthError):
        service.log_in(f"{shop.name}_reader:look").delete(f"{shop.root}/private")
