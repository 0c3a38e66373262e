"""How much a neighbour that floods and scans slows a tenant.

Quiet and noisy runs alternate, so that a machine that drifts favours neither.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep

from e2e.bench.load import Run
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server
from e2e.harness.waiting import wait_for
from e2e.tenants.service import Service, Tenant, owners_metrics

MAX_SLOWDOWN = 2.0
NOISE_MARGIN_S = 5
# One request at a time, so that its latency is the ensemble's and not its own queue's.
VICTIM = "mixed --connections 3 --in-flight 1 --nodes 100"
# Each has a chroot of its own, and all share the neighbour's rate.
NOISE = {
    "flood": "mixed --reads 0 --value-bytes 1024 --connections 24 --in-flight 64",
    "scan": "children --connections 6 --in-flight 16",
}


@dataclass(frozen=True)
class Generator:
    """`quorate bench`, logged in as a tenant or not at all."""

    service: Service
    tenant: Tenant | None
    chroot: str
    workload: str

    @property
    def root(self) -> str:
        return f"{self.tenant.root if self.tenant else ''}{self.chroot}"

    def arguments(self, seconds: int) -> list[str | Path]:
        arguments: list[str | Path] = [
            *("bench", *self.workload.split(), "--json", "--keep", f"--seconds={seconds}"),
            *("--server", f"{self.service.ensemble.connect_string}{self.root}"),
        ]
        if self.tenant:
            password_file = self.service.password_file(self.tenant.password)
            arguments += ["--user", self.tenant.name, "--password-file", password_file]
        return arguments

    def fill(self) -> None:
        client = self.service.client(self.tenant) if self.tenant else self.service.ensemble.client()
        client.ensure_path(self.chroot)
        with self.service.quorate.start(*self.arguments(1), "--warm-up-seconds=0") as process:
            finish(process)

    def measure(self, seconds: int) -> Run:
        with self.start(seconds) as process:
            return report_of(process)

    def start(self, seconds: int) -> subprocess.Popen[str]:
        return self.service.quorate.start(*self.arguments(seconds), "--filled")


def finish(process: subprocess.Popen[str]) -> str:
    output = process.communicate()[0]
    if process.returncode != 0:
        raise RuntimeError(f"quorate bench failed: {output}")
    return output


def report_of(process: subprocess.Popen[str]) -> Run:
    return Run.parse(finish(process))


def total(service: Service, metric: str) -> int:
    return sum(int(owners_metrics(member).get(metric, 0)) for member in service.ensemble.members)


@contextmanager
def making_noise(generators: list[Generator], seconds: int) -> Iterator[None]:
    """Yields once they are all connected."""
    service = generators[0].service
    connections = sum(
        int(re.findall(r"--connections (\d+)", one.workload)[0]) for one in generators
    )
    before = total(service, "num_alive_connections")
    with ExitStack() as cleanup:
        processes = [cleanup.enter_context(one.start(seconds)) for one in generators]
        for process in processes:
            cleanup.callback(process.kill)

        def check_running() -> None:
            for process in processes:
                if process.poll() is not None:
                    raise RuntimeError(f"the noise ended early: {process.communicate()[0]}")

        def are_connected() -> bool:
            check_running()
            return total(service, "num_alive_connections") >= before + connections

        wait_for("the neighbour to connect", are_connected)
        yield
        check_running()
        # A generator that was killed would leave its sessions to expire.
        for process in processes:
            finish(process)


def neighbours(service: Service, rate: int) -> dict[str, list[Generator]]:
    limited, unlimited = service.add(), service.add()
    tenants = {
        "a tenant at its limit": limited,
        "a tenant with no limit": unlimited,
        "no tenant": None,
    }
    noises = {
        name: [Generator(service, tenant, f"/{kind}", flags) for kind, flags in NOISE.items()]
        for name, tenant in tenants.items()
    }
    for noise in noises.values():
        for generator in noise:
            generator.fill()
    service.declare(limited, "--limit", f"requestsPerSecond={rate}")
    return {"quiet": [], **noises}


def measure(victim: Generator, noise: list[Generator], seconds: int) -> tuple[Run, float]:
    """The victim's run, and the neighbour's requests a second meanwhile."""
    if not noise:
        return victim.measure(seconds), 0
    assert victim.tenant is not None
    service, own = victim.service, f"quorate_tenant_requests_total_{victim.tenant.name}"

    def others() -> int:
        counts = map(owners_metrics, service.ensemble.members)
        return sum(int(seen["packets_received"]) - int(seen[own]) for seen in counts)

    with making_noise(noise, seconds + NOISE_MARGIN_S), victim.start(seconds) as process:
        # The victim's warm-up, in which the neighbour uses up its burst.
        sleep(1)
        began, before = monotonic(), others()
        sleep(seconds - 1)
        taken = (others() - before) / (monotonic() - began)
        return report_of(process), taken


def compare(service: Service, rate: int, seconds: int, rounds: int) -> bool:
    with redirect_stdout(sys.stderr):
        victim = Generator(service, service.add(), "/work", VICTIM)
        victim.fill()
        noises = neighbours(service, rate)
    elections = total(service, "looking_count")
    runs: dict[str, list[tuple[Run, float]]] = {name: [] for name in noises}
    for _ in range(rounds):
        for name, noise in noises.items():
            runs[name].append(measure(victim, noise, seconds))

    p99_ms = {name: statistics.median(run.p99_ms for run, _ in runs[name]) for name in runs}
    print("| The neighbour is | Its requests | The tenant's requests | The tenant's p99 | Ratio |")
    print("|---|---|---|---|---|")
    for name, seen in runs.items():
        theirs = statistics.median(taken for _, taken in seen)
        ours = statistics.median(run.per_second for run, _ in seen)
        latency = f"{p99_ms[name]:.2f} ms | {p99_ms[name] / p99_ms['quiet']:.2f}"
        print(f"| {name} | {theirs:,.0f}/s | {ours:,.0f}/s | {latency} |")

    expiries = total(service, "stale_sessions_expired")
    elections = total(service, "looking_count") - elections
    print(f"\nSessions expired: {expiries}. Elections entered: {elections}.")
    return max(p99_ms.values()) <= MAX_SLOWDOWN * p99_ms["quiet"] and expiries == elections == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rate", type=int, default=2000, help="the limited tenant's, on each member"
    )
    parser.add_argument("--seconds", type=int, default=10, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        Ensemble(Server.QUORATE, Path(directory)) as ensemble,
    ):
        service = Service(ensemble, Path(directory)).start()
        return 0 if compare(service, options.rate, options.seconds, options.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
