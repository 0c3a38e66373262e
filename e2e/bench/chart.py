from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from e2e.bench.table import Row

AHEAD, BEHIND = "#2b6cb0", "#c53030"


def draw(rows: Sequence[Row], file: Path) -> None:
    rows = [row for row in rows if row.quorate.median > 0]
    figure = Figure(figsize=(9, 0.3 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    speedups = [row.speedup for row in rows]
    colours = [AHEAD if speedup >= 1 else BEHIND for speedup in speedups]
    bars = axes.barh([row.name for row in rows], speedups, color=colours)
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("times better than Apache ZooKeeper 3.9.5")
    axes.spines[["top", "right"]].set_visible(False)
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=90)
