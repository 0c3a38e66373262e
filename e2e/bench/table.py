"""The results of the comparisons, and their Markdown."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def format_amount(value: float, unit: str) -> str:
    return format_number(value) + (unit if unit[0] in "/%" else f" {unit}")


@dataclass(frozen=True)
class Figure:
    """Each sequence has a value for each round, or is empty."""

    values: Sequence[float]
    p99_ms: Sequence[float] = ()
    generator_cores: Sequence[float] = ()

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def cell(self, unit: str) -> str:
        text = format_amount(self.median, unit)
        if len(self.values) > 1:
            text += f" ({format_number(min(self.values))} to {format_number(max(self.values))})"
        if self.p99_ms:
            text += f", p99 {format_amount(statistics.median(self.p99_ms), 'ms')}"
        return text


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    apache: Figure
    quorate: Figure
    floor: Figure | None = None

    def _times_better(self, one: Figure, other: Figure) -> float:
        """More is better only for a rate."""
        over, under = (one, other) if self.unit == "/s" else (other, one)
        return over.median / under.median if under.median else float("inf")

    @property
    def speedup(self) -> float:
        return self._times_better(self.quorate, self.apache)

    def line(self) -> str:
        figures = [self.apache, self.quorate, *([self.floor] if self.floor else [])]
        cells = [self.name, *(it.cell(self.unit) for it in figures), f"{self.speedup:.1f}"]
        if self.floor:
            cores = [statistics.median(it.generator_cores) for it in figures if it.generator_cores]
            cells.append(f"{self._times_better(self.floor, self.quorate):.2f}")
            cells.append(", ".join(f"{it:.0%}" for it in cores))
        return f"| {' | '.join(cells)} |"


def tables(rows: Sequence[Row]) -> Iterator[str]:
    """One for the rows that have a floor, and one for the rest."""
    servers = ["Workload", "Apache 3.9.5", "quorate"]
    with_floor = ["Floor", "Times better than Apache", "Times worse than the floor"]
    for headings, chosen in (
        ([*servers, *with_floor, "Generator's share of a core"], [it for it in rows if it.floor]),
        ([*servers, "Times better"], [it for it in rows if not it.floor]),
    ):
        if chosen:
            head = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
            yield "\n".join([*head, *(row.line() for row in chosen)])
