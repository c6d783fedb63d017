"""Table 1: every method on both data sets, and its accuracy with other numbers of clusters."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml
from matplotlib.figure import Figure

from studies.formats import Row, markdown_table, write_rows
from studies.sweep.outcomes import Measure, Outcome, Runs, Spread, duration, shown, spread
from studies.sweep.plots import Points, add_legend, draw_ranges, ranges_figure, side_by_side
from studies.sweep.report import Report
from studies.sweep.study import complete
from studies.sweep.trials import Trial
from studies.tables.published import CLASSES, DATASETS, METHODS, MOST_COMPONENTS, TABLE_1
from studies.tables.table import Entry, Table
from uvl.training.configs.files import read_config

BOTH_MEASURES = ("matched", CLASSES), ("majority", MOST_COMPONENTS)
COLOURS = {method: f"C{place}" for place, method in enumerate(METHODS)}
TIME_TICKS = 10, 60, 600, 3600, 36_000, 432_000  # from ten seconds to five days
# The curve's clusterer for a method whose clusters are its own, and so come in one number.
STAND_IN = {"class_path": "clustering.kmeans.KMeans", "init_args": {"normalise": True, "pca": 32}}
NOTES = (
    "The study mixes measures, so its figure stands beside ours under its own. Its SCAE did not "
    "converge on chairs, its InfoGAN came pretrained, and its MoCo ran on an RTX 2080 Ti.",
    "A score that the runs lack, like the curve, comes from one seed's features clustered again.",
)
Panels = dict[str, list[Entry]]  # by the data set's title


@dataclass(kw_only=True)
class Table1(Table):
    """Each method's accuracy and time beside the study's."""

    name = "table1"
    datasets: Sequence[str]
    methods: Sequence[str]
    curve: Sequence[int]

    def list_entries(self) -> list[Entry]:
        if self.curve and min(self.curve) < 2:
            raise ValueError(f"--curve takes 2 clusters or more, not {min(self.curve)}")
        if set(self.methods) == {"graph"} and "shapenet" not in self.datasets:
            raise ValueError("the neighbour graph is a row for chairs; add --datasets shapenet")
        return [
            Entry(method, dataset, accuracy)
            for (method, dataset), (accuracy, _) in TABLE_1.items()
            if method in self.methods and dataset in self.datasets
        ]

    def lay_out(self, runs: Runs) -> Report:
        rescored = self._rescore() if self.curve else []
        panels: Panels = {}
        for entry in self.entries:
            panels.setdefault(DATASETS[entry.dataset], []).append(entry)
        blocks = ["# Table 1: every method"]
        for title, entries in panels.items():
            blocks += f"## {title}", markdown_table([_row(entry) for entry in entries])
        figures = {"table1_time": _time_figure(panels)}
        if points := [point for run in rescored for point in _curve_rows(run)]:
            write_rows(self.out / "table1_clusters.csv", points)
            figures["table1_clusters"] = _clusters_figure(panels)
        return Report(blocks, NOTES, figures, rescored)

    def _rescore(self) -> Runs:
        """Cluster the features of each entry's first finished run again, for the curve."""
        # A graph has as many clusters as it has components.
        ready = [entry for entry in self.entries if entry.runs.finished and entry.method != "graph"]
        print("For the curve: ", end="")
        # This trains nothing, so `--finished_only` allows it.
        rescored = complete([self._rescoring(entry) for entry in ready], self.runner)
        for entry, run in zip(ready, rescored, strict=True):
            entry.curve = run.scores_by_count
        return rescored

    def _rescoring(self, entry: Entry) -> Trial:
        """Plan one more run, which embeds the images once and fits a clusterer for each count."""
        run = entry.runs.finished[0]
        folder, own = run.trial.folder, run.results["clusters"]
        headline = yaml.safe_load(read_config(folder.config))["evaluation"]["headline"] or STAND_IN
        counts = sorted(set(self.curve) - {own})
        clusterers = json.dumps([_resized(headline, count, own) for count in counts])
        presets = [f"--config={folder.config}", *self.presets(entry)]
        presets += "--evaluation.others=[]", f"--evaluation.final_only={clusterers}"
        return run.trial.rescoring(presets, run.results)


def _resized(clusterer: dict[str, Any], count: int, own: int) -> dict[str, Any]:
    """Give a clusterer another count. Restarts cost time, and matter little with many clusters."""
    changes = {"clusters": count} | ({"restarts": 1} if count > own else {})
    return clusterer | {"init_args": clusterer["init_args"] | changes}


def _accuracy(entry: Entry, assignment: str, clusters: int) -> Spread | None:
    """Return an entry's accuracy under one measure, from its runs or else from its curve."""
    on_curve = entry.curve.get(clusters, {}).get(f"{assignment}_accuracy")
    return entry.runs.accuracy(Measure(assignment, clusters)) or spread([on_curve])


def _row(entry: Entry) -> Row:
    title, assignment, clusters = METHODS[entry.method]
    return {
        "method": entry.runs.titles or title,
        "the study's measure": f"{assignment}, {clusters}",
        "the study": entry.published,
        "ours": shown(_accuracy(entry, assignment, clusters)),
        **{f"{kind}, {n}": shown(_accuracy(entry, kind, n)) for kind, n in BOTH_MEASURES},
        "the study's time": duration(TABLE_1[entry.method, entry.dataset][1]),
        "our time": entry.runs.costs["time"],
        "seeds": entry.runs.costs["seeds"],
    }


def _curve_rows(run: Outcome) -> list[Row]:
    about = {key: run.score(key) for key in ("method", "dataset", "seed")}
    keys = "clusterer", "clusters", "majority_accuracy", "matched_accuracy"
    return [about | {key: scores[key] for key in keys} for scores in run.scores_by_count.values()]


def _time_figure(panels: Panels) -> Figure:
    figure, all_axes = side_by_side(list(panels))
    figure.suptitle("Ours (filled) and the study's (hollow), on different hardware")
    for axes, entries in zip(all_axes, panels.values(), strict=True):
        axes.set(xscale="log", xlabel="time", ylabel="test accuracy, by the study's measure")
        axes.minorticks_off()
        for entry in entries:
            method, time = METHODS[entry.method], entry.runs.spread("wall_seconds")
            style: dict[str, Any] = {"c": COLOURS[entry.method], "marker": "o", "ms": 9, "ls": ""}
            if time and (ours := _accuracy(entry, method.assignment, method.clusters)):
                draw_ranges(axes, {time.median: ours}, label=entry.runs.titles, **style)
            accuracy, seconds = TABLE_1[entry.method, entry.dataset]
            if accuracy and seconds:
                axes.plot(seconds, accuracy, markerfacecolor="none", **style)
        axes.set_xticks(TIME_TICKS, map(duration, TIME_TICKS))
    return add_legend(figure)


def _clusters_figure(panels: Panels) -> Figure:
    curves: dict[str, Points] = {title: {} for title in panels}
    for title, entries in panels.items():
        for entry in entries:
            for count, scores in entry.curve.items():
                curves[title][entry.runs.titles, str(count)] = spread([scores["majority_accuracy"]])
    counts = sorted({count for points in curves.values() for _, count in points}, key=int)
    return ranges_figure(curves, counts, "clusters", "test accuracy, by majority")
