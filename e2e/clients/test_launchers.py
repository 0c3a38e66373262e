"""SASL that is required where Apache's launchers take flags keeps anonymous clients out."""

import pytest

from e2e.clients.raw import RawClient
from e2e.clients.test_authentication import AUTH_REQUIRED, JAAS, PROVIDERS
from e2e.clients.test_settings import refusal
from e2e.harness.clients import sasl

REQUIRE_SASL = "-Dzookeeper.sessionRequireClientSASLAuth=true"


@pytest.fixture
def standalone(make_ensemble):
    """Not yet started, with a JAAS file beside its zoo.cfg."""
    settings = {"authProvider.1": f"{PROVIDERS}.SASLAuthenticationProvider"}
    ensemble = make_ensemble(voters=1, settings=settings)
    ensemble.members[0].directory.mkdir(parents=True)
    (ensemble.members[0].directory / "jaas.conf").write_text(JAAS)
    return ensemble


def flags(ensemble):
    jaas = ensemble.members[0].directory / "jaas.conf"
    return f"{REQUIRE_SASL} -Djava.security.auth.login.config={jaas}"


def assert_only_users_get_in(ensemble):
    (member,) = ensemble.start().members
    with RawClient(member.client_port) as anonymous:
        assert anonymous.open_session()
        assert anonymous.exists("/") == AUTH_REQUIRED
    ensemble.client(**sasl("alice", "her-password")).create("/hers")
    assert "her-password" not in member.log.read_text()


@pytest.mark.parametrize("variable", ["KAFKA_OPTS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS"])
def test_in_a_variable(standalone, monkeypatch, variable):
    monkeypatch.setenv(variable, flags(standalone))
    assert_only_users_get_in(standalone)


def test_in_a_file_of_the_jvms_arguments(standalone, monkeypatch, tmp_path):
    (tmp_path / "options").write_text(f"# who's allowed\n{flags(standalone)}\n")
    monkeypatch.setenv("JDK_JAVA_OPTIONS", f"@{tmp_path / 'options'}")
    assert_only_users_get_in(standalone)


@pytest.mark.parametrize("name", ["java.env", "zookeeper-env.sh", "environment"])
def test_in_a_file_that_was_saved_on_windows(standalone, name):
    (member,) = standalone.members
    script = (
        f'export JVMFLAGS="$JVMFLAGS -Xmx1g {REQUIRE_SASL} \\\n'
        '  -Djava.security.auth.login.config=$ZOOCFGDIR/jaas.conf"\n'
    )
    (member.directory / name).write_text(script, encoding="utf-8-sig", newline="\r\n")
    assert_only_users_get_in(standalone)
    assert f"{name} line 1: taking zookeeper.sessionRequireClientSASLAuth" in member.log.read_text()


def test_under_a_condition_it_stops_the_start(standalone):
    (member,) = standalone.members
    (member.directory / "java.env").write_text(f'[ "$PROD" ] && JVMFLAGS="{flags(standalone)}"\n')
    assert "java.env line 1: sessionRequireClientSASLAuth depends on a condition" in refusal(member)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("KAFKA_OPTS", f'"{REQUIRE_SASL}"'),
        ("ZK_OPTS", REQUIRE_SASL),
        ("ZOO_CFG_EXTRA", "sessionRequireClientSASLAuth=true"),
    ],
    ids=["in stray quotes", "of no launcher", "for an entry point"],
)
def test_where_it_would_have_no_effect_it_stops_the_start(standalone, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    line = refusal(standalone.members[0])
    assert f"{variable}: " in line
    assert "sessionRequireClientSASLAuth" in line
