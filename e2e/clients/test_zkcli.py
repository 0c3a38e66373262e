import pytest

from e2e.clients.programs import Java
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.servers import QUICK_JVM, apache_classpath
from e2e.harness.waiting import wait_for

ALICE = "alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E="


@pytest.fixture(scope="module", params=["3.8", "3.9"])
def zkcli(request):
    """Debian's zkCli.sh, or the class that 3.9's script starts."""
    return {
        "3.8": [
            "env",
            f"CLIENT_JVMFLAGS={' '.join(QUICK_JVM)}",
            "/usr/share/zookeeper/bin/zkCli.sh",
        ],
        "3.9": Java(apache_classpath()).command("org.apache.zookeeper.ZooKeeperMain"),
    }[request.param]


class Shell:
    def __init__(self, program):
        self.program = program
        self.transcript = []

    def __call__(self, command):
        """The lines that a command prints; `version`, which needs no server, marks their end."""
        self.program.send_line(command)
        self.program.send_line("version")
        lines = self.program.read_until("ZooKeeper CLI version")
        self.transcript += lines
        return lines

    def await_connection(self):
        wait_for("the shell to connect", lambda: "Sync is OK" in self("sync /"))

    def await_event(self, kind, path):
        event = f"type:{kind} path:{path}"
        wait_for(event, lambda: self("") and any(event in line for line in self.transcript))


def test_the_shell_works_across_a_leader_kill(zkcli, make_ensemble):
    ensemble = make_ensemble(settings={"enforceQuota": "true"}).start()
    with InteractiveProgram([*zkcli, "-server", ensemble.connect_string]) as program:
        shell = Shell(program)
        shell.await_connection()
        use_every_command(shell, ensemble, "/before")
        shell("create -e /mine one")
        assert "one" in shell("get -w /mine")
        shell("addWatch -m PERSISTENT_RECURSIVE /after")

        ensemble.kill_leader()
        ensemble.leader()
        shell.await_connection()

        shell("set /mine two")
        shell.await_event("NodeDataChanged", "/mine")
        use_every_command(shell, ensemble, "/after")
        shell.await_event("NodeDeleted", "/after/a/b")
        program.send_line("quit")
        program.exit_status()

    witness = ensemble.client()
    wait_for("the ephemeral node to go", lambda: witness.get_children("/") == ["zookeeper"])


def use_every_command(shell, ensemble, root):
    assert f"Created {root}" in shell(f"create {root} one")
    assert f"Created {root}/a" in shell(f"create -c {root}/a")
    assert f"Created {root}/a/b" in shell(f"create {root}/a/b")
    assert f"Created {root}/s0000000001" in shell(f"create -s {root}/s")
    assert f"Node already exists: {root}" in shell(f"create {root}")
    assert {root, f"{root}/a", f"{root}/a/b"} <= set(shell(f"ls -R {root}"))
    assert "3" in shell(f"getAllChildrenNumber {root}")

    shell(f"set -v 0 {root} two")
    assert "two" in shell(f"get {root}")
    assert f"version No is not valid : {root}" in shell(f"set -v 0 {root} three")
    assert {"dataVersion = 1", "numChildren = 2", "cversion = 2"} <= set(shell(f"stat {root}"))

    shell(f"setAcl {root}/a/b world:anyone:a")
    assert f"Insufficient permission : {root}/a/b" in shell(f"get {root}/a/b")
    shell(f"setAcl {root}/a/b world:anyone:r")
    shell("addauth digest alice:secret")
    shell(f"setAcl {root}/a auth::cdrwa")
    assert {f"'digest,'{ALICE}", ": cdrwa"} <= set(shell(f"getAcl {root}/a"))
    assert "digest: alice" in shell("whoami")

    shell(f"setquota -N 4 {root}")
    assert f"Output stat for {root} count=4,bytes=3" in shell(f"listquota {root}")
    assert f"Quota has exceeded : {root}/over" in shell(f"create {root}/over")
    shell(f"delquota {root}")
    assert f"Created {root}/over" in shell(f"create {root}/over")

    first = ensemble.members[0]
    assert f"server.1={first.settings['server.1']}" in shell("config")

    assert f"Node not empty: {root}" in shell(f"delete {root}")
    shell(f"delete {root}/over")
    assert f"Node does not exist: {root}/over" in shell(f"stat {root}/over")
    shell(f"deleteall {root}")
    assert f"Node does not exist: {root}" in shell(f"ls {root}")
