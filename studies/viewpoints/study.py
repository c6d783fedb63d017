"""`python -m studies viewpoints`: plots each method's accuracy against the number of views."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from render.dataset import load_meshes, render_dataset
from render.settings import Rotation, Settings
from studies.formats import markdown_table
from studies.sweep.outcomes import Runs, shown, spread
from studies.sweep.plots import Points, ranges_figure
from studies.sweep.report import PROBES, Report
from studies.sweep.study import Study, checked
from studies.sweep.trials import Trial, refuse_repeats
from studies.viewpoints.choices import NETWORKS, ROTATIONS

ERROR = "rotation_error"  # in the CSV, the median alone
SCORES = {"accuracy": "accuracy", **PROBES}
COUNT_FLAGS = {"infogan": "model.categories", "volumes": "model.clusters"}  # or else `clusters`
TUNED_EPOCH = 55_000  # images, in the set that the configs were tuned on


@dataclass(kw_only=True)
class Viewpoints(Study):
    """A study that renders the same meshes in several ways, and trains each method on each set."""

    name = "viewpoints"
    source: Path | None
    views: Sequence[int]
    rotations: Sequence[Rotation]
    methods: Sequence[str]

    def __post_init__(self) -> None:
        for flag in "views", "rotations", "methods":
            refuse_repeats(f"--{flag}", getattr(self, flag))
        self.meshes = load_meshes(self.source)
        self.sets = [
            Settings(count, rotation=rotation, up=self.meshes.up, one_material=True)
            for rotation, count in product(self.rotations, self.views)
        ]

    def plan(self) -> list[Trial]:
        self.check_flags(varied=["data.root"])
        wanted = product(self.sets, self.methods, self.seeds)
        return checked([self._trial(data, method, seed) for data, method, seed in wanted])

    def prepare(self, trials: Sequence[Trial]) -> None:
        for data in self.sets:
            render_dataset(self.meshes, self._folder(data.rotation, data.views), data)

    def report(self, runs: Runs) -> Report:
        for run in runs:
            run.columns[ERROR] = (run.results.get(ERROR) or {}).get("median")
        panels: dict[str, Points] = {ROTATIONS[rotation]: {} for rotation in self.rotations}
        rows = []
        for cell in runs.cells():
            rotation, views, method = cell[0].trial.settings.values()
            panels[ROTATIONS[rotation]][method, views] = cell.spread("accuracy")
            row = {"rotation": rotation, "views": views, "method": method}
            row |= {title: shown(cell.spread(score)) for title, score in SCORES.items()}
            error = spread(run.columns[ERROR] for run in cell)
            row["rotation's error"] = f"{error.median:.1f}" if error else ""
            rows.append(row | cell.costs | {"what ran": cell.titles})
        places = [str(count) for count in self.views]
        figure = ranges_figure(panels, places, "views of each mesh", "matched accuracy")
        for axes in figure.axes:
            axes.set_ylim(0, 1.02)
        notes = [
            f"Matched accuracy with {len(self.meshes.named)} clusters on the test views of "
            f"{self.meshes.origin}, in one material, as the median and range over seeds.",
            "The two probes are trained on labels. The rotation's error is a median, in degrees.",
            *self.flags_note,
        ]
        return Report(["# Viewpoints", markdown_table(rows)], notes, {"viewpoints": figure})

    def _folder(self, rotation: str, views: int | str) -> Path:
        return self.out / "data" / f"{rotation}-{views}"

    def _trial(self, data: Settings, method: str, seed: int) -> Trial:
        presets = [
            f"--config={'scae_pure' if method == 'scae' else method}_shapenet",
            f"--data.root={self._folder(data.rotation, data.views)}",
            f"--{COUNT_FLAGS.get(method.partition('_')[0], 'clusters')}={len(self.meshes.named)}",
            "--evaluation.assignment=matched",
            "--evaluation.supervised_probes=true",
        ]
        if method in NETWORKS:  # so that fewer views do not also mean fewer steps
            presets.append(f"--data.shortest_epoch={TUNED_EPOCH}")
        cell = {"rotation": data.rotation, "views": str(data.views), "entrant": method}
        return Trial(self.out, seed, cell, self.flags, presets=presets, sets_flags=False)
