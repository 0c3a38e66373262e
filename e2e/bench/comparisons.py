"""What is measured beside Apache."""

import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from e2e.bench.contest import Contest, Method, Workload, contest
from e2e.bench.floors import Floor, floor_ensemble, milliseconds_to_read, payload_bytes
from e2e.bench.load import processor_s, resident_mib
from e2e.bench.network import benchmark_network
from e2e.bench.table import Figure, Row
from e2e.bench.workloads import HEADLINE, VARIETY, WRITES
from e2e.clients.certificates import Authority, install
from e2e.harness import tools
from e2e.harness.member import Host, Member
from e2e.harness.servers import Server

SERVERS = (Server.APACHE, Server.QUORATE)
IDLE_S = 20
POLL_S = 0.005
MILLION = 1_000_000


def start_and_measure(both: Contest, workload: Workload) -> Row:
    both.start()
    both.warm_up(workload)
    return both.measure(workload)


def five_members(method: Method) -> Iterator[Row]:
    with contest(method, voters=5) as both:
        yield start_and_measure(both, Workload("setData, five members", WRITES))


def tls(method: Method) -> Iterator[Row]:
    settings = {
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "sslQuorum": "true",
        "ssl.clientAuth": "none",
        "secureClientPortAddress": "127.0.0.1",
    }
    with tempfile.TemporaryDirectory() as directory, contest(method, settings) as both:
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
        workload = Workload("90% getData, TLS to clients and peers", "mixed --reads 90")
        yield start_and_measure(both, workload)


def slow_disk(method: Method) -> Iterator[Row]:
    tools.install("strace")
    slowed = "strace -Dfq --seccomp-bpf -o /dev/null -e trace=fsync,fdatasync"
    delay = "-e inject=fsync,fdatasync:delay_exit=2ms"
    with contest(method, hosts=[Host(enter=f"{slowed} {delay}".split())] * 3) as both:
        yield start_and_measure(both, Workload("setData, when fsync takes 2 ms more", WRITES))


def milliseconds_until_serving(member: Member) -> float:
    began = time.monotonic()
    member.start()
    while not member.mode():
        time.sleep(POLL_S)
    return (time.monotonic() - began) * 1e3


def idle(method: Method) -> Iterator[Row]:
    with contest(method) as both:
        both.start()
        leaders = [both.ensembles[server].leader() for server in SERVERS]
        time.sleep(IDLE_S / 4)
        before = [processor_s(it.process) for it in leaders]
        time.sleep(IDLE_S)
        used = [
            Figure([(processor_s(it.process) - then) / IDLE_S * 100])
            for it, then in zip(leaders, before, strict=True)
        ]
        yield Row("an idle leader: processor", "% of a core", *used)
        memory = [Figure([resident_mib(it)]) for it in leaders]
        yield Row("an idle leader: resident memory", "MiB", *memory)


def million_znodes(method: Method) -> Iterator[Row]:
    payload = payload_bytes(MILLION)
    memory: dict[Server, list[float]] = {server: [] for server in SERVERS}
    restarts: dict[Server, list[float]] = {server: [] for server in SERVERS}
    reads = []
    for _ in range(method.rounds):
        with contest(method, voters=1) as both:
            for server in SERVERS:
                [member] = both.ensembles[server].start().members
                both.load(server, f"fill --nodes {MILLION} --keep")
                both.settle()
                memory[server].append(resident_mib(member))
                member.terminate()
                restarts[server].append(milliseconds_until_serving(member))
                member.kill()
        reads.append(milliseconds_to_read(payload))
    name = "one member, a million znodes: resident memory"
    yield Row(name, "MiB", *map(Figure, [*memory.values(), [payload / (1 << 20)]]))
    yield Row("the same: restart until serving", "ms", *map(Figure, [*restarts.values(), reads]))


def catching_up(both: Contest) -> Row:
    times: dict[Server, list[float]] = {server: [] for server in SERVERS}
    for server in SERVERS:
        both.load(server, "fill --nodes 500000 --keep")
    for server in SERVERS * both.method.rounds:
        both.settle()
        follower = both.ensembles[server].followers()[0]
        follower.kill()
        shutil.rmtree(follower.data_directory)
        times[server].append(milliseconds_until_serving(follower))
    return Row(
        "a wiped follower catches up with 500,000 znodes", "ms", *map(Figure, times.values())
    )


# These parts share their ensembles, so that the JVMs are warmed once.
SHARED = {"headline": HEADLINE, "variety": VARIETY, "catching-up": []}
SEPARATE: dict[str, Callable[[Method], Iterator[Row]]] = {
    "headline": million_znodes,
    "idle": idle,
    "five-members": five_members,
    "tls": tls,
    "slow-disk": slow_disk,
}
COMPARISONS = [*(SHARED | SEPARATE)]


def on_shared_ensembles(method: Method, parts: Collection[str]) -> Iterator[Row]:
    workloads = [workload for part in SHARED if part in parts for workload in SHARED[part]]
    # No download gets out of the benchmark's network.
    tools.install("apache")
    with benchmark_network(), contest(method) as both, ExitStack() as stack:
        both.floors = {floor: stack.enter_context(floor_ensemble(floor)) for floor in Floor}
        both.start()
        both.warm_up(Workload("the paths that all rows share", "mixed --reads 50"))
        if workloads:
            both.warm_up(*workloads)
        yield from map(both.measure, workloads)
        # It comes last, since it leaves a large tree and a cold JVM.
        if "catching-up" in parts:
            yield catching_up(both)


def compare(method: Method, parts: Collection[str]) -> Iterator[Row]:
    if any(part in parts for part in SHARED):
        yield from on_shared_ensembles(method, parts)
    for part, measure in SEPARATE.items():
        if part in parts:
            yield from measure(method)
