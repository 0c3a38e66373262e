"""Object stores that are slow, unreliable, locked or wrongly named."""

import base64
import json
import os
import re
from datetime import UTC, datetime

import pytest

from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived, listing
from e2e.archive.command import Quorate, open_admin_ports
from e2e.archive.minio import BUCKET, Minio
from e2e.archive.proxy import Proxy, Refusal
from e2e.harness.ports import Ports
from e2e.harness.waiting import wait_for
from e2e.harness.web import WITHOUT_PROXY

STORE = f"s3://{BUCKET}/orders"
MB = 1_000_000


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    ports = Ports()
    server = Minio(tmp_path_factory.mktemp("minio") / "data", ports.reserve())
    try:
        server.start()
        yield server
    finally:
        server.stop()
        ports.release()


@pytest.fixture
def store():
    return f"{STORE}-{os.urandom(4).hex()}"


@pytest.fixture
def proxy(minio):
    with Proxy(minio.environment["AWS_ENDPOINT"]) as proxy:
        yield proxy


@pytest.fixture
def quorate(minio, proxy):
    return Quorate(minio.environment | {"AWS_ENDPOINT": proxy.url})


@pytest.fixture
def ensemble(make_ensemble, quorate):
    ensemble = make_ensemble(voters=1)
    quorate.environment["QUORATE_ADMIN"] = open_admin_ports(ensemble)
    return ensemble.start()


def fill(ensemble):
    """With more than one part of an upload."""
    client = ensemble.client()
    for number in range(12):
        client.create(f"/{number}", os.urandom(MB))
    client.stop()


def parts(proxy):
    return [request for request in proxy.requests if "partNumber=" in request.target]


