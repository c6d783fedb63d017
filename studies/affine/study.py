"""`python -m studies affine`: plots each method's accuracy against the angle of the test digits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from studies.affine.choices import AUGMENTATIONS, UNAUGMENTED
from studies.affine.scoring import Angle, moved_accuracies
from studies.formats import Row, escaped, markdown_table, write_rows
from studies.sweep.configs import Config
from studies.sweep.outcomes import Outcome, Runs, Spread, shown, spread
from studies.sweep.plots import Points, ranges_figure
from studies.sweep.report import Report
from studies.sweep.trials import Trial, refuse_repeats
from studies.tables.table import Entry, Table

OTHERS = "Other runs"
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
    others: Runs = field(default_factory=Runs)  # those of `--runs` that fill no entry

    def list_entries(self) -> list[Entry]:
        for flag in "methods", "augmentations", "angles":
            refuse_repeats(f"--{flag}", getattr(self, flag))
        if outside := [angle for angle in self.angles if not 0 <= angle <= 180]:
            raise ValueError(f"--angles takes degrees from 0 to 180, not {outside[0]:g}")
        self.angles = sorted(self.angles)
        return [
            Entry(method, "mnist", variant=kind)
            for method in self.methods
            for kind in ([""] if method in UNAUGMENTED else self.augmentations)
        ]

    def config(self, entry: Entry) -> str:
        return f"{entry.method}_affine_mnist{'_shifts' * (entry.variant == 'shifts')}"

    def fits(self, run: Config, entry: Entry) -> bool:
        return self.has_model_and_data(run, entry)

    def leave_out(self, path: Path, run: Config) -> None:
        """Keep a run that fills no entry, for a line of its own."""
        if run["accuracy"] is None:
            raise ValueError(f"{path} was scored without labels, so it has no accuracy to plot")
        self.others.append(
            Outcome.read(Trial(self.out, run["seed"], {}, label=path.name, taken_from=path))
        )

    def lay_out(self, runs: Runs) -> Report:
        angles, finished = [None, *self.angles], Runs([*runs.finished, *self.others])
        scores = {
            run.trial.folder.path: moved_accuracies(run.trial.folder, angles, self.moved_root(run))
            for run in tqdm(finished, "Scoring moved images", delay=3)
        }
        if finished:
            write_rows(self.out / "affine_angles.csv", _points(finished, scores))

        def line(name: str, seeds: Runs) -> Line:
            own = [scores[run.trial.folder.path] for run in seeds.finished]
            return Line(name, seeds, {angle: spread(run[angle] for run in own) for angle in angles})

        panels: dict[str, list[Line]] = {}
        for kind in self.augmentations:
            for entry in self.entries:
                if entry.variant in (kind, "") and entry.runs.finished:
                    title = f"{AUGMENTATIONS[kind]} ({entry.runs.measures})"
                    panels.setdefault(title, []).append(line(entry.runs.titles, entry.runs))
        for run in self.others:
            title = f"{OTHERS} on {run.results['dataset']} ({run.measure})"
            panels.setdefault(title, []).append(
                line(f"{run.trial.label}: {run.title}", Runs([run]))
            )
        return self._report(panels)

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
            curves, places, "degrees by which the test images are turned", "accuracy"
        )
        for axes in figure.axes:
            axes.set_ylim(0, 1.02)
        return Report(blocks, notes, {"affine": figure})


def _column(angle: Angle) -> str:
    return "warped" if angle is None else f"{angle:g}°"


def _row(line: Line) -> Row:
    figures = {_column(angle): shown(figure) for angle, figure in line.accuracies.items()}
    return {"method": line.name, **figures, **line.runs.costs}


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
            }


def _leaders(lines: Sequence[Line], angles: Sequence[float]) -> str:
    """Say which line is highest at which angles."""
    led: dict[str, list[str]] = {}
    for angle in angles:
        best = max(lines, key=lambda line: line.accuracies[angle] or ())
        led.setdefault(best.name, []).append(_column(angle))
    return "; ".join(f"{name} leads at {', '.join(columns)}" for name, columns in led.items())
