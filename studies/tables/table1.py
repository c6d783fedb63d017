"""Table 1: every method on both data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.figure import Figure

from studies.rows import Row, write_rows
from studies.sweep import markdown
from studies.sweep.execution import Execution
from studies.sweep.outcomes import Outcome, complete
from studies.sweep.plots import add_legend, draw_ranges, side_by_side
from studies.sweep.spread import (
    Spread,
    duration,
    median_time,
    seeds_finished,
    shown,
    spread,
    spread_of,
    titles,
)
from studies.tables.choices import Choices, Entry
from studies.tables.curve import rescoring, scores_by_count
from studies.tables.filling import Filled, fill
from studies.tables.page import as_published, publish
from studies.tables.published import (
    CLASSES,
    DATASETS,
    DAY,
    HOUR,
    METHODS,
    MINUTE,
    MOST_COMPONENTS,
    TABLE_1,
)

BOTH_MEASURES = ("matched", CLASSES), ("majority", MOST_COMPONENTS)
COLOURS = {method: f"C{place}" for place, method in enumerate(METHODS)}
TIME_TICKS = 10, MINUTE, 10 * MINUTE, HOUR, 10 * HOUR, 5 * DAY
NOTES = (
    "The study mixes measures, so its figure stands beside ours under its own. Its SCAE did not "
    "converge on chairs, its InfoGAN came pretrained, and its MoCo ran on an RTX 2080 Ti.",
    "A score that the runs lack, like the curve, comes from one seed's features clustered again.",
)


@dataclass
class Line(Filled):
    rescored: Outcome | None = None

    def accuracy(self, assignment: str, clusters: int) -> Spread | None:
        def among(runs: Sequence[Outcome]) -> Spread | None:
            scores = (scores_by_count(run).get(clusters, {}) for run in runs)
            return spread(each.get(f"{assignment}_accuracy") for each in scores)

        return among(self.outcomes) or among([self.rescored] if self.rescored else [])

    @property
    def title(self) -> str:
        return titles(self.outcomes) or METHODS[self.entry.method].title

    @property
    def comparable(self) -> Spread | None:
        """Under the measure that the study used for this method."""
        method = METHODS[self.entry.method]
        return self.accuracy(method.assignment, method.clusters)


def run(choices: Choices, execution: Execution) -> None:
    entries = [
        Entry(method, dataset, accuracy)
        for (method, dataset), (accuracy, _) in TABLE_1.items()
        if method in choices.methods and dataset in choices.datasets
    ]
    if not entries:
        raise ValueError("the neighbour graph is a row for chairs alone; add --datasets shapenet")
    lines = [Line(each.entry, each.outcomes) for each in fill(entries, choices, execution)]
    counts = sorted(set(choices.curve))
    if execution.dry_run:
        if counts:
            print(f"Then one run of each config is scored again, at {counts} clusters.")
        return
    rescorings = _rescore(lines, counts, choices, execution) if counts else []

    by_dataset: dict[str, list[Line]] = {}
    for line in lines:
        by_dataset.setdefault(DATASETS[line.entry.dataset], []).append(line)
    blocks = ["# Table 1: every method"]
    for title, its_lines in by_dataset.items():
        blocks += f"## {title}", _table(its_lines)
    figures = {"table1_time": _time_figure(by_dataset)}
    if points := [point for line in lines for point in _curve(line)]:
        write_rows(choices.out / "table1_clusters.csv", points)
        figures["table1_clusters"] = _clusters_figure(by_dataset)
    publish("table1", lines, choices, blocks, NOTES, figures, rescorings)


def _rescore(
    lines: Sequence[Line], counts: Sequence[int], choices: Choices, execution: Execution
) -> list[Outcome]:
    # A graph has as many clusters as it has components.
    ready = [line for line in lines if line.finished and line.entry.method != "graph"]
    trials = [
        rescoring(line.finished[0], counts, choices.root_flags(line.entry.dataset))
        for line in ready
    ]
    print("For the curve: ", end="")
    outcomes = complete(trials, replace(execution, finished_only=False))  # this trains nothing
    for line, outcome in zip(ready, outcomes, strict=True):
        line.rescored = outcome
    return outcomes


def _table(lines: Sequence[Line]) -> str:
    header = ["method", "the study's measure", "the study", "ours"]
    header += (f"{assignment}, {clusters}" for assignment, clusters in BOTH_MEASURES)
    rows = []
    for line in lines:
        entry, method = line.entry, METHODS[line.entry.method]
        accuracy, seconds = TABLE_1[entry.method, entry.dataset]
        measure = f"{method.assignment}, {method.clusters}"
        ours = line.comparable, *(line.accuracy(*each) for each in BOTH_MEASURES)
        costs = duration(seconds), median_time(line.outcomes), seeds_finished(line.outcomes)
        rows.append([line.title, measure, as_published(accuracy), *map(shown, ours), *costs])
    return markdown.table([*header, "the study's time", "our time", "seeds"], rows)


def _curve(line: Line) -> list[Row]:
    if not (run := line.rescored):
        return []
    about = {"method": line.entry.method, "dataset": run.score("dataset"), "seed": run.trial.seed}
    keys = "clusterer", "clusters", "majority_accuracy", "matched_accuracy"
    return [about | {key: each[key] for key in keys} for each in scores_by_count(run).values()]


def _time_figure(by_dataset: dict[str, list[Line]]) -> Figure:
    figure, all_axes = side_by_side(list(by_dataset))
    figure.suptitle("Ours (filled) and the study's (hollow), on different hardware")
    for axes, lines in zip(all_axes, by_dataset.values(), strict=True):
        axes.set(xscale="log", xlabel="time", ylabel="test accuracy, by the study's measure")
        axes.minorticks_off()
        for line in lines:
            method, time = line.entry.method, spread_of(line.outcomes, "wall_seconds")
            style: dict[str, Any] = {"color": COLOURS[method], "marker": "o", "ms": 9, "ls": ""}
            if time and (ours := line.comparable):
                draw_ranges(axes, [time.median], [ours], label=line.title, **style)
            accuracy, seconds = TABLE_1[method, line.entry.dataset]
            if accuracy and seconds:
                axes.plot(seconds, accuracy, markerfacecolor="none", **style)
        axes.set_xticks(TIME_TICKS, map(duration, TIME_TICKS))
    add_legend(figure)
    return figure


def _clusters_figure(by_dataset: dict[str, list[Line]]) -> Figure:
    figure, all_axes = side_by_side(list(by_dataset))
    for axes, lines in zip(all_axes, by_dataset.values(), strict=True):
        ticks = {MOST_COMPONENTS}
        for line in lines:
            if scores := scores_by_count(line.rescored) if line.rescored else {}:
                method, ours = line.entry.method, [s["majority_accuracy"] for s in scores.values()]
                axes.plot(list(scores), ours, "o-", c=COLOURS[method], label=line.title)
                ticks |= set(scores)
        axes.axvline(MOST_COMPONENTS, color="grey", linestyle=":", label="where the study stops")
        axes.set(xscale="log", xlabel="clusters", ylabel="test accuracy, by majority")
        axes.set_xticks(sorted(ticks), map(str, sorted(ticks)))
        axes.minorticks_off()
    add_legend(figure)
    return figure
