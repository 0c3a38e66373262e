import os
import re
import subprocess
from pathlib import Path

import pytest

from e2e.archive.command import status_of
from e2e.harness import tools
from e2e.harness.waiting import wait_for

# It sees only a cgroup and a /run of its own, and ends with the shell that is process 1.
MANAGER = """
set -e
echo $$ >"$1/cgroup.procs"
exec unshare --cgroup --mount --pid --mount-proc --kill-child sh -ec '
  mount -t cgroup2 none /sys/fs/cgroup
  mount -t tmpfs none /run
  mkdir -p /run/systemd/system
  /lib/systemd/systemd --user --unit=quorate.service & wait'
"""


@pytest.fixture
def cgroup(tmp_path):
    own = re.findall(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[0]
    mount = re.findall(r"^\S+ (\S+) cgroup2 ", Path("/proc/mounts").read_text(), re.MULTILINE)[0]
    made = Path(mount, own, f"quorate-systemd-{os.getpid()}")
    made.mkdir()
    yield made
    wait_for("its processes to end", lambda: "populated 0" in (made / "cgroup.events").read_text())
    for directory, _, _ in os.walk(made, topdown=False):
        os.rmdir(directory)


@pytest.mark.full
def test_the_manuals_unit_reloads_with_no_disconnection(cgroup, make_site, witness, tmp_path):
    tools.install("systemd")
    site = make_site(voters=1)
    (member,) = site.ensemble.start().members
    member.terminate()
    unit = (tools.REPOSITORY / "docs/examples/quorate.service").read_text()
    unit = unit.replace("/usr/local/bin/quorate", str(member.binary))
    unit = unit.replace("/etc/quorate", str(member.directory)).replace("User=quorate\n", "")
    (tmp_path / "units").mkdir()
    (tmp_path / "units/quorate.service").write_text(unit)
    (tmp_path / "units/basic.target").write_text("[Unit]\nDescription=Nothing else\n")
    environment = {
        "PATH": os.environ["PATH"],
        **{name: str(tmp_path) for name in ("HOME", "XDG_RUNTIME_DIR")},
        "SYSTEMD_UNIT_PATH": str(tmp_path / "units"),
        "SYSTEMD_LOG_TARGET": "console",
    }
    with subprocess.Popen(["sh", "-c", MANAGER, "manager", cgroup], env=environment) as manager:
        try:
            wait_for("the service", lambda: manager.poll() or status_of(member).get("serving"))
            client = witness(member.client_port, "/own")
            inside = ["nsenter", f"--pid=/proc/{manager.pid}/ns/pid_for_children"]

            def systemctl(*arguments):
                command = [*inside, "systemctl", "--user", *arguments, "quorate"]
                return subprocess.check_output(command, env=environment, text=True)

            before = systemctl("show", "--property=MainPID,ActiveState,NRestarts")
            systemctl("reload")
            wait_for("it", lambda: status_of(member).get("process", {}).get("resumedConnections"))

            client.catch_up()
            assert systemctl("show", "--property=MainPID,ActiveState,NRestarts") == before
        finally:
            manager.kill()
