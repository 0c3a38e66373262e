"""`quorate support-bundle`."""

import json

import pytest
from kazoo.security import make_digest_acl

from e2e.access.bundle import Bundle
from e2e.archive.command import open_admin_ports
from e2e.harness.clients import digest
from e2e.harness.waiting import wait_for
from e2e.shell.command import Exit, Quorate


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "bundle.tar.gz"


def directory_of(member):
    return f"members/{member.settings['quorate.admin.address'].replace(':', '_')}"


def test_a_bundle_is_whole_and_holds_nothing_that_was_planted(make_ensemble, out):
    super_digest = make_digest_acl("super", "planted-super").id.id
    settings = {"quorate.audit": "json", "DigestAuthenticationProvider.superDigest": super_digest}
    ensemble = make_ensemble(settings=settings)
    quorate = Quorate().using(admin=open_admin_ports(ensemble))
    first = ensemble.start().members[0]
    acl = make_digest_acl("app", "planted-password", all=True)
    client = ensemble.client(first, **digest("app", "planted-password"))
    client.create("/closed", b"planted-value", acl=[acl])
    client.create("/large", b"planted-large" * 50_000)
    # The audit trail repeats whatever a client gives as its name.
    ensemble.client(first, auth_data=[("digest", "planted-name:password")]).create("/careless")
    wait_for("the audit trail", lambda: "planted-name" in first.log.read_text())
    with first.log.open("a") as log:
        log.write("launcher: using http://me:planted-proxy@proxy.example/ password=planted-flag\n")

    report = quorate.json("support-bundle", "--output", out, "--log", first.log)

    bundle = Bundle(out)
    assert report["complete"] and report["file"] == str(out)
    assert set(bundle.files) == {*report["files"], "manifest.json"}
    for member in ensemble.members:
        assert bundle.json(f"{directory_of(member)}/status.json")["id"] == member.id
        assert "znode_count" in bundle.files[f"{directory_of(member)}/metrics.txt"]
        assert "INFO" in bundle.files[f"{directory_of(member)}/recent.log"]
    assert "/large" in bundle.files["doctor.txt"]
    assert len(bundle.json("doctor.json")["examined"]["members"]) == 3
    assert "proxy.example" in bundle.files["logs/1-server.log"]
    hashes = [each.split(":")[1] for each in (super_digest, acl.id.id)]
    assert bundle.leaks(["planted", b"planted-value".hex(), '"audit"', *hashes]) == []
    assert out.stat().st_mode & 0o077 == 0 and list(out.parent.iterdir()) == [out]

    before = out.read_bytes()
    assert "exists" in quorate.fails(Exit.CONFLICT, "support-bundle", "--output", out)
    assert out.read_bytes() == before


def test_without_a_quorum_it_takes_what_there_is_and_says_what_there_is_not(make_ensemble, out):
    ensemble = make_ensemble()
    quorate = Quorate().using(admin=open_admin_ports(ensemble))
    survivor, hung, dead = ensemble.start().members
    hung.freeze()
    dead.kill()
    wait_for("the survivor to stop serving", lambda: survivor.mode() is None)

    code, printed, _ = quorate.run("support-bundle", "-o", out, "--timeout=3s", "--json")

    bundle = Bundle(out)
    assert code == Exit.DEGRADED and not json.loads(printed)["complete"]
    assert not bundle.json(f"{directory_of(survivor)}/status.json")["serving"]
    assert f"{directory_of(survivor)}/metrics.txt" in bundle.files
    assert "not-serving" in bundle.findings()
    assert bundle.missing()[f"{directory_of(hung)}/status.json"] == "no answer in 3s"
    assert "refused" in bundle.missing()[f"{directory_of(dead)}/status.json"]
    assert "the tree" in bundle.missing()["a part of doctor.json"]


def test_no_file_is_left_when_there_is_nothing_to_put_in_it(make_ensemble, out, tmp_path):
    assert "--admin" in Quorate().fails(Exit.USAGE, "support-bundle", "-o", out)
    stopped = Quorate().using(admin=open_admin_ports(make_ensemble()))
    assert "no member answers" in stopped.fails(Exit.UNREACHABLE, "support-bundle", "-o", out)
    assert "cannot write" in stopped.fails(Exit.FAILED, "support-bundle", "-o", out / "absent")
    assert list(out.parent.iterdir()) == []

    (tmp_path / "last.log").write_text("ERROR the disk is full\n")
    logs = ("--log", tmp_path / "last.log", "--log", tmp_path / "absent.log")
    stopped.fails(Exit.DEGRADED, "support-bundle", "-o", out, *logs)
    assert Bundle(out).files["logs/1-last.log"] == "ERROR the disk is full\n"
    assert "logs/2-absent.log" in Bundle(out).missing()
