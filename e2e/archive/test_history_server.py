"""The archiver searches the archive for callers who have a token, and no access to the store."""

import json
from base64 import b64decode

from e2e.access.test_tokens import Api
from e2e.archive.archiving import a_moment_between_writes, archiving, await_archived
from e2e.archive.command import Quorate
from e2e.harness.waiting import wait_for


def test_each_token_sees_what_it_would_on_a_member(make_ensemble, tmp_path):
    ensemble, store = make_ensemble(voters=1), str(tmp_path / "store")
    api, address = Api(ensemble, tmp_path), f"127.0.0.1:{ensemble.ports.reserve()}"
    files = {"CERTIFICATE": api.own.certificate, "KEY": api.own.key}
    files["CA"] = api.authority.own.certificate
    variables = {f"QUORATE_{name}": str(file) for name, file in files.items()}
    quorate = Quorate({"QUORATE_ADMIN": api.address, **variables})
    client, api.address = ensemble.start().client(), address
    client.create("/app/a", b"hunter2", makepath=True)
    viewer, repairer = api.token("viewer"), api.token("repairer")
    query = "?path=/app&recursive=true"

    with archiving(quorate, store, "--name", "orders", "--history-address", address):
        client.delete("/app/a")
        moment = a_moment_between_writes()
        client.create("/later")
        await_archived(quorate, store, moment)
        ensemble.members[0].kill()

        (change,) = json.loads(api.call("GET", f"history{query}", viewer)[1])["changes"]
        assert change["operation"] == "delete" and "before" not in change
        (change,) = json.loads(api.call("GET", f"history/values{query}", repairer)[1])["changes"]
        assert b64decode(change["before"]["base64"]) == b"hunter2"
        assert api.call("GET", f"history/values{query}", as_member=True)[0] == 200
        for route, token in [("history", None), ("history", "wrong"), ("history/values", viewer)]:
            assert api.call("GET", f"{route}{query}", token)[0] == 403
        assert api.call("GET", "history?path=app", viewer)[0] == 400

        api.renew()
        wait_for("the token to end", lambda: api.call("GET", f"history{query}", viewer)[0] == 403)


def test_it_is_never_served_without_tls(tmp_path):
    follow = ("backup", "follow", "--to", tmp_path, "--history-address", "127.0.0.1:0")
    assert "--certificate" in Quorate().run(*follow, status=2)
