"""The commands of docs/kerberos.md, run as they stand."""

from e2e.archive.test_runbooks import follow, steps
from e2e.clients.raw import is_admitted
from e2e.harness import tools
from e2e.harness.interactive import InteractiveProgram
from e2e.harness.ports import Ports
from e2e.harness.servers import QUICK_JVM
from e2e.harness.waiting import wait_for


def test_a_client_logs_in_before_and_after_a_rotation(realm, tmp_path, monkeypatch, request):
    keys, files, serve, log_in = steps("kerberos.md", "log in with Kerberos")
    rotate, prune = steps("kerberos.md", "rotate the key")
    monkeypatch.chdir(tmp_path)
    tools.install("apache")
    ports = Ports()
    request.addfinalizer(ports.release)
    port = ports.reserve()
    binaries = tools.built("QUORATE_BINARY", "quorate").parent
    # A JVM does not read KRB5_CONFIG. The rest keeps both sides to one address and one name.
    jvm = [
        *QUICK_JVM,
        *realm.jvm_flags,
        "-Dzookeeper.clientPortAddress=127.0.0.1",
        "-Djava.net.preferIPv4Stack=true",
        "-Dzookeeper.sasl.client.canonicalize.hostname=false",
    ]
    variables = realm.environment | {
        "PATH": f"{binaries}:/usr/share/zookeeper/bin:{realm.environment['PATH']}",
        "JAVA_TOOL_OPTIONS": " ".join(jvm),
        "HOST": "localhost",
        "PORT": str(port),
    }

    follow(keys + files, **variables)
    environment = [f"{name}={value}" for name, value in variables.items()]
    with InteractiveProgram(["env", *environment, "sh", "-euc", serve]) as member:
        member.read_until("accepting Kerberos tickets")
        member.read_until("leading")
        wait_for("the member to serve", lambda: is_admitted(port))
        assert "sasl: alice\n" in follow(log_in, **variables)

        follow(rotate, **variables)
        member.read_until(r"reloaded the keytab.*, 2\).*, 3\)")
        follow(prune, **variables)
        member.read_until(r"reloaded the keytab keys=\{\([^)]*, 3\)\}")
        assert "sasl: alice\n" in follow(log_in, **variables)
