"""Who gets in, and for how long."""

import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from playwright.sync_api import expect

from e2e.console.browser import REMOTE_NAME, log_in, submit_login
from e2e.console.site import SUPER, Site, password, request
from e2e.harness import tools
from e2e.harness.interactive import InteractiveProgram

ROUTES = ["login", "ensemble", "node", "sessions", "session?id=0x1", "locks", "tenants", "doctor"]


def test_nothing_is_served_without_a_login(site):
    for route in ROUTES:
        for token in ["", "0" * 64]:
            assert request(site.port(), "GET", f"/console/api/{route}", token=token)[0] == 401


def test_a_wrong_password_is_refused_and_logging_out_ends_the_token(site, page):
    page.goto(f"http://127.0.0.1:{site.port()}/console#tree")
    submit_login(page, SUPER, "a guess")
    expect(page.get_by_role("alert")).to_have_text("That user or password is wrong.")
    expect(page.get_by_text("plain HTTP")).to_be_hidden()

    submit_login(page, SUPER)
    expect(page.get_by_role("link", name="zookeeper")).to_be_visible()
    token = page.evaluate("sessionStorage.getItem('quorate-token')")
    assert request(site.port(), "GET", "/console/api/node", token=token)[0] == 200

    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_empty()
    assert "zookeeper" not in page.content()
    assert request(site.port(), "GET", "/console/api/node", token=token)[0] == 401


def test_the_page_warns_where_the_password_would_cross_a_network_in_clear(site, page):
    page.goto(f"http://{REMOTE_NAME}:{site.port()}/")
    expect(page.get_by_text("plain HTTP")).to_be_visible()


def test_guessing_is_cut_short_even_for_the_right_password(site):
    # The client port would take each of these, since to ZooKeeper every digest is an identity.
    statuses = [site.try_login("stranger", f"guess {number}")[0] for number in range(30)]
    assert statuses[:5] == [403] * 5
    assert set(statuses[5:]) <= {403, 429} and statuses[-1] == 429
    assert site.try_login(SUPER)[0] == 429
    assert "guess" not in site.first.log.read_text()


def test_retiring_a_password_ends_its_logins(site, page):
    site.set_users("ann")
    log_in(page, site.port(), "ann")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["Ensemble", "Activity", "Tree", "Sessions", "Locks"]
    )
    site.set_users("ann", secret="a new one")
    expect(page.get_by_role("alert")).to_have_text("Your login has ended. Log in again.")


def test_users_of_a_jaas_file_log_in_with_their_privileges(make_ensemble, tmp_path):
    users = " ".join(f'user_{name}="{password(name)}"' for name in ["ann", "boss"])
    jaas = tmp_path / "jaas.conf"
    jaas.write_text(
        f"Server {{ org.apache.zookeeper.server.auth.DigestLoginModule required {users}; }};"
    )
    site = Site(
        make_ensemble,
        settings={"superUser": "boss"},
        jvm_flags=[f"-Djava.security.auth.login.config={jaas}"],
    )
    assert [site.api(name)("login")[1]["superuser"] for name in ["ann", "boss"]] == [False, True]
    assert site.try_login("boss", password("ann"))[0] == 403


def test_a_tenants_allow_list_holds_here_too(site):
    site.add_tenant("near", "/near", allowedNetworks=["127.0.0.0/8"])
    site.add_tenant("far", "/far", allowedNetworks=["192.0.2.0/24"])
    assert [site.try_login(name)[0] for name in ["near", "far"]] == [200, 403]


def test_bad_input_is_refused_by_name(site):
    get = site.api(SUPER)
    for route, status, words in [
        ("node?path=/a/", 400, "no path"),
        ("node?path=%00", 400, "no path"),
        ("node?path=/absent", 404, "no such node"),
        ("session", 400, "missing field `id`"),
        ("session?id=7", 400, "no session id"),
        ("session?id=0xffffffffffffffff", 404, "has ended"),
    ]:
        answered, answer = get(route)
        assert answered == status and words in answer["error"], route
    assert site.try_login(SUPER, "long" * 2000)[0] == 413


def test_the_console_can_be_turned_off(make_ensemble):
    site = Site(make_ensemble, settings={"quorate.console.enabled": "false"})
    assert request(site.port(), "GET", "/console/")[0] == 404
    assert site.try_login(SUPER)[0] == 404
    assert request(site.port(), "GET", "/readyz")[0] == 200


def test_a_local_ensemble_says_where_its_console_and_password_are(page, tmp_path):
    port = free_block(15)
    quorate = tools.built("QUORATE_BINARY", "quorate")
    command = [quorate, "ensemble", "local", "--port", str(port), "--directory", tmp_path]
    with InteractiveProgram(command) as local:
        said = dict(line.split(":", 1) for line in local.read_until("^Ctrl-C")[:-1])
        file = Path(said["Superuser"].split()[-1])
        assert file.stat().st_mode & 0o077 == 0
        page.goto(said["Console"].strip())
        submit_login(page, SUPER, file.read_text().strip())
        expect(page.get_by_role("heading", level=1)).to_have_text("Serving with 3 of 3 voters")


def free_block(length):
    """Below the ports that the kernel hands out, and above those of the Rust tests."""
    for first in range(20_000, 30_000, length):
        with ExitStack() as held, suppress(OSError):
            for port in range(first, first + length):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise AssertionError("no block of ports is free")
