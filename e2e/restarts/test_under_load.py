import random
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from e2e.chaos.run import checker
from e2e.chaos.workload import History, Workload
from e2e.clients.certificates import Authority, install
from e2e.clients.test_tls import NETTY

RESTARTS = 100


def test_restarts_disconnect_nobody_and_lose_nothing(make_site, witness, tmp_path):
    site = make_site(**NETTY, **{"ssl.clientAuth": "none", "snapCount": "2000"})
    ensemble, authority = site.ensemble, Authority(tmp_path, "restarts")
    identity = authority.issue("member", "/CN=member")
    for member in ensemble.members:
        port = ensemble.ports.reserve()
        member.settings |= {"secureClientPort": str(port), "secureClientPortAddress": "127.0.0.1"}
        install(member, "ssl", "PEM", identity, authority)
        site.start_keeper(member)
    ensemble.start()
    witnesses = []
    for member in ensemble.members:
        witnesses.append(witness(member.client_port, f"/plain-{member.id}"))
        for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
            tls = ssl.create_default_context(cafile=authority.own.certificate)
            tls.maximum_version = version
            port = int(member.settings["secureClientPort"])
            witnesses.append(witness(port, f"/{version.name}-{member.id}", tls))
    for each in witnesses:
        each.catch_up()
        each.watch([other.own for other in witnesses])
    clients, changes = [ensemble.client(member) for member in ensemble.members * 2], []
    for client in clients:
        client.add_listener(changes.append)

    rng, finished = random.Random(1), threading.Event()
    with (tmp_path / "history.jsonl").open("x") as file, ThreadPoolExecutor(15) as threads:
        workload = Workload(History(file), clients[0], duration_s=RESTARTS / 2)
        load = [threads.submit(each.write_until, finished) for each in witnesses]
        load += [threads.submit(workload.drive, it, random.Random(rng.random())) for it in clients]
        try:
            for number in range(RESTARTS):
                member = ensemble.leader() if number % 3 == 0 else rng.choice(ensemble.members)
                assert site.restart(member, through_keeper=number % 2 == 1) == 5
        finally:
            finished.set()
            workload.finished.set()
        for each in load:
            each.result()
        for client in clients:
            assert all(workload.read(client, it) is not None for it in workload.registers)

    print(f"the longest pause: {max(each.longest_pause_s for each in witnesses):.3f} s")
    assert changes == []
    for each in witnesses:
        each.catch_up()
        assert each.events == {other.own: other.version for other in witnesses}
    assert "unanswered" not in workload.history.counts
    subprocess.run([checker(), file.name], check=True)
