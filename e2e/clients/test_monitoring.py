import http.client
import json
import re
import ssl
from contextlib import closing
from pathlib import Path

import pytest
from kazoo.security import make_digest_acl, make_digest_acl_credential

from e2e.clients.certificates import Authority, install
from e2e.clients.raw import RawClient
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server
from e2e.harness.waiting import PATIENCE_S, wait_for

NOT_SERVING = "This ZooKeeper instance is not currently serving requests"
ROOT = "digest root:root-password"
SUPERUSER = {
    "DigestAuthenticationProvider.superDigest": make_digest_acl_credential("root", "root-password")
}
PROMETHEUS = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"

# What Apache has and we do not, by the end of the field's path.
ABSENT_FIELDS = re.compile(
    r"(provider_null|non_mtls\w+|digest_version"
    r"|_address\.(empty|wildcard_addresses|\w*reachable\w*)"
    r"|observers\.(remote_socket_address|established|\w*packets\w*|requests))$"
)


def get(port, path, credential=None, tls=None):
    """The response, with its body in `body`."""
    connection = (
        http.client.HTTPSConnection("127.0.0.1", port, timeout=PATIENCE_S, context=tls)
        if tls
        else http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    )
    with closing(connection):
        connection.request("GET", path, headers={"Authorization": credential} if credential else {})
        response = connection.getresponse()
        response.body = response.read()
        return response


def admin_port(member):
    return int(member.settings["admin.serverPort"])


def command(member, name, credential=None):
    return json.loads(get(admin_port(member), f"/commands/{name}", credential).body)


def mntr(member):
    return dict(line.split("\t") for line in member.word("mntr").splitlines())


@pytest.fixture(scope="module")
def both_ensembles(server, tmp_path_factory):
    """The server under test and Apache, each as two voters and an observer with one busy client."""
    with (
        Ensemble(server, tmp_path_factory.mktemp("ours"), voters=2, observers=1) as ours,
        Ensemble(Server.APACHE, tmp_path_factory.mktemp("apache"), voters=2, observers=1) as apache,
    ):
        for ensemble in (ours, apache):
            for member in ensemble.members:
                # The client's member must still lead when the last comparison is made.
                member.settings["quorate.failureTimeoutMs"] = "10000"
            client = ensemble.with_admin_servers().start().client(ensemble.leader(), timeout_s=40)
            client.create("/watched", b"data")
            client.create("/owned", ephemeral=True)
            for write in [client.set_async("/watched", b"data") for _ in range(300)]:
                write.get()
            client.get_children("/owned", watch=id)
            client.get("/watched", watch=id)
            for member in ensemble.members:
                wait_for("the writes", lambda m=member: mntr(m)["zk_znode_count"] == "7")
        yield ours, apache


def by_role(ensemble):
    return [ensemble.leader(), ensemble.followers()[0], ensemble.members[2]]


def form(text):
    """The distinct lines, in order, without whatever differs between two runs."""
    text = re.sub(r"(?<=version: )3\.9\.5-[\w.-]+(?=, built on )", "", text)
    text = re.sub(r"(Dir=).*|(lop=)\w+", r"\1\2", text)
    text = re.sub(r"0x[0-9a-f]+|\b[0-9a-f]{9,}\b|-?\d+", "N", text)
    return list(dict.fromkeys(text.split("\n")))


