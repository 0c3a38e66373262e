"""Measures quorate beside Apache and a floor, prints Markdown tables, and draws a chart."""

import argparse
import sys
import time
from pathlib import Path

from e2e.bench.chart import draw
from e2e.bench.comparisons import COMPARISONS, compare
from e2e.bench.contest import Method
from e2e.bench.growth import GROWTHS
from e2e.bench.table import format_amount, tables
from e2e.harness.tools import REPOSITORY


def main() -> None:
    parts = [*COMPARISONS, *GROWTHS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--rounds", type=int, default=3, help="runs of each, of which the median counts"
    )
    parser.add_argument("--seconds", type=int, default=2, help="the length of a run")
    parser.add_argument(
        "--warm-up", type=int, default=30, help="seconds of the measured workloads for each new JVM"
    )
    parser.add_argument("--chart", type=Path, default=REPOSITORY / "target" / "bench.png")
    given = parser.parse_args()
    method = Method(given.rounds, given.seconds, given.warm_up)

    rows, began = [], time.monotonic()
    try:
        for row in compare(method, given.only):
            rows.append(row)
            print(f"after {time.monotonic() - began:.0f} s: {row.line()}", file=sys.stderr)
    finally:
        for table in tables(rows):
            print(table, end="\n\n", flush=True)
    if rows:
        draw(rows, given.chart)
        print(f"The chart is {given.chart}.\n")

    if growths := [measure for name, measure in GROWTHS.items() if name in given.only]:
        print("| Change | From | To | Ratio |\n|---|---|---|---|")
        for it in (growth for measure in growths for growth in measure(method)):
            cells = [it.name, format_amount(it.base, it.unit), format_amount(it.grown, it.unit)]
            print(f"| {' | '.join(cells)} | {it.grown / it.base:.2f} |", flush=True)


if __name__ == "__main__":
    main()
