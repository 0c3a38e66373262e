"""The ensemble's page."""

import re

from playwright.sync_api import expect

from e2e.console.browser import log_in
from e2e.console.site import SUPER, Site
from e2e.failover.measure import Writer


def drawn(page, member):
    return page.locator(f"[data-member='{member.id}']")


def test_a_follower_draws_the_ensemble_by_zone_through_the_loss_of_its_leader(make_ensemble, page):
    site = Site(make_ensemble, ["east", "east", "west", "west"], observers=1)
    leader, (asked, other) = site.ensemble.leader(), site.ensemble.followers()
    observer = site.ensemble.members[3]
    log_in(page, site.port(asked), SUPER)

    def expect_zones():
        expect(page.locator(".zone h2")).to_have_text(["east", "west"])
        expect(page.locator(".zone").first.locator(".member-id")).to_have_text(["1", "2"])
        expect(page.locator(".zone").last.locator(".member-id")).to_have_text(["3", "4"])

    expect_zones()
    expect(drawn(page, leader)).to_contain_text("leading")
    expect(drawn(page, observer)).to_contain_text("observer")
    expect(page.locator(".summary")).to_contain_text("1 voter, but losing east would stop writes")

    _, stat = site.client(member=leader).create("/mark", include_data=True)
    for member in [asked, other, observer]:
        expect(drawn(page, member)).to_contain_text(f"{stat.czxid:#x}in step")

    leader.kill()
    expect(drawn(page, leader)).to_contain_text("not heard")
    expect(page.get_by_role("heading", level=1)).to_have_text("Serving with 2 of 3 voters")
    expect_zones()

    other.kill()
    expect(page.get_by_role("heading", level=1)).to_have_text("No quorum")
    expect(page.get_by_role("status")).to_contain_text("may be out of date")
    asked.kill()
    expect(page.get_by_role("alert")).to_contain_text("serves this page, does not answer")


def test_a_follower_shows_how_far_another_lags(make_ensemble, page):
    # A frozen member then counts as heard for longer than the test lasts.
    patient = {"quorate.failureTimeoutMs": "600000", "syncLimit": "300"}
    site = Site(make_ensemble, ["a", "b", "c"], settings=patient)
    asked, slow = site.ensemble.followers()
    client = site.client(member=asked)
    _, stat = client.create("/node", include_data=True)
    log_in(page, site.port(asked), SUPER)
    expect(drawn(page, slow)).to_contain_text(f"{stat.czxid:#x}in step")

    slow.freeze()
    for _ in range(25):
        client.set("/node", b"")
    expect(drawn(page, slow)).to_contain_text("25 entries behind")
    slow.thaw()
    expect(drawn(page, slow)).to_contain_text("in step")


def test_the_charts_follow_the_load(site, page):
    log_in(page, site.port(), SUPER)
    rate, latency = (
        page.locator(".key.writes strong").first,
        page.locator(".key.writes strong").last,
    )
    expect(rate).to_have_text("0/s")
    with Writer(site.client(), "/counter"):
        expect(rate).to_have_text(re.compile(r"^[1-9][\d,.]*/s$"))
        expect(latency).to_have_text(re.compile(r"^[\d,.]+ ms$"))
