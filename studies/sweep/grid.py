"""`python -m studies sweep`: trains any config over a grid of settings and seeds."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import yaml

from studies.formats import markdown_table
from studies.sweep.outcomes import Outcome, Runs, Spread, shown
from studies.sweep.plots import ranges_figure
from studies.sweep.report import PROBES, Report
from studies.sweep.study import Study, checked
from studies.sweep.trials import Trial, refuse_repeats, short_key

MOST_CELLS = 10_000
NOTE = "A figure is the median over seeds, with its range. Choose by validation scores."
ONE_MEASURE = (
    "The runs have several measures. To score all under one, with no training, run the command "
    "again with, say, --clusters 10 --evaluation.assignment matched."
)
Grid = dict[str, list[str]]  # each flag's values, as they were typed


@dataclass(kw_only=True)
class Sweep(Study):
    """A study with a run for each combination of the grid's values and each seed."""

    name = "sweep"
    grid: Sequence[str]  # each is KEY=A,B,C

    def plan(self) -> list[Trial]:
        grid = parse_grid(self.grid)
        self.check_flags(varied=grid)
        pairs = product(cells(grid), self.seeds)
        return checked([Trial(self.out, seed, cell, self.flags) for cell, seed in pairs])

    def report(self, runs: Runs) -> Report:
        columns, measures = _columns(runs), runs.distinct_measures
        counted = not measures or any(measure.clusters is None for measure in measures)
        count_title = "clusters found" if "clusters" in runs[0].trial.settings else "clusters"
        rows = [
            {**cell[0].trial.settings}
            | {title: shown(figure_of(cell)) for title, figure_of in columns.items()}
            | ({count_title: cell.counts} if counted else {})
            | {**cell.costs, "method": cell.titles}
            for cell in runs.cells()
        ]
        # The first setting runs along the axis, and each combination of the others is a line.
        axis, places = next(iter(parse_grid(self.grid).items()), ("", [""]))
        points = runs.finished.grouped(lambda run: _point(run, axis))
        panels = {
            title: {point: figure_of(seeds) for point, seeds in points.items()}
            for title, figure_of in columns.items()
        }
        figure = ranges_figure(panels, places, axis, "median and range over seeds")
        notes = [NOTE, *[ONE_MEASURE] * (len(measures) > 1), *self.flags_note]
        return Report(["# Sweep", markdown_table(rows)], notes, {"sweep": figure})


def parse_grid(axes: Sequence[str]) -> Grid:
    """Parse the words of `--grid`, each of which is `KEY=A,B,C`."""
    parsed = [_parse_axis(axis) for axis in axes]
    refuse_repeats("--grid", (key for key, _ in parsed))
    if (count := math.prod(len(values) for _, values in parsed)) > MOST_CELLS:
        raise ValueError(f"the grid has {count:,} cells; the most is {MOST_CELLS:,}")
    return dict(parsed)


def cells(grid: Grid) -> list[dict[str, str]]:
    """List every combination of the grid's values."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _parse_axis(axis: str) -> tuple[str, list[str]]:
    """Split `KEY=A,B,C`. YAML only finds where each value ends, and `train.py` reads them."""
    key, _, values = axis.partition("=")
    listed = f"[{values}]"
    try:
        nodes = getattr(yaml.compose(listed, yaml.SafeLoader), "value", [])
    except yaml.YAMLError:
        nodes = []
    if not (re.fullmatch(r"[A-Za-z][\w.]*", key) and nodes and isinstance(nodes[0], yaml.Node)):
        raise ValueError(f"--grid takes KEY=A,B,C, such as model.momentum=0.9,0.99, not {axis}")
    texts = [
        node.value if node.id == "scalar" else listed[node.start_mark.index : node.end_mark.index]
        for node in nodes
    ]
    refuse_repeats(f"--grid {key}", texts)
    return short_key(key), texts


def _columns(runs: Runs) -> dict[str, Callable[[Runs], Spread | None]]:
    """Return what computes each column's figures, by its title. No column mixes two measures."""
    columns: dict[str, Callable[[Runs], Spread | None]] = {
        f"{split} accuracy ({measure})": partial(
            Runs.accuracy, measure=measure, validation=split != "test"
        )
        for measure, split in product(runs.distinct_measures, ("validation", "test"))
    }
    others = {} if columns else {"silhouette": "silhouette"}
    others |= {title: probe for title, probe in PROBES.items() if runs.spread(probe)}
    return columns | {title: partial(Runs.spread, score=score) for title, score in others.items()}


def _point(run: Outcome, axis: str) -> tuple[str, str]:
    """Return a run's line and place in the plot. Two methods never share a line."""
    others = (f"{key}={value}" for key, value in run.trial.settings.items() if key != axis)
    return ", ".join([*others, run.title]), run.trial.settings.get(axis, "")
