"""Tickets that are refused, and keys that change."""

import shutil

import pytest

from e2e.archive.command import Quorate
from e2e.clients.raw import RawClient
from e2e.harness.waiting import wait_for

AUTH_FAILED = -115


def present(member, token):
    with RawClient(member.client_port) as client:
        assert client.open_session()
        return client.sasl(token)


def refusal(member, token):
    """The cause that the member logs."""
    before = len(member.log.read_text())
    assert present(member, token) == AUTH_FAILED
    return member.log.read_text()[before:].split("refused a Kerberos login: ")[1].splitlines()[0]


def await_log(member, text, count=1):
    wait_for(text, lambda: member.log.read_text().count(text) >= count)


def test_a_replayed_token_is_refused(start, realm, service):
    (member,) = start().members
    token = realm.first_token(realm.kinit("ann"), service)

    assert present(member, token) == 0
    assert refusal(member, token).startswith("replayed authenticator")


@pytest.mark.parametrize(
    ("offset", "cause"),
    [
        ("-2d", 'expired ticket: that of "ann@EXAMPLE.COM"'),
        ("-20m", "behind this member's, and clockskew allows 300 s"),
        ("+20m", "ahead of this member's, and clockskew allows 300 s"),
    ],
)
def test_a_ticket_from_another_time_is_refused(start, realm, service, offset, cause):
    (member,) = start().members
    with realm.at(offset).running() as then:
        assert cause in refusal(member, then.first_token(then.kinit("ann"), service))


def test_a_ticket_that_the_keytab_cannot_or_must_not_open_is_refused(
    start, realm, service, tmp_path
):
    (member,) = start().members
    principal = f"{service}/localhost"

    def cause(service=service):
        return refusal(member, realm.first_token(realm.kinit("ann"), service))

    realm.add("http/localhost", keytab=realm.keytab(principal))
    await_log(member, "reloaded the keytab")
    assert cause("http").startswith('unknown service: the ticket is for "http/localhost@EXAMPLE')

    realm.admin("setstr", principal, "session_enctypes", "arcfour-hmac")
    assert cause().startswith("weak or unsupported cipher: the session key uses arcfour-hmac")
    realm.admin("delstr", principal, "session_enctypes")

    realm.new_key(principal, keytab=tmp_path / "never delivered")
    assert "wrong key version" in (line := cause())
    assert "needs version 2, and the keytab has [1]" in line

    realm.new_key(principal, "arcfour-hmac")
    await_log(member, "reloaded the keytab", count=2)
    assert cause().startswith("weak or unsupported cipher: the ticket uses arcfour-hmac")


def test_a_keytab_is_followed_as_kubernetes_replaces_it(start, realm, service, tmp_path):
    principal, keytab = f"{service}/localhost", tmp_path / "keytab"
    keytab.symlink_to("..data/keytab")

    def publish(name, contents):
        (tmp_path / name).mkdir()
        (tmp_path / name / "keytab").write_bytes(contents)
        (tmp_path / "..new").symlink_to(name)
        (tmp_path / "..new").rename(tmp_path / "..data")

    publish("first", realm.keytab(principal).read_bytes())
    (member,) = start(keytab=keytab).members
    early, late = realm.kinit("ann"), realm.kinit("ann")
    assert present(member, realm.first_token(early, service)) == 0
    both = realm.new_key(principal)

    publish("half", both.read_bytes()[:-10])
    await_log(member, "keeping the Kerberos keys in use")
    assert present(member, realm.first_token(early, service)) == 0

    publish("both", both.read_bytes())
    await_log(member, "reloaded the keytab")
    assert [present(member, realm.first_token(it, service)) for it in (early, late)] == [0, 0]

    pruned = shutil.copy(both, tmp_path / "pruned")
    realm.admin("ktremove", "-k", pruned, principal, "old")
    publish("second", pruned.read_bytes())
    await_log(member, "reloaded the keytab", count=2)
    assert refusal(member, realm.first_token(early, service)).startswith("wrong key version")
    assert present(member, realm.first_token(late, service)) == 0


def test_a_keytab_without_the_principal_stops_the_start(start, realm, service):
    (member,) = start().members
    member.kill()
    shutil.copy(realm.keytab("ann"), realm.keytab(f"{service}/localhost"))
    quorate = Quorate({"SERVER_JVMFLAGS": " ".join(member.jvm_flags)})

    said = quorate.refusal("serve", member.directory / "zoo.cfg")

    assert f'no key for "{service}/localhost@EXAMPLE.COM", only for {{"ann@EXAMPLE.COM"}}' in said