def fields(value, path=""):
    """The path and type of every leaf."""
    if isinstance(value, dict):
        named = ((re.sub(r"^-?\d+$", "N", key), item) for key, item in value.items())
        return {leaf for key, item in named for leaf in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {leaf for item in value for leaf in fields(item, path)}
    return set() if ABSENT_FIELDS.search(path) else {(path, type(value))}


def test_four_letter_words_have_apaches_form(both_ensembles):
    for ours, apaches in zip(*map(by_role, both_ensembles), strict=True):
        for word in ("ruok", "isro", "gtmk", "wchs"):
            assert ours.word(word) == apaches.word(word), word
        for word in ("srvr", "conf", "wchc", "wchp", "dirs", "hash"):
            assert form(ours.word(word)) == form(apaches.word(word)), word
        # Connections come in no order.
        for word in ("stat", "cons"):
            assert sorted(form(ours.word(word))) == sorted(form(apaches.word(word))), word
        assert ours.word("envi").startswith("Environment:\nzookeeper.version=3.9.5-")

    dumps = [ensemble.followers()[0].word("dump") for ensemble in both_ensembles]
    ours, apaches = (form(dump.partition("Connections dump:\n")[0]) for dump in dumps)
    assert ours == apaches


def test_mntr_has_apaches_names_and_values(both_ensembles):
    alike = re.compile(
        r"zk_(\w+_state|(znode|watch|ephemerals)_count|synced_\w+|learners|quorum_size)"
    )
    for members in zip(*map(by_role, both_ensembles), strict=True):
        ours, apaches = map(mntr, members)
        # Apache had the first until 3.6, and has the second only on its leader.
        invented = ours.keys() - apaches.keys() - {"zk_followers", "zk_pending_syncs"}
        assert {key for key in invented if not re.match("zk_(quorate|process)_", key)} == set()
        assert list(ours)[:3] == list(apaches)[:3]
        for key in filter(alike.fullmatch, apaches):
            assert ours[key] == apaches[key], key


def test_admin_commands_have_apaches_fields(both_ensembles):
    ours, apaches = (ensemble.leader() for ensemble in both_ensembles)
    names, apaches_names = (
        re.findall(
            r'<a href="/commands/(\w+)">', get(admin_port(member), "/commands").body.decode()
        )
        for member in (ours, apaches)
    )
    assert set(apaches_names) - set(names) <= {"restore"}

    unlike = re.compile(
        r"\w+_reset|set_\w+|snapshot|restore|environment|monitor|system_\w+|initial_\w+"
    )
    for name in [*names, "srvr", "lead", "wchs", "nonsense"]:
        if not unlike.fullmatch(name):
            assert fields(command(ours, name)) == fields(command(apaches, name)), name
    assert {f"zk_{key}" for key in command(ours, "monitor")} >= set(mntr(ours))
    assert b'\n  "error" : null\n' in get(admin_port(ours), "/commands/ruok").body


def test_only_whitelisted_words_are_answered(make_ensemble):
    settings = {"4lw.commands.whitelist": "ruok, stmk, gtmk"}
    (member,) = make_ensemble(voters=1, settings=settings).start().members
    assert "\nMode: standalone\n" in member.word("srvr")
    assert member.word("ruok\n") == "imok"
    assert [member.word("stmk" + "\0" * 7 + "\5"), member.word("gtmk")] == ["5", "5"]
    for word in ("dump", "mntr", "srst", "isro"):
        assert member.word(word) == f"{word} is not executed because it is not in the whitelist.\n"


def test_counts_follow_what_clients_do_and_can_be_reset(make_ensemble):
    ensemble = make_ensemble(voters=1).start()
    (member,) = ensemble.members
    client = ensemble.client()
    before = mntr(member)
    for index in range(10):
        client.create(f"/{index}", b"12345678", ephemeral=True)

    def growth(key):
        return int(mntr(member)[f"zk_{key}"]) - int(before[f"zk_{key}"])

    assert [growth(key) for key in ("znode_count", "ephemerals_count")] == [10, 10]
    assert growth("approximate_data_size") == 100
    # A sync is counted after its write is acknowledged. Pings cannot add to that count.
    wait_for("the last sync to be counted", lambda: growth("cnt_fsynctime") >= 10)
    assert min(map(growth, ("packets_received", "packets_sent"))) >= 10
    assert f"Zxid: {client.last_zxid:#x}\n" in member.word("srvr")
    assert re.search(rf"recved=\d\d,sent=\d\d,sid={client.client_id[0]:#x},", member.word("cons"))

    assert member.word("crst") == "Connection stats reset.\n"
    assert re.search(rf"recved=\d,sent=\d,sid={client.client_id[0]:#x},", member.word("cons"))
    assert member.word("srst") == "Server stats reset.\n"
    assert int(mntr(member)["zk_packets_received"]) < 10


def test_a_watched_path_cannot_forge_a_line(make_ensemble):
    ensemble = make_ensemble(voters=1).start()
    (member,) = ensemble.members
    with RawClient(member.client_port) as client:
        assert client.open_session()
        client.exists("/a\n0x1", watch=True)
        assert member.word("wchc").splitlines()[1:] == ["\t/a\\n0x1", ""]


def test_probes_and_four_letter_words_show_a_member_without_a_quorum(make_ensemble):
    ensemble = make_ensemble(voters=2).with_admin_servers()
    member, other = ensemble.members
    port = ensemble.ports.reserve()
    member.settings["quorate.http.address"] = f"127.0.0.1:{port}"
    ensemble.start()
    assert [get(port, path).status for path in ("/livez", "/readyz")] == [200, 200]
    assert b"\nquorate_serving 1\n" in get(port, "/metrics").body

    other.kill()
    wait_for("the member not to be ready", lambda: get(port, "/readyz").status == 503)
    assert get(port, "/livez").status == 200
    assert b"\nquorate_serving 0\n" in get(port, "/metrics").body
    assert [member.word(word) for word in ("ruok", "isro")] == ["imok", "null"]
    assert {member.word(word) for word in ("srvr", "mntr", "conf")} == {f"{NOT_SERVING}\n"}
    assert command(member, "ruok") == {"command": "ruok", "error": NOT_SERVING}


def test_apaches_metrics_provider_serves_prometheus(make_ensemble):
    ensemble = make_ensemble(voters=1, settings={"metricsProvider.className": PROMETHEUS})
    port = ensemble.ports.reserve()
    ensemble.members[0].settings |= {
        "metricsProvider.httpHost": "127.0.0.1",
        "metricsProvider.httpPort": str(port),
    }
    client = ensemble.start().client()
    client.create("/app", b"12345")
    client.create("/zookeeper/quota/app/zookeeper_limits", b"count=7,bytes=-1", makepath=True)
    client.create("/zookeeper/quota/app/zookeeper_stats", b"count=0,bytes=0")

    response = get(port, "/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    lines = response.body.decode().splitlines()
    samples = dict(line.split(" ") for line in lines if not line.startswith("#"))
    assert samples["znode_count"] == "9"
    assert samples['quota_count_limit_per_namespace{key="app"}'] == "7"
    assert samples['quota_bytes_usage_per_namespace{key="app"}'] == "5"
    assert int(samples["updatelatency_count"]) >= 4 and float(samples["fsynctime_sum"]) > 0
    assert {"# TYPE fsynctime summary", "# TYPE commit_count counter"} <= set(lines)

    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    names = [line.split(" ")[2] for line in lines if line.startswith("# TYPE")]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_members_that_share_an_admin_port_all_start(make_ensemble):
    ensemble = make_ensemble().with_admin_servers()
    for member in ensemble.members:
        member.settings["admin.serverPort"] = ensemble.members[0].settings["admin.serverPort"]
    ensemble.start()
    assert sum("going on without it" in m.log.read_text() for m in ensemble.members) == 2
    assert command(ensemble.members[0], "ruok")["error"] is None


def test_commands_that_change_state_or_give_data_need_a_superuser(make_ensemble):
    ensemble = make_ensemble(voters=1, settings=SUPERUSER).with_admin_servers().start()
    (member,) = ensemble.members
    client = ensemble.client()
    client.create("/precious", b"needle")
    port = admin_port(member)

    for name in ("snapshot", "stat_reset", "crst", "orst", "set_trace_mask?traceMask=5"):
        assert get(port, f"/commands/{name}").status == 401
        for credential in ("digest root:guess", "digest anyone:at-all", "ip"):
            assert get(port, f"/commands/{name}", credential).status == 403
    assert command(member, "gtmk")["tracemask"] == 306
    assert command(member, "set_trace_mask?traceMask=5", ROOT)["tracemask"] == 5
    assert command(member, "stat_reset", ROOT)["error"] is None

    snapshot = get(port, "/commands/snapshot", ROOT)
    assert b"needle" in snapshot.body
    assert snapshot.headers["snapshot_size"] == str(len(snapshot.body))
    assert snapshot.headers["last_zxid"] == f"{client.last_zxid:#x}"
    assert command(member, "last_snapshot")["zxid"] == f"{client.last_zxid:x}"
    assert get(port, "/commands/snapshot", ROOT).status == 429

    shown = command(member, "initial_configuration")["initial_configuration"]
    assert "tickTime=2000\n" in shown and "superDigest=<secret>\n" in shown


def test_the_admin_server_lists_only_paths_that_its_caller_could_find(make_ensemble):
    ensemble = make_ensemble(voters=1, settings=SUPERUSER).with_admin_servers().start()
    (member,) = ensemble.members
    alice = ensemble.client(auth_data=[("digest", "alice:secret")])
    alice.create("/hers", acl=[make_digest_acl("alice", "secret", all=True)])
    for path in ("/open", "/hers/hidden"):
        alice.create(path, ephemeral=True)
        alice.get(path, watch=id)

    both = ["/hers/hidden", "/open"]
    for credential, paths in [(None, ["/open"]), ("digest alice:secret", both), (ROOT, both)]:
        owned = {str(alice.client_id[0]): paths}
        assert command(member, "dump", credential)["session_id_to_ephemeral_paths"] == owned
        assert command(member, "watches", credential)["session_id_to_watched_paths"] == owned
        assert list(command(member, "wchp", credential)["path_to_session_ids"]) == paths

    member.kill()
    member.settings |= {"enforce.auth.enabled": "true", "enforce.auth.schemes": "digest"}
    ensemble.start()
    assert get(admin_port(member), "/commands/dump").status == 401
    assert get(admin_port(member), "/commands/dump", "digest alice:secret").status == 200


def test_the_admin_server_can_insist_on_https_and_know_a_certificate(make_ensemble, tmp_path):
    settings = {
        "admin.forceHttps": "true",
        "admin.needClientAuth": "true",
        "admin.commandURL": "/zk",
        "X509AuthenticationProvider.superUser": "CN=root",
    }
    ensemble = make_ensemble(voters=1, settings=settings).with_admin_servers()
    (member,) = ensemble.members
    authority = Authority(tmp_path, "authority")
    own, root = authority.issue("member", "/CN=member"), authority.issue("root", "/CN=root")
    install(member, "ssl.quorum", "PEM", own, authority)
    ensemble.start()

    def context(*identities):
        context = ssl.create_default_context(cafile=authority.own.certificate)
        for identity in identities:
            context.load_cert_chain(identity.certificate, identity.key)
        return context

    port = admin_port(member)
    assert get(port, "/zk/stat_reset", tls=context(root)).status == 200
    assert get(port, "/zk/stat_reset", tls=context(own)).status == 403
    for tls in (None, context()):
        with pytest.raises((OSError, http.client.HTTPException)):
            get(port, "/zk/ruok", tls=tls)
