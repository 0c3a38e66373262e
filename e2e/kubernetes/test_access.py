"""Users, passwords and declared ACLs."""

import pytest
from kazoo.exceptions import KazooException, NoAuthError
from kazoo.security import ACL, OPEN_ACL_UNSAFE, Id, Permissions, make_digest_acl

from e2e.harness.clients import digest, sasl
from e2e.kubernetes.support.clients import connected
from e2e.kubernetes.support.polling import eventually
from e2e.kubernetes.support.workload import working

EVERYTHING = ["read", "write", "create", "delete", "admin"]


def can_read(cluster, path, **credentials):
    with connected(cluster.service_address(), **credentials) as client:
        try:
            client.sync(path)
            client.get(path)
        except NoAuthError:
            return False
    return True


def test_a_rotated_password_opens_the_old_nodes_and_the_old_one_stops(cluster):
    kubectl = cluster.kubectl
    kubectl.apply_secret("billing", {"password": "first pass:wörd"})
    kubectl.apply_secret("root", {"password": "a superuser's own"})
    root = digest("super", "a superuser's own")
    old, new = digest("billing", "first pass:wörd"), digest("billing", "second")
    access = {
        "superuserSecretName": "root",
        "users": [{"name": "billing", "secretName": "billing"}],
    }
    cluster.apply_and_wait(access=access)
    cluster.await_condition("AccessSynced")
    before = cluster.processes()

    with working(cluster):
        with connected(cluster.service_address(), **old) as owner:
            owner.create("/own", acl=[make_digest_acl("billing", "first pass:wörd", all=True)])
        assert can_read(cluster, "/own", **root)
        assert not can_read(cluster, "/own", **new)

        kubectl.apply_secret("billing", {"password": "second"})
        eventually("the new password to work", lambda: can_read(cluster, "/own", **new))
        assert can_read(cluster, "/own", **old)
        cluster.apply(access={**access, "rotationOverlapSeconds": 1})
        eventually("the old password to stop", lambda: not can_read(cluster, "/own", **old))
        assert can_read(cluster, "/own", **new)
        assert can_read(cluster, "/own", **sasl("billing", "second"))

    assert cluster.processes() == before


def test_declared_acls_are_put_back_and_authentication_can_be_required(cluster, operator):
    kubectl = cluster.kubectl
    kubectl.apply_secret("billing", {"password": "secret"})
    billing = digest("billing", "secret")
    acl = [
        {"scheme": "digest", "id": "billing", "permissions": EVERYTHING},
        {"scheme": "ip", "id": "192.0.2.0/24", "permissions": ["read"]},
    ]
    access = {
        "users": [{"name": "billing", "secretName": "billing"}],
        "paths": [{"path": "/teams/billing", "acl": acl}],
    }
    cluster.apply_and_wait(access=access)
    cluster.await_condition("AccessSynced")
    before = cluster.processes()
    generated = kubectl.secret("orders-superuser", "password")
    assert len(generated) >= 20

    with working(cluster, **billing) as workload:
        assert can_read(cluster, "/teams/billing", **digest("super", generated))
        assert not can_read(cluster, "/teams/billing")
        declared, _ = workload.client.get_acls("/teams/billing")
        assert ACL(Permissions.READ, Id("ip", "192.0.2.0/24")) in declared

        workload.client.set_acls("/teams/billing", OPEN_ACL_UNSAFE)
        eventually("the ACL", lambda: workload.client.get_acls("/teams/billing")[0] == declared)

        cluster.apply_and_wait(access={**access, "requireAuthentication": True})
        cluster.await_condition("AccessSynced")
        for stranger in ({}, digest("billing", "guessed"), digest("nobody", "secret")):
            with (
                pytest.raises(KazooException),
                connected(cluster.service_address(), **stranger) as c,
            ):
                c.create("/by-a-stranger")
        assert workload.client.exists("/by-a-stranger") is None

    assert cluster.processes() == before
    assert generated not in cluster.describe() + operator.log()
