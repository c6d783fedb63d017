"""`python -m studies affine`: plots each method's accuracy against the angle of the test digits."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from datamodules.images import ImageDataModule
from studies.affine.choices import AUGMENTATIONS, METHODS, UNAUGMENTED
from studies.affine.scoring import Angle, moved_accuracies, own_data
from studies.formats import Row, escaped, markdown_table, write_rows
from studies.sweep.configs import Config
from studies.sweep.outcomes import Runs, Spread, shown, spread
from studies.sweep.plots import Points, ranges_figure
from studies.sweep.report import Report
from studies.sweep.trials import Trial, refuse_repeats
from studies.tables.table import Entry, Table
from uvl.training.run_files.folder import RunFolder

OTHER = "other"  # the variant of an entry for a run that is not one of the study's
NOTE = (
    "Each test image is turned by just that angle, to the left or the right. A warped one is "
    "turned by up to 20 degrees, sheared and scaled. The clusters and their classes are kept."
)
NO_AUGMENTATION = (
    "K-means and the GMM take no augmentation, so both tables have the same runs of them."
)


class Line(NamedTuple):
    """The runs of one method, and their accuracies by angle."""

    name: str
    runs: Runs
    accuracies: dict[Angle, Spread | None]


@dataclass(kw_only=True)
class Affine(Table):
    """Each of the study's methods on moved digits, trained with two kinds of augmentation."""

    name = "affine"
    methods: Sequence[str]
    augmentations: Sequence[str]
    angles: Sequence[float]
    labels: str | None
    others: dict[Path, Config] = field(default_factory=dict)  # the runs that fill no entry

    def list_entries(self) -> list[Entry]:
        for flag in "methods", "augmentations", "angles":
            refuse_repeats(f"--{flag}", getattr(self, flag))
        if outside := [angle for angle in self.angles if not 0 <= angle <= 180]:
            raise ValueError(f"--angles takes degrees from 0 to 180, not {outside[0]:g}")
        self.angles = sorted(self.angles)
        if self.named_runs and not self.methods:
            self.finished_only = True
        return [
            Entry(method, "mnist", variant=kind)
            for method in self.methods or METHODS
            for kind in ([""] if method in UNAUGMENTED else self.augmentations)
        ]

    def config(self, entry: Entry) -> str:
        if entry.variant == OTHER:
            return entry.method
        return f"{entry.method}_affine_mnist{'_shifts' * (entry.variant == 'shifts')}"

    def fits(self, run: Config, entry: Entry) -> bool:
        return self.has_model_and_data(run, entry)

    def leave_out(self, path: Path, run: Config) -> None:
        """Keep a run that fills no entry, for a line of its own."""
        if run["accuracy"] is None:
            raise ValueError(f"{path} was scored without labels, so it has no accuracy to plot")
        self.others[path] = run

    def plan(self) -> list[Trial]:
        """List the study's trials, or just the finished ones, and then those of the other runs."""
        trials = [trial for trial in super().plan() if trial.finished or not self.finished_only]
        labels = {trial.label for trial in trials}
        self.entries = [entry for entry in self.entries if self.label(entry) in labels]
        for path, run in self.others.items():
            config = str(RunFolder(path).config)
            name = path.relative_to(os.path.commonpath([each.parent for each in self.others]))
            self.entries.append(Entry(config, _data_name(run), variant=OTHER))
            trials.append(
                Trial(
                    self.out, run["seed"], {}, presets=[f"--config={config}"],
                    label=name.as_posix(), taken_from=path,
                )
            )  # fmt: skip
        if not trials:
            raise ValueError(f"{self.out} has no finished run; name your own with --runs")
        return trials

    def prepare(self, trials: Sequence[Trial]) -> None:
        """Look for the other runs' data now, and not after hours of training."""
        for path in self.others:
            self._data(RunFolder(path))

    def opening_note(self) -> str:
        return "A figure is the median over a row's seeds, with its range."

    def lay_out(self, runs: Runs) -> Report:
        angles = [None, *self.angles]
        folders = tqdm([run.trial.folder for run in runs.finished], "Moving the images", delay=3)
        scores = {each.path: moved_accuracies(each, self._data(each), angles) for each in folders}
        if scores:
            write_rows(self.out / "affine_angles.csv", _points(runs.finished, scores))

        panels: dict[str, list[Line]] = {}
        for entry in self.entries:
            if not (seeds := entry.runs.finished):
                continue
            own = [scores[run.trial.folder.path] for run in seeds]
            accuracies = {angle: spread(run[angle] for run in own) for angle in angles}
            name = f"{seeds[0].trial.label}: " * (entry.variant == OTHER) + seeds.titles
            for title in self._titles(entry):
                panels.setdefault(f"{title} ({seeds.measures})", []).append(
                    Line(name, entry.runs, accuracies)
                )
        return self._report(panels)

    def _titles(self, entry: Entry) -> list[str]:
        """Name the tables that have the entry. Each holds the runs of one data set."""
        if entry.variant == OTHER:
            return [f"Runs on {entry.dataset}"]
        return [AUGMENTATIONS[kind] for kind in self.augmentations if entry.variant in (kind, "")]

    def _data(self, folder: RunFolder) -> ImageDataModule:
        places = {"data.root": self.mnist_root, "data.labels": self.labels}
        return own_data(folder, {key: str(place) for key, place in places.items() if place})

    def _report(self, panels: dict[str, list[Line]]) -> Report:
        blocks, notes = ["# Moved test images"], [NOTE]
        for title, lines in panels.items():
            blocks += f"## {escaped(title)}", markdown_table([_row(line) for line in lines])
            notes += [f"{title}: {_leaders(lines, self.angles)}."] if lines[1:] else []
        if self.augmentations[1:] and any(e.runs.finished and not e.variant for e in self.entries):
            notes.append(NO_AUGMENTATION)
        if not panels:
            return Report(blocks, notes, {})
        curves: dict[str, Points] = {
            title: {
                (line.name, f"{angle:g}"): line.accuracies[angle]
                for line in lines
                for angle in self.angles
            }
            for title, lines in panels.items()
        }
        places = [f"{angle:g}" for angle in self.angles]
        figure = ranges_figure(
            curves, places, "degrees by which the test images are turned", "accuracy", self.angles
        )
        for axes in figure.axes:
            axes.set_ylim(0, 1.02)
        return Report(blocks, notes, {"affine": figure})


