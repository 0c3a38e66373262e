"""Sessions, locks, tenants and the doctor."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from kazoo.exceptions import KazooException
from playwright.sync_api import expect

from e2e.clients.programs import Java
from e2e.console.browser import log_in
from e2e.console.site import SUPER
from e2e.harness.clients import session_of
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import apache_classpath


def test_a_session_shows_its_ephemerals_and_watches(site, page):
    site.client()
    client = site.client("worker")
    client.create("/workers/one", ephemeral=True, makepath=True)
    client.get_children("/workers", watch=lambda _: None)
    client.exists("/flag", watch=lambda _: None)

    log_in(page, site.port(), SUPER, "Sessions")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Filter by id").fill("worker")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=session_of(client)).click()
    expect(page.get_by_role("cell")).to_have_text(
        ["/workers/one", "/flag", "data", "/workers", "children"]
    )
    client.stop()
    expect(page.get_by_role("alert")).to_contain_text("That session has ended")


def test_kazoos_readers_hold_together_and_the_queue_moves_up(site, page):
    readers = [site.client().ReadLock("/locks/index", f"reader-{number}") for number in (1, 2)]
    writer = site.client().WriteLock("/locks/index", "writer")
    late = site.client().ReadLock("/locks/index", "late")
    for reader in readers:
        reader.acquire()
    log_in(page, site.port(), SUPER, "Locks")

    def expect_rows(*rows):
        expect(page.locator("tbody tr")).to_have_text([re.compile(f"^{row}") for row in rows])

    with ThreadPoolExecutor() as pool:
        try:
            written = pool.submit(writer.acquire)
            expect_rows("holdsreader-1", "holdsreader-2", "waits, 1writer")
            pool.submit(late.acquire)
            expect_rows("holdsreader-1", "holdsreader-2", "waits, 1writer", "waits, 2late")
            for reader in readers:
                reader.release()
            assert written.result()
            expect_rows("holdswriterexclusive", "waits, 1lateshared")
        finally:
            writer.cancel()
            late.cancel()


def test_curators_mutex_shows_its_holder(site, page, tmp_path):
    java = Java.compile(apache_classpath(), tmp_path, "LockHolder")
    with InteractiveProgram(java.command("LockHolder", site.first.address)) as holder:
        holder.read_until("^acquired$")
        client = site.client()
        [name] = client.get_children("/locks/orders")
        owner = client.exists(f"/locks/orders/{name}").ephemeralOwner
        log_in(page, site.port(), SUPER, "Locks")
        expect(page.get_by_role("heading", level=2)).to_have_text("/locks/ordersCurator mutex")
        expect(page.locator("tbody tr")).to_have_text(re.compile(f"^holds.*{owner % 2**64:#x}"))


def test_a_tenant_starts_at_its_root_and_sees_its_usage_against_its_limits(site, page):
    site.add_tenant("shop", "/teams/shop", limits={"nodes": {"max": 2}})
    site.add_tenant("bank", "/teams/bank")
    client = site.client("shop")
    client.create("/teams/shop/first")

    log_in(page, site.port(), "shop", "Tree")
    expect(page.get_by_role("heading", level=1)).to_have_text("/teams/shop")
    page.get_by_role("link", name="Tenants").click()
    expect(page.get_by_role("heading", level=2)).to_have_text(["shop"])
    nodes = page.get_by_role("row", name="Znodes")
    expect(nodes.get_by_role("img")).to_have_accessible_name("50% used")

    client.create("/teams/shop/second")
    with pytest.raises(KazooException):
        client.create("/teams/shop/third", ephemeral=True)
    expect(nodes.get_by_role("cell")).to_have_text(["Znodes", "2", "", "2", "1 refused"])


def test_the_doctors_findings_come_with_their_evidence(site, page):
    site.client().create("/bulky", b"x" * 50_000)
    log_in(page, site.port(), SUPER, "Doctor")
    finding = page.locator(".card", has_text="large-value")
    expect(finding).to_contain_text("/bulky")
    expect(finding.locator("dt")).to_have_text(["Evidence", "Consequence", "Fix"])
