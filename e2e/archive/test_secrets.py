"""What an unencrypted backup and its log hold is tried as a login, and must fail."""

import hashlib
import json
import re
import secrets
import struct
import subprocess
from urllib.request import Request

from kazoo.security import make_digest_acl_credential

from e2e.archive.archiving import archiving, listing
from e2e.clients.raw import RawClient, string
from e2e.harness import tools
from e2e.harness.waiting import PATIENCE_S, wait_for
from e2e.harness.web import WITHOUT_PROXY
from e2e.tenants.service import Service

SASL = 102
ENVELOPE_BYTES = 10


class Client(RawClient):
    def resumes(self, session, password):
        self._socket.connect(("127.0.0.1", self._port))
        reply = self._exchange(struct.pack(">iqiqi16s?", 0, 0, 30_000, session, 16, password, 0))
        return reply is not None and int.from_bytes(reply[4:8]) > 0

    def logs_in(self, user, secret):
        """By DIGEST-MD5, which needs only the hash."""
        assert self.open_session()
        challenge = self._exchange(struct.pack(">ii", 1, SASL) + string(""))
        nonce, uri = re.search(rb'nonce="(\w+)"', challenge)[1].decode(), "zookeeper/zk-sasl-md5"
        key = hashlib.md5(secret + f":{nonce}:c".encode()).hexdigest()
        target = hashlib.md5(f"AUTHENTICATE:{uri}".encode()).hexdigest()
        proof = hashlib.md5(f"{key}:{nonce}:00000001:c:auth:{target}".encode()).hexdigest()
        answer = f'username="{user}",nonce="{nonce}",cnonce=c,nc=00000001,digest-uri="{uri}"'
        reply = self._exchange(struct.pack(">ii", 2, SASL) + string(f"{answer},response={proof}"))
        return reply is not None and b"rspauth" in reply


def logs_in(member, user, secret):
    with Client(member.client_port) as client:
        return client.logs_in(user, secret)


def resumes(member, session, password):
    with Client(member.client_port) as client:
        return client.resumes(session, password)


def hashes(user):
    password = f"password-of-{user}"
    digest = make_digest_acl_credential(user, password).split(":")[1]
    return digest, hashlib.md5(f"{user}:zk-sasl-md5:{password}".encode()).digest()


def declare_users(service, *users):
    def entry(user):
        digest, sasl = hashes(user)
        return {"name": user, "credentials": [{"digest": digest, "sasl": sasl.hex()}]}

    admin = service.ensemble.leader().settings["quorate.admin.address"]
    body = json.dumps({"users": [entry(user) for user in users], "requireAuthentication": False})
    headers = {"Content-Type": "application/json"}
    request = Request(f"http://{admin}/v1/access", body.encode(), headers, method="PUT")
    WITHOUT_PROXY.open(request, timeout=PATIENCE_S).close()
    service.settle()


def contents(store):
    tools.install("zstd")
    files = [*store.glob("*/backups/*/tree"), *store.glob("*/log/0*[0-9]")]
    frames = b"".join(file.read_bytes()[ENVELOPE_BYTES:] for file in files if "#" not in file.name)
    return subprocess.check_output(["zstd", "-dc"], input=frames)


def stored_hashes(held, user):
    """Each follows its credential's digest."""
    return set(re.findall(re.escape(hashes(user)[0].encode()) + b"(.{16})", held, re.S))


def stored_passwords(held, session):
    """Each follows its session's id and timeout, which are zigzag varints."""
    number, encoded = (session << 1) ^ (session >> 63), b""
    while number > 0x7F:
        number, encoded = number >> 7, encoded + bytes([number & 0x7F | 0x80])
    pattern = re.escape(encoded + bytes([number])) + rb"\x05?[\x80-\xff]+[\x00-\x7f](.{16})"
    return set(re.findall(pattern, held, re.S))


def test_a_default_backup_is_no_login(make_ensemble, tmp_path):
    service, store = Service(make_ensemble(voters=1), tmp_path).start(), tmp_path / "store"
    quorate, (member,) = service.quorate, service.ensemble.members
    declare_users(service, "ann")
    first, early = service.add(), service.ensemble.client()
    with archiving(quorate, str(store)):
        declare_users(service, "ann", "bob")
        second, late = service.add(), service.ensemble.client()
        last = late.exists(late.create("/last")).czxid

        def end():
            return int(listing(quorate, store)["windows"][-1]["to"]["zxid"], 16)

        wait_for("the log to be archived", lambda: end() >= last)
    held, users = contents(store), ["ann", "bob", first.name, second.name]

    for user in users:
        assert {logs_in(member, user, it) for it in stored_hashes(held, user)} == {False}
        assert logs_in(member, user, hashes(user)[1])
    for session, password in (early.client_id, late.client_id):
        assert {resumes(member, session, it) for it in stored_passwords(held, session)} == {False}
        assert password not in held
    assert resumes(member, *late.client_id)
    quorate.run("backup", "verify", "--from", store)

    restored = Service(make_ensemble(), tmp_path)
    for each in restored.ensemble.members:
        said = quorate.run("restore", "--from", store, "--into", each.data_directory)
        assert re.search("users .* SASL .*: ann, bob\n", said)
        assert re.search(f"tenants .* SASL .*: {first.name}, {second.name}\n", said)
    restored.start().settle()
    digests = set()
    for each in restored.ensemble.members:
        for user in users:
            assert not any(logs_in(each, user, it) for it in stored_hashes(held, user))
        assert not resumes(each, late.client_id[0], bytes(16))
    assert restored.client(second).create("/by-digest")
    restored.settle()
    key = tmp_path / "key"
    key.write_text(secrets.token_urlsafe(32))
    for each in restored.ensemble.members:
        flags = ("--admin", each.settings["quorate.admin.address"], "--encryption-key-file", key)
        report = quorate.run("backup", "--to", tmp_path / f"of-{each.id}", "--json", *flags)
        digests.add(json.loads(report)["digest"])
    assert len(digests) == 1

    declare_users(restored, "ann")
    passwords = restored.password_file(first.password)
    restored.declare(first, "--root", first.root, "--password-file", passwords)
    for user in ("ann", first.name):
        assert logs_in(restored.ensemble.members[0], user, hashes(user)[1])
