"""The figures as a Markdown table and as a plot."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib import figure as canvas

from bench.contest import Figure

TABLE_HEAD = "| What | Beside | Ratio | Mark | Ours and theirs |\n|---|---|---|---|---|"
REACHED, SHORT = "#2b7bba", "#d1495b"


def ratio_text(figure: Figure) -> str:
    return f"{figure.ratio:.{2 if figure.ratio < 10 else 1}f} of the {figure.mark.unit}"


def table_row(figure: Figure) -> str:
    mark = f"{figure.mark}{'' if figure.margin >= 1 else ', **missed**'}"
    return f"| {figure.what} | {figure.beside} | {ratio_text(figure)} | {mark} | {figure.detail} |"


def plot(groups: Sequence[Sequence[Figure]], path: Path) -> None:
    """A bar for each figure, from its mark to the right if it is better. An empty line parts the groups."""
    lines = [line for group in groups for line in (None, *group)][1:]
    rows = {place: figure for place, figure in enumerate(lines) if figure}
    margins = [figure.margin for figure in rows.values()]

    page = canvas.Figure(figsize=(10, 0.9 + 0.2 * len(lines)), layout="constrained")
    axes = page.subplots()
    colours = [REACHED if margin >= 1 else SHORT for margin in margins]
    axes.barh(list(rows), [margin - 1 for margin in margins], left=1, color=colours, height=0.7)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.7, *margins) / 1.1, max(2, *margins) * 1.1)
    axes.xaxis.set_major_formatter(lambda margin, _: "the mark" if margin == 1 else f"{margin:g}")
    axes.set_xlabel("times better than the mark")
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.set_ylim(len(lines), -1)
    axes.set_yticks(list(rows), [f"{figure.what}, beside {figure.beside}" for figure in rows.values()])
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(list(rows), [f"{ratio_text(figure)} ({figure.mark})" for figure in rows.values()])
    for side in (axes, figures):
        side.tick_params(length=0, labelsize=9)
        side.spines[:].set_visible(False)
    # Text stays text, and equal figures give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "circlet"}):
        page.savefig(path, metadata={"Date": None})
