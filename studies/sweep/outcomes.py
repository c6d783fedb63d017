"""What became of each trial, and figures that sum up several seeds."""

import statistics
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from studies.sweep.trials import Trial
from uvl.messages import readable
from uvl.training.run_files import record as results
from uvl.training.run_files.titles import method_title

Key = TypeVar("Key", bound=Hashable)
COUNTS = "clusters", "categories"  # the settings that give a number of clusters end so


class Measure(NamedTuple):
    """What an accuracy means. Only accuracies of one measure compare."""

    assignment: str
    clusters: int | None  # None where a study varies the number, or each run finds its own

    def __str__(self) -> str:
        return f"{self.assignment}, {self.clusters}" if self.clusters else self.assignment


@dataclass
class Outcome:
    """A trial with its results, or with the reason why it failed."""

    trial: Trial
    results: dict[str, Any] = field(default_factory=dict)  # empty unless it is finished
    failure: str = ""
    columns: dict[str, Any] = field(default_factory=dict)  # what a study adds to its row in the CSV
    scored_in: Path | None = None  # the folder that its scores come from, if not the trial's

    @classmethod
    def read(cls, trial: Trial, tried: bool = True) -> Self:
        """Read a trial's folder. An unfinished trial has failed only if it was `tried`."""
        if not trial.finished:
            return cls(trial, failure=_last_error(trial) if tried else "")
        try:
            return cls(trial, results.read(trial.folder))
        except (OSError, ValueError) as damage:
            return cls(trial, failure=str(damage))

    @property
    def status(self) -> str:
        return "finished" if self.results else "failed" if self.failure else "missing"

    @property
    def title(self) -> str:
        """The name of the method that ran, with whatever it adds to the published one."""
        return method_title(self.results) if self.results else ""

    @property
    def measure(self) -> Measure:
        """The measure of the headline accuracy."""
        varied = any(key.rpartition(".")[2] in COUNTS for key in self.trial.settings)
        found = (
            self.results.get("cluster_choice") or "auto_clusters" in self.results["method_details"]
        )
        return Measure(
            self.results["assignment"], None if varied or found else self.results["clusters"]
        )

    @property
    def scores_by_count(self) -> dict[int, dict[str, Any]]:
        """The scores by number of clusters. Of two clusterers, the first listed wins."""
        listed = reversed(self.results.get("evaluations", {}).items())
        return dict(sorted({e["clusters"]: e | {"clusterer": name} for name, e in listed}.items()))

    def accuracy(self, measure: Measure, validation: bool = False) -> float | None:
        """Return the accuracy under a measure, if one of the run's clusterers has its number."""
        if not self.results or (measure.clusters is None and self.measure.clusters is not None):
            return None
        scores = self.scores_by_count.get(measure.clusters or self.results["clusters"], {})
        return (scores.get("val", {}) if validation else scores).get(
            f"{measure.assignment}_accuracy"
        )

    def score(self, name: str) -> float | None:
        """Return a figure of the run, its headline clusterer or a probe; None if there is none."""
        if not self.results:
            return None
        headline = self.results["evaluations"][self.results["clusterer"]]
        probes = self.results.get("supervised", {})
        return (self.columns | probes | headline | self.results).get(name)


class Spread(NamedTuple):
    """The median and the range of a figure over several seeds."""

    median: float
    low: float
    high: float
    seeds: int


class Runs(list[Outcome]):
    """Outcomes that are summed up together, such as the seeds of one cell of a table."""

    @property
    def finished(self) -> "Runs":
        return Runs(run for run in self if run.results)

    @property
    def titles(self) -> str:
        return "; ".join(self.finished.grouped(lambda run: run.title))

    @property
    def measures(self) -> str:
        """Each measure and number of clusters that the headline accuracies have."""
        groups = self.finished.grouped(lambda run: "{assignment}, {clusters}".format(**run.results))
        return "; ".join(groups)

    @property
    def distinct_measures(self) -> list[Measure]:
        """The measures of the headline accuracies, each of which gets a column of its own."""
        return list(dict.fromkeys(run.measure for run in self if run.score("accuracy") is not None))

    @property
    def counts(self) -> str:
        """The headline clusterers' numbers of clusters."""
        return ", ".join(map(str, sorted({run.results["clusters"] for run in self.finished})))

    @property
    def costs(self) -> dict[str, str]:
        """A table's columns for the number of finished seeds, and for their median time."""
        done, time = len(self.finished), self.spread("wall_seconds")
        seeds = str(done) if done == len(self) else f"{done} of {len(self)}"
        return {"seeds": seeds, "time": duration(time.median if time else None)}

    def spread(self, score: str) -> Spread | None:
        return spread(run.score(score) for run in self)

    def accuracy(self, measure: Measure, validation: bool = False) -> Spread | None:
        return spread(run.accuracy(measure, validation) for run in self)

    def grouped(self, key: Callable[[Outcome], Key]) -> dict[Key, "Runs"]:
        groups: dict[Key, Runs] = {}
        for run in self:
            groups.setdefault(key(run), Runs()).append(run)
        return groups

    def cells(self) -> list["Runs"]:
        """Group the runs that differ only in their seed."""
        return list(self.grouped(lambda run: run.trial.cell).values())


def spread(values: Iterable[float | None]) -> Spread | None:
    """Return the median and the range of the values that are known, or None if none is."""
    known = [value for value in values if value is not None]
    return Spread(statistics.median(known), min(known), max(known), len(known)) if known else None


def shown(figure: Spread | None) -> str:
    """Format a figure for a table, as in `0.2000 (0.1000-0.9000)`."""
    if figure is None:
        return ""
    extent = f" ({figure.low:.4f}-{figure.high:.4f})" if figure.seeds > 1 else ""
    return f"{figure.median:.4f}{extent}"


def duration(seconds: float | None) -> str:
    """Format a time in the largest unit that it fills."""
    if seconds is None:
        return ""
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{seconds:.0f} s"


def _last_error(trial: Trial) -> str:
    """Return our own error message from the latest try, or else the log's last line."""
    log = trial.log.read_text(errors="replace") if trial.log.exists() else ""
    lines = [line for line in log.rpartition("\n$ ")[2].splitlines()[1:] if line.strip()]
    errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
    return readable((errors or lines or ["it ended without a message"])[-1], longest=400)
