import socket
import ssl
import subprocess
from dataclasses import replace

import pytest
from kazoo.exceptions import NoAuthError
from kazoo.security import make_acl

from e2e.clients.certificates import PASSWORD, Authority, install, keytool
from e2e.clients.programs import Java
from e2e.clients.raw import RawClient, is_admitted
from e2e.harness.servers import apache_classpath
from e2e.harness.waiting import wait_for

KINDS = ["PEM", "PKCS12", "JKS"]
NETTY = {"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory"}


class Pki:
    """An authority, with a certificate for members and two for clients."""

    def __init__(self, directory, name):
        self.authority = Authority(directory, name)
        self.member = self.authority.issue("member", "/CN=member")
        self.alice = self.authority.issue("alice", "/C=DE/O=Acme, Inc./CN=alice/emailAddress=a@b.c")
        self.root = self.authority.issue("root", "/CN=root")

    def context(self, identity):
        context = ssl.create_default_context(cafile=self.authority.own.certificate)
        if identity is not None:
            context.load_cert_chain(identity.certificate, identity.key)
        return context


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("ours"), "ours")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("theirs"), "theirs")


@pytest.fixture
def secured(make_ensemble, ours):
    """Starts one member; returns its ensemble and its secure port."""

    def start(kind="PKCS12", settings=None):
        ensemble = make_ensemble(voters=1, settings=NETTY | (settings or {}))
        (member,) = ensemble.members
        port = ensemble.ports.reserve()
        member.settings |= {"secureClientPort": str(port), "secureClientPortAddress": "127.0.0.1"}
        install(member, "ssl", kind, ours.member, ours.authority)
        return ensemble.start(), port

    return start


@pytest.mark.parametrize("kind", KINDS)
def test_the_secure_port_admits_only_clients_of_its_authority(secured, ours, theirs, kind):
    ensemble, port = secured(kind)
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        context = ours.context(ours.alice)
        context.minimum_version = context.maximum_version = version
        assert is_admitted(port, context)
    assert not is_admitted(port, ours.context(theirs.alice))
    assert not is_admitted(port, ours.context(None))
    assert not is_admitted(port)
    assert PASSWORD not in ensemble.members[0].log.read_text()


def test_a_certificates_subject_is_an_identity_and_may_be_a_superusers(secured, ours):
    ensemble, port = secured(settings={"X509AuthenticationProvider.superUser": "CN=root"})
    secure = replace(ensemble.members[0], client_port=port)
    alice, root, other = (
        ensemble.client(secure, **ours.authority.kazoo_options(identity))
        for identity in (ours.alice, ours.root, ours.member)
    )
    alice.create("/hers", b"data", acl=[make_acl("auth", "", all=True)])

    (acl,), _ = alice.get_acls("/hers")
    assert acl.id == ("x509", r"1.2.840.113549.1.9.1=#16056140622e63,CN=alice,O=Acme\, Inc.,C=DE")
    assert root.get("/hers")[0] == b"data"
    for stranger in (other, ensemble.client()):
        with pytest.raises(NoAuthError):
            stranger.get("/hers")


@pytest.mark.parametrize(("mode", "admits_strangers"), [("want", False), ("none", True)])
def test_client_auth_may_be_optional(secured, ours, theirs, mode, admits_strangers):
    _, port = secured(settings={"ssl.clientAuth": mode})
    assert is_admitted(port, ours.context(None))
    assert is_admitted(port, ours.context(theirs.alice)) == admits_strangers


def test_a_unified_port_takes_both_plain_and_tls(secured, ours, theirs):
    ensemble, _ = secured(settings={"client.portUnification": "true"})
    port = ensemble.members[0].client_port
    assert is_admitted(port)
    assert is_admitted(port, ours.context(ours.alice))
    assert not is_admitted(port, ours.context(theirs.alice))


def test_four_letter_words_are_answered_over_tls(secured, ours):
    _, port = secured()
    plain = socket.create_connection(("127.0.0.1", port))
    with ours.context(ours.alice).wrap_socket(plain, server_hostname="127.0.0.1") as stream:
        stream.sendall(b"conf")
        assert f"secureClientPort={port}\n" in stream.makefile().read()


