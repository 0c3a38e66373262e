"""Measures the pause that a client sees when its member restarts in place."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from e2e.bench.load import load
from e2e.harness.ensemble import Ensemble
from e2e.harness.member import Member
from e2e.harness.servers import Server
from e2e.restarts.site import Site
from e2e.restarts.witness import Witness

ROUNDS = 5


def pause_ms(site: Site, member: Member, path: str) -> float:
    finished = threading.Event()
    with closing(Witness(member.client_port, path)) as client, ThreadPoolExecutor() as threads:
        writing = threads.submit(client.write_until, finished)
        try:
            assert site.restart(member) == 1
        finally:
            finished.set()
        writing.result()
    return client.longest_pause_s * 1e3


def row(nodes: int) -> str:
    cells = [f"{nodes:,}"]
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cleanup:
        ensemble = cleanup.enter_context(Ensemble(Server.QUORATE, Path(directory)))
        site = Site(ensemble, cleanup)
        load(ensemble.start().connect_string, f"fill --nodes {nodes} --keep")
        for role, pick in enumerate([lambda: ensemble.followers()[0], ensemble.leader]):
            pauses = [pause_ms(site, pick(), f"/{role}-{it}") for it in range(ROUNDS)]
            cells.append(f"{median(pauses):,.0f} ms ({min(pauses):,.0f} to {max(pauses):,.0f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    print("| Znodes | A follower | The leader |\n|---|---|---|")
    for nodes in (1_000, 1_000_000):
        print(row(nodes), flush=True)


if __name__ == "__main__":
    main()
