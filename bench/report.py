"""The results as a Markdown table and as a plot."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib import figure as canvas

from bench.contest import Result

COLUMNS = ("What", "Baseline", "Ratio", "Goal", "Ours and theirs")
REACHED, SHORT = "#2b7bba", "#d1495b"


def ratio_text(result: Result) -> str:
    return f"{result.ratio:.{2 if result.ratio < 10 else 1}f} of the {result.goal.unit}"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table_head(columns: Sequence[str]) -> str:
    return f"{line(columns)}\n{'|---' * len(columns)}|"


def table_row(result: Result) -> str:
    goal = f"{result.goal}{'' if result.margin >= 1 else ', **missed**'}"
    return line([result.what, result.beside, ratio_text(result), goal, result.detail])


def plot(groups: Sequence[Sequence[Result]], path: Path) -> None:
    """A bar for each result, from its goal to the right if it is better. An empty line separates the groups."""
    lines = [entry for group in groups for entry in (None, *group)][1:]
    rows = {place: result for place, result in enumerate(lines) if result}
    margins = [result.margin for result in rows.values()]

    page = canvas.Figure(figsize=(10, 0.9 + 0.2 * len(lines)), layout="constrained")
    axes = page.subplots()
    colours = [REACHED if margin >= 1 else SHORT for margin in margins]
    axes.barh(list(rows), [margin - 1 for margin in margins], left=1, color=colours, height=0.7)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.7, *margins) / 1.1, max(2, *margins) * 1.1)
    axes.xaxis.set_major_formatter(lambda margin, _: "the goal" if margin == 1 else f"{margin:g}")
    axes.set_xlabel("times better than the goal")
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.set_ylim(len(lines), -1)
    axes.set_yticks(list(rows), [f"{result.what}, beside {result.beside}" for result in rows.values()])
    ratios = axes.secondary_yaxis("right")
    ratios.set_yticks(list(rows), [f"{ratio_text(result)} ({result.goal})" for result in rows.values()])
    for side in (axes, ratios):
        side.tick_params(length=0, labelsize=9)
        side.spines[:].set_visible(False)
    # Text stays text, and equal results give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "circlet"}):
        page.savefig(path, metadata={"Date": None})
