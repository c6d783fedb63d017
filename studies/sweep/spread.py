"""A figure over several seeds: its median and its range."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from studies.sweep.outcomes import Outcome
from uvl.training.runs.titles import method_title


class Spread(NamedTuple):
    median: float
    low: float
    high: float
    seeds: int


def spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(statistics.median(known), min(known), max(known), len(known)) if known else None


def spread_of(outcomes: Iterable[Outcome], score: str) -> Spread | None:
    return spread(outcome.score(score) for outcome in outcomes)


def shown(figure: Spread | None) -> str:
    if figure is None:
        return ""
    extent = f" ({figure.low:.4f}-{figure.high:.4f})" if figure.seeds > 1 else ""
    return f"{figure.median:.4f}{extent}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{seconds:.0f} s"


def median_time(outcomes: Iterable[Outcome]) -> str:
    seconds = spread_of(outcomes, "wall_seconds")
    return duration(seconds.median if seconds else None)


def seeds_finished(outcomes: Iterable[Outcome]) -> str:
    done = [bool(outcome.results) for outcome in outcomes]
    return str(len(done)) if all(done) else f"{sum(done)} of {len(done)}"


def measures(outcomes: Iterable[Outcome]) -> str:
    """Each measure that the headline accuracies have, since they may differ."""
    found = ("{assignment}, {clusters}".format(**each.results) for each in outcomes if each.results)
    return "; ".join(dict.fromkeys(found))


def titles(outcomes: Iterable[Outcome]) -> str:
    """What ran, with whatever it adds to the published method."""
    return "; ".join(dict.fromkeys(method_title(each.results) for each in outcomes if each.results))
