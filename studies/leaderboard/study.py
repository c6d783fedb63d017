"""`python -m studies leaderboard`: one table of every method on four data sets."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from datamodules.shapenet_rotation import ShapeNetRotation
from render.dataset import BUILT_IN, load_meshes, render_dataset
from render.settings import Settings
from studies.formats import Row, markdown_table
from studies.leaderboard.choices import CONFIGS, DATASETS
from studies.sweep.configs import Config, planned_config
from studies.sweep.outcomes import Measure, Outcome, Runs, shown
from studies.sweep.plots import Points, ranges_figure
from studies.sweep.report import PROBES, Report
from studies.sweep.trials import Trial, as_flags, refuse_repeats
from studies.tables.published import CLASSES
from studies.tables.table import Entry, Table

MEASURE = Measure("matched", CLASSES)
SCORING = {
    "clusters": str(CLASSES),
    "evaluation.assignment": "matched",
    "evaluation.supervised_probes": "true",
    "evaluation.others": "[]",
    "evaluation.final_only": "[]",
}
HARD_CHAIRS = Settings(350, rotation="so3", one_material=True)
# What puts a config of another data set on this one.
DATA_FLAGS = {
    "mnist": {"data": "MNIST"},
    "fashion": {"data": "MNIST", "data.name": "fashion-mnist"},
    "moved": {"data": "datamodules.moved_digits.MovedDigits"},
    "chairs": {
        "data": "datamodules.shapenet_rotation.ShapeNetRotation",
        "data.size": "32",
        "data.invert": "true",
    },
}
FOR_MNIST_ALONE = "model.deskew", "model.normalise_size"
# The hard set is so small that a config's epochs would be over in a moment.
ON_CHAIRS = {
    "trainer.max_epochs": "-1",
    "trainer.max_steps": "1000",
    "trainer.limit_val_batches": "0",
}
NOTES = (
    f"Accuracy is matched, with {CLASSES} clusters of each config's own clusterer. The two probes "
    "are trained on labels.",
    "The minutes are those of the config's own run, without the probes.",
    "A config is tuned only for the data set in its name, and for the hard chairs only that of "
    "the volumes is.",
)


@dataclass(kw_only=True)
class Leaderboard(Table):
    """Each method's scores and time on each data set, from fixed configs."""

    name = "leaderboard"
    datasets: Sequence[str]
    methods: Sequence[str]
    fashion_root: Path

    def list_entries(self) -> list[Entry]:
        refuse_repeats("--datasets", self.datasets)
        refuse_repeats("--methods", self.methods)
        pairs = ((method, dataset) for dataset in self.datasets for method in self.methods)
        entries = [Entry(*pair) for pair in pairs if pair[0] != "volumes" or pair[1] == "chairs"]
        if not entries:
            raise ValueError("the volumes are a row for chairs; add --datasets chairs")
        return entries

    def plan(self) -> list[Trial]:
        self.check_flags(varied=["data", "data.name"])
        for entry in self.entries:
            if entry.dataset == "fashion" and self.shared_config(entry)["data.embedded"]:
                raise ValueError(
                    "the embedded images are MNIST's; leave out --data.embedded, or fashion from "
                    "--datasets. --data.train_size shortens the runs too"
                )
        return super().plan()

    def leave_out(self, path: Path, run: Config) -> None:
        nearest = min(self.entries, key=lambda entry: self._distance(run, entry))
        keys = self.differences(run, nearest)
        if "model.class_path" in keys:
            reason = "its method is not among --methods"
        elif keys:
            reason = f"it differs from {self.label(nearest)} in {', '.join(keys[:3])}"
        elif run["seed"] not in self.seeds:
            reason = f"its seed, {run['seed']}, is not among --seeds"
        else:
            reason = (
                "it only scored a checkpoint" if run["evaluate_only"] else "it had other chairs"
            )
        warnings.warn(f"{path} is left out: {reason}", stacklevel=1)

    def config(self, entry: Entry) -> str:
        configs = CONFIGS[entry.method]
        return configs.get(entry.dataset, next(iter(configs.values())))

    def label(self, entry: Entry) -> str:
        return f"{entry.method}-{entry.dataset}"

    def presets(self, entry: Entry) -> list[str]:
        own = planned_config((f"--config={self.config(entry)}",))
        chosen: dict[str, str] = {}
        if CONFIGS[entry.method].get(entry.dataset) is None or entry.dataset == "fashion":
            chosen |= DATA_FLAGS[entry.dataset]
            chosen |= {key: "false" for key in FOR_MNIST_ALONE if own.get(key)}
        if entry.dataset == "chairs" and entry.method != "volumes":
            chosen |= ON_CHAIRS
        root = self._root(entry.dataset)
        return as_flags(chosen | ({"data.root": str(root)} if root else {}))

    def fits(self, run: Config, entry: Entry) -> bool:
        if not self.has_model_and_data(run, entry):
            return False
        if entry.dataset != "chairs":
            return True
        if self.chairs_root:
            return run["dataset_details"] == ShapeNetRotation(str(self.chairs_root)).details()
        return (
            run["dataset_details"]["settings"] == vars(HARD_CHAIRS)
            and run["dataset"] == f"rendered {BUILT_IN}"
        )

    def prepare(self, trials: Sequence[Trial]) -> None:
        """Render or find the data now, and not after the hours that the first runs may take."""
        for dataset, trial in self.left_to_train(trials).items():
            if dataset == "chairs" and not self.chairs_root:
                render_dataset(load_meshes(), self.out / "data" / "hard", HARD_CHAIRS)
            elif dataset in ("chairs", "fashion"):
                self.require_data(
                    trial, f"Name it with --{dataset} DIR, or leave it out by --datasets."
                )

    def scoring(self, run: Outcome) -> Sequence[str]:
        if run.measure == MEASURE and run.results.get("supervised"):
            return ()
        # A run of `--runs` may come from another machine, where its data lay elsewhere.
        roots = {"fashion-mnist": self.fashion_root}
        on_chairs = "meshes" in run.results["dataset_details"]
        root = self.chairs_root if on_chairs else roots.get(run.results["dataset"], self.mnist_root)
        place = [f"--data.root={root}"] if root and root.exists() else []
        return [f"--config={run.trial.folder.config}", *place, *as_flags(SCORING)]

    def lay_out(self, runs: Runs) -> Report:
        ranked = sorted(
            self.entries, key=lambda entry: (self.datasets.index(entry.dataset), -_median(entry))
        )
        points: Points = {
            (entry.method, DATASETS[entry.dataset]): entry.runs.accuracy(MEASURE)
            for entry in self.entries
        }
        places = [DATASETS[dataset] for dataset in self.datasets]
        figure = ranges_figure({"Every method": points}, places, "", f"test accuracy ({MEASURE})")
        table = markdown_table([self._row(entry) for entry in ranked])
        return Report(["# Leaderboard", table], NOTES, {"leaderboard": figure})

    def _distance(self, run: Config, entry: Entry) -> tuple[bool, int]:
        keys = self.differences(run, entry)
        return "model.class_path" in keys, len(keys)

    def _root(self, dataset: str) -> Path | None:
        roots = {
            "fashion": self.fashion_root,
            "chairs": self.chairs_root or self.out / "data" / "hard",
        }
        return roots.get(dataset, self.mnist_root)

    def _row(self, entry: Entry) -> Row:
        runs, time = entry.runs, entry.runs.spread("wall_seconds")
        return {
            "data": DATASETS[entry.dataset],
            "method": entry.method,
            f"accuracy ({MEASURE})": shown(runs.accuracy(MEASURE)),
            "NMI": shown(runs.spread("nmi")),
            **{title: shown(runs.spread(probe)) for title, probe in PROBES.items()},
            "minutes": f"{time.median / 60:.1f}" if time else "",
            "seeds": runs.costs["seeds"],
            "config": self.config(entry),
            "what ran": runs.titles,
        }


def _median(entry: Entry) -> float:
    accuracy = entry.runs.accuracy(MEASURE)
    return accuracy.median if accuracy else -1