def _data_name(run: Config) -> str:
    """Name a run's data so that two folders, or two renderings, never share a name."""
    details = run["dataset_details"]
    place = f" in {run['data.root']}" * bool(details and "data.root" in run)
    return run["dataset"] + place + ", with its training images" * ("test_images" in details)


def _column(angle: Angle) -> str:
    return "warped" if angle is None else f"{angle:g}°"


def _row(line: Line) -> Row:
    figures = {_column(angle): shown(figure) for angle, figure in line.accuracies.items()}
    steps = line.runs.spread("steps")
    return {
        "method": line.name,
        **figures,
        "steps": f"{steps.median:,.0f}" if steps else "",
    } | line.runs.costs


def _points(runs: Runs, scores: dict[Path, dict[Angle, float]]) -> Iterator[Row]:
    for run in runs:
        about = {
            key: run.score(key) for key in ("method", "dataset", "seed", "assignment", "clusters")
        }
        for angle, accuracy in scores[run.trial.folder.path].items():
            yield {
                "run": run.trial.label,
                **about,
                "angle": "warped" if angle is None else angle,
                "accuracy": accuracy,
                "folder": str(run.trial.folder.path),
            }


def _leaders(lines: Sequence[Line], angles: Sequence[float]) -> str:
    """Say which line is highest at which angles."""
    led: dict[str, list[str]] = {}
    for angle in angles:
        best = max(lines, key=lambda line: line.accuracies[angle] or ())
        led.setdefault(best.name, []).append(_column(angle))
    return "; ".join(f"{name} leads at {', '.join(columns)}" for name, columns in led.items())
