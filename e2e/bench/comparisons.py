"""What is measured beside Apache. Each function has ensembles of its own."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from e2e.bench.load import processor_s, resident_mib
from e2e.bench.pair import Method, Row, ensemble_pair
from e2e.clients.certificates import Authority, install
from e2e.harness import tools
from e2e.harness.member import Host, Member
from e2e.harness.servers import Server

WRITES = "mixed --reads 0"
ONE_WRITER = f"{WRITES} --connections 1 --in-flight 1"
IDLE_S = 20
POLL_S = 0.005


def headline(method: Method) -> Iterator[Row]:
    with ensemble_pair(method) as both:
        both.start()
        both.warm_up()
        yield both.rate("setData, 32 connections x 32 in flight", WRITES)
        yield both.rate("90% getData, the same", "mixed --reads 90")
        yield both.rate("getData, the same", "mixed --reads 100")
        yield both.rate("90% getData, 256 connections x 1", "mixed --connections 256 --in-flight 1")
        # Where the leader is differs between the two, and a follower is one hop further.
        both.servers = {
            server: each.followers()[0].address for server, each in both.ensembles.items()
        }
        yield both.rate("one writer, one at a time, through a follower", ONE_WRITER)
        both.servers = {server: each.leader().address for server, each in both.ensembles.items()}
        yield both.rate("the same, at the leader", ONE_WRITER)


def variety(method: Method) -> Iterator[Row]:
    with ensemble_pair(method) as both:
        both.start()
        both.warm_up()
        yield both.rate("setData of 1 KiB", f"{WRITES} --value-bytes 1024")
        yield both.rate("create and delete", "create-delete")
        yield both.rate("multi of 10 setData", "multi")
        yield both.rate("lock handovers among 100 contenders", "lock --connections 100")
        yield both.time(
            "one change to 10,000 watchers", "fan-out --connections 10000", lambda run: run.p50_ms
        )
        yield both.time(
            "10,000 sessions connect at once",
            "connect --connections 10000",
            lambda run: run.seconds * 1e3,
        )
        yield both.time(
            "getChildren of 100,000",
            "children --nodes 100000 --per-parent 100000 --connections 1 --in-flight 1",
            lambda run: run.p50_ms,
        )
        yield both.rate(
            "setData of 100 KiB, 8 x 8",
            f"{WRITES} --value-bytes 102400 --nodes 100 --connections 8 --in-flight 8",
        )


def five_members(method: Method) -> Iterator[Row]:
    with ensemble_pair(method, voters=5) as both:
        both.start()
        both.warm_up()
        yield both.rate("setData, five members", WRITES)


def tls(method: Method) -> Iterator[Row]:
    settings = {
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "sslQuorum": "true",
        "ssl.clientAuth": "none",
        "secureClientPortAddress": "127.0.0.1",
    }
    with tempfile.TemporaryDirectory() as directory, ensemble_pair(method, settings) as both:
        authority = Authority(Path(directory), "bench")
        identity = authority.issue("member", "/CN=member")
        for server, ensemble in both.ensembles.items():
            for member in ensemble.members:
                member.settings["secureClientPort"] = str(ensemble.ports.reserve())
                install(member, "ssl", "PKCS12", identity, authority)
                install(member, "ssl.quorum", "PKCS12", identity, authority)
            ports = [member.settings["secureClientPort"] for member in ensemble.members]
            both.servers[server] = ",".join(f"127.0.0.1:{port}" for port in ports)
        both.flags = f"--ca {authority.own.certificate}"
        both.start()
        both.warm_up()
        yield both.rate("90% getData, TLS to clients and peers", "mixed --reads 90")


def slow_disk(method: Method) -> Iterator[Row]:
    tools.install("strace")
    slowed = "strace -Dfq --seccomp-bpf -o /dev/null -e trace=fsync,fdatasync"
    delay = "-e inject=fsync,fdatasync:delay_exit=2ms"
    with ensemble_pair(method, hosts=[Host(enter=f"{slowed} {delay}".split())] * 3) as both:
        both.start()
        both.warm_up()
        yield both.rate("setData, when fsync takes 2 ms more", WRITES)


def milliseconds_until_serving(member: Member) -> float:
    began = time.monotonic()
    member.start()
    while not member.mode():
        time.sleep(POLL_S)
    return (time.monotonic() - began) * 1e3


def footprint(method: Method) -> Iterator[Row]:
    with ensemble_pair(method) as both:
        both.start()
        theirs, ours = (
            both.ensembles[server].leader() for server in (Server.APACHE, Server.QUORATE)
        )
        time.sleep(IDLE_S / 4)
        before = processor_s(theirs), processor_s(ours)
        time.sleep(IDLE_S)
        used = [
            (processor_s(it) - then) / IDLE_S * 100
            for it, then in zip((theirs, ours), before, strict=True)
        ]
        yield Row("an idle leader: processor", "% of a core", used[0], used[1])
        yield Row(
            "an idle leader: resident memory", "MiB", resident_mib(theirs), resident_mib(ours)
        )

    with ensemble_pair(method, voters=1) as both:
        both.start()
        members = {server: ensemble.members[0] for server, ensemble in both.ensembles.items()}
        memory = {}
        for server, member in members.items():
            both.load(server, "fill --nodes 1000000 --keep")
            memory[server] = resident_mib(member)
        yield Row(
            "one member, a million znodes: resident memory",
            "MiB",
            memory[Server.APACHE],
            memory[Server.QUORATE],
        )

        def restart(server: Server) -> float:
            members[server].terminate()
            return milliseconds_until_serving(members[server])

        slow, fast = both.alternate(restart)
        yield Row("the same: restart until serving", "ms", median(slow), median(fast))


def catching_up(method: Method) -> Iterator[Row]:
    with ensemble_pair(method) as both:
        both.start()
        both.warm_up()
        for server in Server:
            both.load(server, "fill --nodes 500000 --keep")

        def rejoin(server: Server) -> float:
            follower = both.ensembles[server].followers()[0]
            follower.kill()
            shutil.rmtree(follower.data_directory)
            return milliseconds_until_serving(follower)

        slow, fast = both.alternate(rejoin)
        yield Row(
            "a wiped follower catches up with 500,000 znodes", "ms", median(slow), median(fast)
        )


COMPARISONS: dict[str, Callable[[Method], Iterator[Row]]] = {
    each.__name__.replace("_", "-"): each
    for each in (headline, footprint, variety, five_members, tls, slow_disk, catching_up)
}
