"""Measures quorate beside Apache ZooKeeper, prints Markdown tables, and draws a chart."""

import argparse
from pathlib import Path

from e2e.bench.chart import draw
from e2e.bench.comparisons import COMPARISONS
from e2e.bench.growth import GROWTHS
from e2e.bench.pair import Method, Row
from e2e.harness.tools import REPOSITORY


def format_amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"
    return number + unit if unit[0] in "/%" else f"{number} {unit}"


def line(row: Row) -> str:
    cells = [format_amount(row.apache, row.unit), format_amount(row.quorate, row.unit)]
    if row.p99_ms:
        cells = [
            f"{cell}, p99 {format_amount(p99, 'ms')}"
            for cell, p99 in zip(cells, row.p99_ms, strict=True)
        ]
    return f"| {row.name} | {cells[0]} | {cells[1]} | {row.speedup:.1f} |"


def main() -> None:
    parts = [*COMPARISONS, *GROWTHS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--rounds", type=int, default=3, help="runs of each, of which the median counts"
    )
    parser.add_argument("--seconds", type=int, default=5, help="the length of a run")
    parser.add_argument("--warm-up", type=int, default=60, help="seconds of load for each new JVM")
    parser.add_argument("--chart", type=Path, default=REPOSITORY / "target" / "bench.png")
    given = parser.parse_args()
    method = Method(given.rounds, given.seconds, given.warm_up)

    if comparisons := [measure for name, measure in COMPARISONS.items() if name in given.only]:
        print("| Workload | Apache 3.9.5 | quorate | Times better |\n|---|---|---|---|")
        rows = []
        for row in (row for measure in comparisons for row in measure(method)):
            rows.append(row)
            print(line(row), flush=True)
        draw(rows, given.chart)
        print(f"\nThe chart is {given.chart}.\n")

    if growths := [measure for name, measure in GROWTHS.items() if name in given.only]:
        print("| Change | From | To | Ratio |\n|---|---|---|---|")
        for it in (growth for measure in growths for growth in measure(method)):
            cells = [it.name, format_amount(it.base, it.unit), format_amount(it.grown, it.unit)]
            print(f"| {' | '.join(cells)} | {it.grown / it.base:.2f} |", flush=True)


if __name__ == "__main__":
    main()