def test_a_transfer_goes_on_while_it_makes_progress(ensemble, quorate, proxy, store):
    fill(ensemble)
    quorate.environment["QUORATE_STORE_TIMEOUT"] = "1s"
    proxy.bytes_per_second = 5 * MB
    quorate.run("backup", "--to", store)
    assert len(parts(proxy)) == 2

    proxy.breaks, proxy.hangs = list(range(MB // 2, 12 * MB, MB // 2)), [11 * MB + MB // 4]
    assert "digest matches" in quorate.run("backup", "verify", "--from", store)
    assert (proxy.breaks, proxy.hangs) == ([], [])
    assert proxy.downloaded < 18 * MB


@pytest.mark.full
def test_a_download_of_over_three_minutes_survives_a_late_break(ensemble, quorate, proxy, store):
    fill(ensemble)
    quorate.run("backup", "--to", store)
    proxy.bytes_per_second, proxy.breaks = 58_000, [11 * MB + MB // 2]

    assert "digest matches" in quorate.run("backup", "verify", "--from", store, timeout_s=400)
    assert proxy.breaks == []


@pytest.mark.full
def test_a_part_that_takes_a_minute_is_sent_once(ensemble, quorate, proxy, store):
    fill(ensemble)
    proxy.bytes_per_second = 170_000

    quorate.run("backup", "--to", store, timeout_s=400)
    assert len(parts(proxy)) == 2


def test_a_stalled_transfer_fails(ensemble, quorate, proxy, store):
    ensemble.client().create("/large", os.urandom(100_000))
    quorate.run("backup", "--to", store)
    quorate.environment["QUORATE_STORE_TIMEOUT"] = "200ms"

    proxy.hangs = [50_000] * 100
    assert "no progress for 200ms" in quorate.refusal("backup", "verify", "--from", store)
    proxy.swallow = lambda request: request.method == "PUT"
    assert "no progress for 200ms" in quorate.refusal("backup", "--to", store)


def like_a_locked_bucket(request):
    """S3's demand for a signed checksum, and other stores' refusal of the newer kinds."""
    if request.method != "PUT":
        return None
    is_signed = "content-md5" in request.headers["authorization"]
    is_newer = any(name.startswith("x-amz-checksum-") for name in request.headers)
    return None if is_signed and not is_newer else Refusal(400, "InvalidRequest")


def test_a_locked_bucket_is_written_and_pruned_with_few_versions(ensemble, quorate, proxy, minio):
    store, address = "s3://locked/orders", f"127.0.0.1:{ensemble.ports.reserve()}"
    minio.make_locked_bucket("locked")
    proxy.refuse = like_a_locked_bucket
    fill(ensemble)
    quorate.run("backup", "--to", store)
    assert parts(proxy)

    def versions(pattern):
        listed = minio.request("GET", "/locked", "versions=")
        return len(re.findall(f"<Version>(?:(?!</Version>).)*{pattern}", listed))

    def reported_end():
        with WITHOUT_PROXY.open(f"http://{address}/v1/archive", timeout=10) as answer:
            return datetime.fromisoformat(json.load(answer)["windows"][-1]["to"]["time"])

    client = ensemble.client()
    with archiving(quorate, store, "--http", address):
        wait_for("three segments", lambda: client.set("/0", b"") and versions("/log/0") >= 3)
        assert versions("head.json") == 1
        assert (datetime.now(UTC) - reported_end()).total_seconds() < 30

    quorate.run("backup", "--to", store, "--keep", "1")
    assert len(listing(quorate, store)["backups"]) == 1
    assert "/log/0" not in minio.request("GET", "/locked", "list-type=2")
    assert versions("/tree") == 2


@pytest.mark.full
def test_an_idle_archiver_reports_the_truth_and_seldom_writes(ensemble, quorate, proxy, store):
    address = f"127.0.0.1:{ensemble.ports.reserve()}"

    def status():
        with WITHOUT_PROXY.open(f"http://{address}/v1/archive", timeout=10) as answer:
            return json.load(answer)

    def is_ahead_of_the_store():
        stored, reported = (
            datetime.fromisoformat(it["windows"][-1]["to"]["time"])
            for it in (listing(quorate, store), status())
        )
        assert (datetime.now(UTC) - reported).total_seconds() < 30
        return reported if (reported - stored).total_seconds() > 15 else None

    with archiving(quorate, store, "--http", address, "--survey-every", "1s"):
        wait_for("the first survey", lambda: status()["windows"])
        await_archived(quorate, store, a_moment_between_writes())
        reported = wait_for("the head to be left alone", is_ahead_of_the_store)
        heads = [it for it in proxy.requests if it.method == "PUT" and "head.json" in it.target]
        assert len(heads) <= 5

        proxy.refuse = lambda _: Refusal(403, "AccessDenied")
        wait_for("the outage to show", lambda: status()["trouble"], 30)
        proxy.refuse = lambda _: None
    assert datetime.fromisoformat(listing(quorate, store)["windows"][-1]["to"]["time"]) >= reported


def test_a_store_without_bulk_delete_is_pruned(ensemble, quorate, proxy, store):
    proxy.refuse = lambda it: Refusal(405, "MethodNotAllowed") if "?delete" in it.target else None
    quorate.run("backup", "--to", store)

    assert "Deleted 1 older" in quorate.run("backup", "--to", store, "--keep", "1")
    assert len(listing(quorate, store)["backups"]) == 1


def test_an_archive_tier_and_a_wrong_region_are_named(ensemble, quorate, proxy, store):
    quorate.run("backup", "--to", store)

    proxy.refuse = lambda it: Refusal(403, "InvalidObjectState") if "/tree" in it.target else None
    assert "archive storage tier" in quorate.refusal("backup", "verify", "--from", store)
    proxy.refuse = lambda _: Refusal(301, "PermanentRedirect", {"x-amz-bucket-region": "eu-west-1"})
    assert "set AWS_REGION=eu-west-1" in quorate.refusal("backup", "list", "--from", store)


def test_https_proxy_is_used_and_plain_http_needs_consent(quorate, proxy, minio):
    del quorate.environment["AWS_ALLOW_HTTP"]
    quorate.refusal("backup", "list", "--from", STORE)
    assert proxy.requests == []

    quorate.environment |= {
        "AWS_ENDPOINT": f"https://{proxy.upstream}",
        "HTTPS_PROXY": proxy.url,
        "QUORATE_STORE_TIMEOUT": "1s",
    }
    proxy.refuse = lambda _: Refusal(403, "Forbidden")
    quorate.refusal("backup", "list", "--from", STORE)
    assert {(it.method, it.target) for it in proxy.requests} == {("CONNECT", proxy.upstream)}


def test_azure_needs_an_account_name(proxy):
    key = base64.b64encode(os.urandom(32)).decode()
    quorate = Quorate({"AZURE_STORAGE_ENDPOINT": proxy.url, "AZURE_STORAGE_ACCOUNT_KEY": key})
    command = ("backup", "list", "--from", "az://backups/orders")
    assert "set AZURE_STORAGE_ACCOUNT_NAME" in quorate.refusal(*command)
    assert proxy.requests == []

    quorate.environment |= {"AZURE_STORAGE_ACCOUNT_NAME": "shop", "AZURE_ALLOW_HTTP": "true"}
    proxy.refuse = lambda _: Refusal(403, "AuthorizationFailure")
    assert "AuthorizationFailure" in quorate.refusal(*command)
    assert proxy.requests[0].headers["authorization"].startswith("SharedKey shop:")
