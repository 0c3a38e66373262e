"""A member that is frozen closes no socket and refuses no request, and the page still notices."""

import re

import pytest
from playwright.sync_api import expect

from e2e.console.browser import log_in
from e2e.console.site import SUPER, Site

# The members then never give up on each other, so the page cannot be relying on that.
PATIENT = {"quorate.failureTimeoutMs": "600000", "syncLimit": "300"}
AGE = re.compile(r"^Stale: this data is \d+ s old\.$")


def test_frozen_peers_are_named_on_every_page_with_the_state_of_the_quorum(make_ensemble, page):
    site = Site(make_ensemble, ["a", "b", "c"], settings=PATIENT)
    leader, (asked, other) = site.ensemble.leader(), site.ensemble.followers()
    log_in(page, site.port(asked), SUPER)
    heading, status = page.get_by_role("heading", level=1), page.get_by_role("status")
    expect(heading).to_have_text("Serving with 3 of 3 voters")

    other.freeze()
    expect(status).to_have_text(f"No answer from member {other.id}. The ensemble has a quorum.")
    expect(page.locator(f"[data-member='{other.id}']")).to_contain_text("not heard for")

    leader.freeze()
    expect(heading).to_have_text("No quorum")
    expect(page.locator(".good")).to_have_count(0)
    page.get_by_role("link", name="Tree").click()
    expect(status).to_contain_text("cannot reach a quorum")
    expect(page.get_by_role("timer")).to_have_text(AGE)

    other.thaw()
    leader.thaw()
    expect(status).to_be_hidden()
    expect(page.get_by_role("timer")).to_be_hidden()


def test_the_page_of_a_frozen_member_turns_stale_and_claims_nothing(site, page):
    log_in(page, site.port(), SUPER)
    heading, age = page.get_by_role("heading", level=1), page.get_by_role("timer")
    expect(heading).to_have_text("Serving with 1 of 1 voter")

    site.first.freeze()
    expect(heading).to_have_text(f"Member {site.first.id} does not answer")
    expect(page.get_by_role("alert")).to_contain_text("whether there is a quorum")
    expect(page.locator(".good")).to_have_count(0)
    expect(page.locator("#page")).to_have_class("stale")
    expect(age).to_have_text(AGE)
    expect(age).not_to_have_text(age.inner_text())

    site.first.thaw()
    expect(heading).to_have_text("Serving with 1 of 1 voter")
    expect(age).to_be_hidden()


@pytest.mark.full
def test_data_is_stale_when_only_its_own_request_hangs(site, page):
    log_in(page, site.port(), SUPER, "Locks")
    expect(page.get_by_text("No lock of")).to_be_visible()
    held = []
    page.route("**/api/locks*", lambda route: held.append(route))
    expect(page.get_by_role("timer")).to_have_text(AGE)
    expect(page.get_by_role("alert")).to_be_hidden()

    site.first.freeze()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert len(held) == 1
    held[0].abort()