@pytest.mark.parametrize("kind", KINDS)
def test_client_stores_are_reloaded_and_a_torn_one_is_not(secured, ours, theirs, kind):
    ensemble, port = secured(kind)
    (member,) = ensemble.members
    with RawClient(port, ours.context(ours.alice)) as earlier:
        assert earlier.open_session()

        replacement = theirs.member.key_store(kind).read_bytes()
        (member.directory / "ssl.keyStore").write_bytes(replacement[:-50])
        wait_for("a warning", lambda: "keeping the certificates in use" in member.log.read_text())
        assert is_admitted(port, ours.context(ours.alice))

        install(member, "ssl", kind, theirs.member, theirs.authority)
        wait_for("the new stores", lambda: is_admitted(port, theirs.context(theirs.alice)))
        assert not is_admitted(port, theirs.context(ours.alice))
        assert earlier.exists("/") == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_member_joins_only_once_its_stores_are_the_ensembles(make_ensemble, ours, theirs, kind):
    ensemble = make_ensemble(settings=NETTY | {"sslQuorum": "true", "quorate.founding": "majority"})
    *insiders, outsider = ensemble.members
    for member in insiders:
        install(member, "ssl.quorum", kind, ours.member, ours.authority)
    install(outsider, "ssl.quorum", kind, theirs.member, ours.authority)
    for member in ensemble.members:
        member.start()

    ensemble.client(*insiders).create("/secret", b"data")
    wait_for("a refused handshake", lambda: "UnknownCA" in outsider.log.read_text())
    assert outsider.mode() is None

    install(outsider, "ssl.quorum", kind, ours.member, ours.authority)
    wait_for("the outsider to serve", outsider.mode)
    assert ensemble.client(outsider).get("/secret")[0] == b"data"


def test_a_peers_certificate_must_name_its_host_unless_that_is_waived(make_ensemble, ours):
    misnamed = ours.authority.issue("misnamed", "/CN=elsewhere", "DNS:elsewhere.test")
    ensemble = make_ensemble(voters=2, settings=NETTY | {"sslQuorum": "true"})
    for member in ensemble.members:
        install(member, "ssl.quorum", "PEM", misnamed, ours.authority)
        member.start()

    for member in ensemble.members:
        wait_for("a refusal", lambda log=member.log: "not valid for name" in log.read_text())
        assert member.mode() is None

    for member in ensemble.members:
        member.kill()
        member.settings["ssl.quorum.hostnameVerification"] = "false"
    ensemble.start().client().create("/joined")


def test_a_self_signed_store_from_keytool_serves_peers_and_the_java_client(make_ensemble, tmp_path):
    store = tmp_path / "store.jks"
    keytool("-genkeypair", "-keyalg", "RSA", "-dname", "CN=own",
            "-ext", "san=ip:127.0.0.1,dns:localhost",
            "-keystore", store, "-storepass", PASSWORD)  # fmt: skip
    own = ("-file", tmp_path / "own.der", "-keystore", store, "-storepass", PASSWORD)
    keytool("-exportcert", *own)
    keytool("-importcert", "-alias", "trusted", *own)
    stores = {
        f"{prefix}.{kind}.{key}": value
        for prefix in ("ssl", "ssl.quorum")
        for kind in ("keyStore", "trustStore")
        for key, value in (("location", store), ("password", PASSWORD))
    }
    flags = [f"-Dzookeeper.{key}={value}" for key, value in stores.items()]
    ensemble = make_ensemble(voters=2, settings=NETTY | {"sslQuorum": "true"}, jvm_flags=flags)
    port = ensemble.ports.reserve()
    ensemble.members[0].settings |= {
        "secureClientPort": port,
        "secureClientPortAddress": "127.0.0.1",
    }
    ensemble.start()

    shell = Java(apache_classpath()).command(
        *flags,
        "-Dzookeeper.client.secure=true",
        "-Djava.net.preferIPv4Stack=true",
        "-Dzookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty",
        *("org.apache.zookeeper.ZooKeeperMain", "-server", f"localhost:{port}", "whoami"),
    )
    assert "x509: CN=own" in subprocess.check_output(shell, text=True)
