"""Contenders take turns at one job, and the ratios of their times are held to goals."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

TURN_SECONDS = 0.2

# Does the job so many times, checks the result, and returns the median seconds of one run.
Contender = Callable[[int], float]


@dataclass(frozen=True)
class Goal:
    bound: float
    unit: str = "speed"  # A speed must reach the bound. Anything else must stay within it.

    def margin(self, ratio: float) -> float:
        """Above 1 where the goal is passed."""
        return ratio / self.bound if self.unit == "speed" else self.bound / ratio

    def __str__(self) -> str:
        return f"{'≥' if self.unit == 'speed' else '≤'} {self.bound:g}"


@dataclass(frozen=True)
class Result:
    what: str
    beside: str
    ratio: float
    goal: Goal
    detail: str = ""
    row: Sequence[str] = ()  # For the table of its series.

    @property
    def margin(self) -> float:
        return self.goal.margin(self.ratio)


@dataclass(frozen=True)
class Setting:
    rounds: int
    models: Path | None
    scratch: Path


@dataclass(frozen=True)
class Series:
    """Contests by name. With a `mean_goal`, the geometric mean of their results is a result too."""

    contests: Mapping[str, Callable[[Setting], list[Result]]]
    title: str = ""
    mean_goal: Goal | None = None
    columns: Sequence[str] = ()  # Of a table of its own.


def wait_until_idle() -> None:
    """A runtime's threads spin for a while after a run, and would take a core from the next contender."""
    pause = 0.01
    while True:
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def take_turns(contenders: Sequence[Contender], rounds: int, min_runs: int = 3) -> list[list[float]]:
    """Returns each contender's time in each round. A first run warms it up and tells how many fill a turn."""

    def turn(contender: Contender, runs: int) -> float:
        wait_until_idle()
        return contender(runs)

    runs = [max(min_runs, int(TURN_SECONDS / turn(contender, 1))) for contender in contenders]
    by_round = [list(map(turn, contenders, runs)) for _ in range(rounds)]
    return [list(times) for times in zip(*by_round, strict=True)]


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms")
    return f"{seconds * scale:.3g} {unit}"


def compare(what: str, beside: str, ours: Sequence[float], theirs: Sequence[float], goal: Goal) -> Result:
    ratios = [b / a if goal.unit == "speed" else a / b for a, b in zip(ours, theirs, strict=True)]
    times = " and ".join(duration(statistics.median(side)) for side in (ours, theirs))
    return Result(
        what, beside, statistics.median(ratios), goal, f"{times}; rounds {min(ratios):.2f} to {max(ratios):.2f}"
    )
