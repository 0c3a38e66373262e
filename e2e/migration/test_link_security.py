"""Quorum TLS and quorum SASL on the link to Apache."""

import pytest

from e2e.clients.certificates import Authority, install
from e2e.migration.move import Move

JAAS = """
QuorumServer { org.apache.zookeeper.server.auth.DigestLoginModule required
    user_member="among members" user_bridge="pa\\"ss wörd"; };
QuorumLearner { org.apache.zookeeper.server.auth.DigestLoginModule required
    username="member" password="among members"; };
"""
SASL = ["enableSasl", "learnerRequireSasl", "serverRequireSasl"]


def check(move, **settings):
    return ("migrate", "check", move.settings_file(**settings))


@pytest.mark.parametrize("release", ["3.9", pytest.param("3.4", marks=pytest.mark.full)])
def test_the_bridge_logs_in_over_tls(make_ensemble, tmp_path, release):
    move, authority = Move(make_ensemble, release), Authority(tmp_path, "quorum")
    identity = authority.issue("member", "/CN=member")
    (tmp_path / "jaas.conf").write_text(JAAS)
    (tmp_path / "password").write_text('pa"ss wörd\r\n')
    (tmp_path / "wrong").write_text("guess\n")
    for member in move.apache.members:
        member.settings |= {f"quorum.auth.{key}": "true" for key in SASL}
        member.jvm_flags.append(f"-Djava.security.auth.login.config={tmp_path}/jaas.conf")
        member.jvm_flags.append("-Dzookeeper.fips-mode=false")
        if release != "3.4":
            member.settings["sslQuorum"] = "true"
            install(member, "ssl.quorum", "PKCS12", identity, authority)
    move.apache.start()
    assert "gave no snapshot" in move.quorate.refusal(*check(move))

    for member in move.ours.members:
        member.settings["quorate.bridge.sasl.user"] = "bridge"
        member.settings["quorate.bridge.sasl.passwordFile"] = str(tmp_path / "password")
        if release != "3.4":
            member.settings["quorate.bridge.ssl"] = "true"
            install(member, "quorate.bridge.ssl", "PEM", identity, authority)
    wrong = check(move, **{"quorate.bridge.sasl.passwordFile": tmp_path / "wrong"})
    assert "refused the SASL login" in move.quorate.refusal(*wrong)
    assert "Nothing was found" in move.quorate.run(*check(move))

    written = move.ours.start().client().create("/through-the-link")
    theirs = move.apache.client()
    theirs.sync("/")
    assert theirs.exists(written)
    assert all("wörd" not in member.log.read_text() for member in move.ours.members)
