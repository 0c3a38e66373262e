"""What Keeper's extensions save ClickHouse: the same statements with and without them."""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from time import monotonic

from e2e.clickhouse.server import ClickHouse, configuration
from e2e.harness.ensemble import Ensemble
from e2e.harness.servers import Server

ROWS = 10_000
STATEMENTS = {
    "create a KeeperMap": "CREATE TABLE map (key UInt64, value String) "
    "ENGINE = KeeperMap('/map') PRIMARY KEY key",
    f"insert {ROWS:,} rows": f"INSERT INTO map SELECT number, 'value' FROM numbers({ROWS})",
    "read them": "SELECT sum(length(value)) FROM map",
    "drop the KeeperMap": "DROP TABLE map SYNC",
    "create a replicated table": "CREATE TABLE replica (key UInt64) "
    "ENGINE = ReplicatedMergeTree('/tables/replica', 'one') ORDER BY key",
    "drop it": "DROP TABLE replica SYNC",
}
SERVERS = {
    "Apache 3.9.5": (Server.APACHE, {}),
    "quorate, no flags": (Server.QUORATE, {"quorate.maxFeatureLevel": "1"}),
    "quorate": (Server.QUORATE, {}),
}


def measure(clickhouse: ClickHouse, statement: str) -> tuple[int, float]:
    """The requests that it took, and the milliseconds."""
    before = clickhouse.requests()["Transactions"]
    began = monotonic()
    clickhouse.query(statement)
    took_ms = (monotonic() - began) * 1e3
    return clickhouse.requests()["Transactions"] - before, took_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warm-up-rounds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    runs: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    with redirect_stdout(sys.stderr), ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        clients = {}
        for index, (name, (server, settings)) in enumerate(SERVERS.items()):
            ensemble = Ensemble(server, directory / f"ensemble-{index}", settings=settings)
            config_xml = configuration(cleanup.enter_context(ensemble).start().followers())
            clickhouse = ClickHouse(directory / f"clickhouse-{index}", config_xml)
            clients[name] = cleanup.enter_context(clickhouse)
            clickhouse.query("SELECT generateSerialID('connect')")
        for _ in range(options.warm_up_rounds + options.rounds):
            for name, clickhouse in clients.items():
                for label, statement in STATEMENTS.items():
                    runs[label, name].append(measure(clickhouse, statement))

    def cell(label: str, name: str) -> str:
        measured = zip(*runs[label, name][options.warm_up_rounds :], strict=True)
        requests, took_ms = map(statistics.median, measured)
        return f"{requests:,.0f} in {took_ms:,.0f} ms"

    print(f"| Requests to | {' | '.join(SERVERS)} |\n|---{'|---' * len(SERVERS)}|")
    for label in STATEMENTS:
        print(f"| {label} | {' | '.join(cell(label, name) for name in SERVERS)} |")


if __name__ == "__main__":
    main()
