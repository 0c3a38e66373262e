import pytest

from e2e.layers.rules import violations


@pytest.mark.parametrize(
    ("crate", "name", "used", "complaint"),
    [
        ("server/core/member", "quorate-disk", "server/daemon/disk", "may use only"),
        ("server/core/tree", "tokio", None, "does no I/O"),
        ("server/daemon/http", "quorate-doctor", "server/tools/doctor", "may use only"),
        ("operator", "quorate-member", "server/core/member", "may use only"),
        ("server/extra", "serde", None, "is in no layer"),
    ],
)
def test_a_dependency_in_the_wrong_direction_is_named(crate, name, used, complaint):
    [violation] = violations(crate, {name: used})
    assert crate in violation and complaint in violation


def test_the_daemon_may_use_the_core_and_do_io():
    dependencies = {"quorate-member": "server/core/member", "tokio": None}
    assert not list(violations("server/daemon/runtime", dependencies))
