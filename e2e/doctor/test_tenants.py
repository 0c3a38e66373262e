"""The findings that depend on the declared tenants."""

from e2e.doctor.command import examine
from e2e.harness.servers import Server
from e2e.tenants.service import SUPERUSER, Service


def test_paths_that_no_tenant_owns_are_named_until_they_are_adopted(make_ensemble, tmp_path):
    service = Service(make_ensemble(Server.QUORATE, voters=1), tmp_path).start()
    servers, (user, password) = service.ensemble.connect_string, SUPERUSER.split(":")
    service.client(service.add()).create("/open/to/the/world", makepath=True)
    for path in ("/stray/below", "/teams/squatter"):
        service.superuser().ensure_path(path)

    report = examine(servers, user=user, password=password)
    assert report.evidence("unowned-root", "warning").split() == ["/stray", "/teams/squatter"]
    assert "/open" not in report.evidence("world-writable", "warning")
    anonymous = examine(servers, user=None)
    for rule in ("unowned-root", "session-timeout", "lock-herd"):
        assert "superuser" in anonymous.why_not(rule)

    for name, root in [("stray", "/stray"), ("squatter", "/teams/squatter")]:
        service.quorate.run("tenant", "declare", name, "--root", root, "--adopt")
    found = {id for id, _ in examine(servers, user=user, password=password).found}
    assert not found & {"unowned-root", "world-writable"}
