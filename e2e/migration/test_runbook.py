"""The runbook's commands, taken from the manual and run as they stand."""

import subprocess

from e2e.archive.test_runbooks import follow, steps
from e2e.harness.waiting import wait_for
from e2e.migration.applications import Application
from e2e.migration.move import Move


def test_an_ensemble_is_taken_over_after_going_back_once(make_ensemble, balance, request):
    check, status, cut_over = steps("migration.md", "the live move")
    (abort,) = steps("migration.md", "going back")
    move = Move(make_ensemble)
    move.apache.start()
    address = balance(move.apache.members)
    application = Application(address.address, "orders")
    request.addfinalizer(application.close)
    client = application.client

    def run(step):
        variables = move.quorate.environment | {
            "ZOO_CFG": move.settings_file(),
            "STOP": move.stop_command(),
        }
        output = follow(step, **{key: value for key, value in variables.items() if key != "PATH"})
        print(output)
        return output

    assert "Nothing was found that stops the move" in run(check)
    move.await_following()
    move.await_status("the client", lambda it: any(server["clients"] for server in it["servers"]))
    assert "Following Apache" in run(status)
    run(abort)
    wait_for("no member to serve", lambda: not any(it.mode() for it in move.ours.members))
    move.quorate.run("migrate", "resume")
    move.await_following()

    address.point_at(move.ours.members)
    try:
        assert "Leading" in run(cut_over)
    except subprocess.CalledProcessError:
        # Apache's leader resigned before it answered, for which the manual has the disks.
        move.reap()
        move.quorate.run("migrate", "cut-over", "--yes", "--fence=disks", *move.data_directories())
    move.reap()

    assert client.retry(client.exists, application.path).ephemeralOwner == application.session
    assert "Leading" in follow(status, QUORATE_ADMIN=move.quorate.environment["QUORATE_ADMIN"])
