"""Prints each comparison as a ratio from one run. A last line names those that fall short of their goals."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import (
    adaround,
    commands,
    ethos,
    htp,
    inference,
    integers,
    kernels,
    language_models,
    litert,
    quantizers,
    report,
    scaling,
)
from bench.contenders import ROOT
from bench.contest import Result, Series, Setting

ALL_SERIES = [
    *kernels.SERIES,
    *inference.SERIES,
    *integers.SERIES,
    *litert.SERIES,
    *ethos.SERIES,
    *htp.SERIES,
    *quantizers.SERIES,
    *adaround.SERIES,
    *scaling.SERIES,
    *language_models.SERIES,
    *commands.SERIES,
]
NAMES = [name for series in ALL_SERIES for name in series.contests]
PLOT = ROOT / "docs" / "performance.svg"


def measure(series: Series, chosen: Sequence[str], rounds: int, models: Path | None) -> Iterator[Result]:
    results = []
    for name, contest in series.contests.items():
        if name in chosen:
            with tempfile.TemporaryDirectory() as scratch:
                found = contest(Setting(rounds, models, Path(scratch)))
            results += found
            yield from found
    if series.mean_goal and set(series.contests) <= set(chosen):
        mean = statistics.geometric_mean(result.ratio for result in results)
        yield Result(series.title, results[0].beside, mean, series.mean_goal)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"contests: {' '.join(NAMES)}")
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="run only the contests with one of these in their name"
    )
    parser.add_argument("--rounds", type=int, default=5, help="how often the contenders take turns")
    parser.add_argument("--models", type=Path, metavar="DIR", help="take the networks from here, and export none")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds takes a positive count")
    for word in arguments.words:
        if not any(word in name for name in NAMES):
            parser.error(f'no contest has "{word}" in its name')
    chosen = [name for name in NAMES if any(word in name for word in arguments.words)] or NAMES

    print(report.table_head(report.COLUMNS))
    groups: list[list[Result]] = []
    for series in ALL_SERIES:
        groups.append([])
        for result in measure(series, chosen, arguments.rounds, arguments.models):
            print(report.table_row(result), flush=True)
            groups[-1].append(result)
    for series, group in zip(ALL_SERIES, groups, strict=True):
        if rows := [report.line(result.row) for result in group if result.row]:
            print("", report.table_head(series.columns), *rows, sep="\n")
    if chosen == NAMES:
        report.plot(groups, PLOT)
    missed = [result for group in groups for result in group if result.margin < 1]
    short = [f"{result.what}, beside {result.beside} ({result.goal.unit})" for result in missed]
    print(f"\nShort of the goal: {'; '.join(short)}" if short else "\nEvery goal is met.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
