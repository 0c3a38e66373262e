"""A session over TLS passes through a tunnel on loopback, inside the command's own process."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

import pytest

from e2e.clients.certificates import Authority, install
from e2e.clients.test_tls import NETTY
from e2e.shell.command import Exit, Quorate

LISTENING = "0A"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "ours")


@pytest.fixture
def identity(authority):
    return authority.issue("member", "/CN=member")


@pytest.fixture
def member(make_ensemble, authority, identity):
    ensemble = make_ensemble(voters=1, settings=NETTY)
    (member,), port = ensemble.members, ensemble.ports.reserve()
    member.settings |= {"secureClientPort": str(port), "secureClientPortAddress": "127.0.0.1"}
    install(member, "ssl", "PEM", identity, authority)
    ensemble.start()
    return member


@pytest.fixture
def alice(member, authority):
    own = authority.issue("alice", "/CN=alice")
    return Quorate().using(
        server=f"127.0.0.1:{member.settings['secureClientPort']}",
        client_ca=authority.own.certificate,
        client_certificate=own.certificate,
        client_key=own.key,
    )


def listening_ports(pid):
    sockets = {os.readlink(descriptor) for descriptor in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    own = [row for row in rows if row[3] == LISTENING and f"socket:[{row[9]}]" in sockets]
    return [int(row[1].split(":")[1], 16) for row in own]


def test_another_process_is_not_served_under_the_commands_certificate(alice):
    with alice.started("watch", "/a") as watch:
        assert b"Watching" in watch.stderr.readline()
        (port,) = listening_ports(watch.pid)
        answer = b""
        with (
            socket.create_connection(("127.0.0.1", port), 5) as stranger,
            contextlib.suppress(ConnectionError),
        ):
            stranger.sendall(b"srvr\n")
            answer = stranger.recv(100)
        assert answer == b""


def test_a_watch_survives_a_restart_of_the_server(alice, member):
    with alice.started("watch", "/a") as watch:
        assert b"Watching" in watch.stderr.readline()
        member.restart()
        assert b"disconnected" in watch.stdout.readline()
        assert b"reconnected" in watch.stdout.readline()
        alice("create", "/a")
        assert b"created" in watch.stdout.readline()


def test_a_revoked_server_is_refused(alice, authority, identity, tmp_path):
    (tmp_path / "index").touch()
    config = tmp_path / "ca.cnf"
    config.write_text(
        f"[ca]\ndefault_ca=c\n[c]\ndatabase={tmp_path}/index\ncrlnumber={tmp_path}/number\n"
        "default_md=sha256\ndefault_crl_days=1\n"
    )
    (tmp_path / "number").write_text("01\n")
    own = authority.own
    ca = ["openssl", "ca", "-config", config, "-cert", own.certificate, "-keyfile", own.key]

    def bundle():
        path = tmp_path / "bundle"
        path.write_bytes(own.certificate.read_bytes() + subprocess.check_output([*ca, "-gencrl"]))
        return path

    alice("ls", "--ca", bundle())
    subprocess.run([*ca, "-revoke", identity.certificate], check=True)
    alice.fails(Exit.UNREACHABLE, "ls", "--ca", bundle(), "--timeout", "2")
