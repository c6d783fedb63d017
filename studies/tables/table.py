"""What the tables of fixed configs share: entries that runs fill, and notes on those runs."""

import json
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count, product
from pathlib import Path

from studies.sweep.configs import Config, departures, planned_config, saved_config
from studies.sweep.data import data_flags, load_data
from studies.sweep.outcomes import Outcome, Runs
from studies.sweep.report import Report
from studies.sweep.study import Study
from studies.sweep.trials import RESCORED, Trial
from uvl.messages import counted, readable
from uvl.training.run_files import record as results
from uvl.training.run_files.folder import RunFolder

IDENTITY = (
    "data.class_path",
    "data.name",
    "data.embedded",
    "data.angle",
    "evaluation.headline.class_path",
)
NO_CHAIRS = "Name the views with --chairs DIR, or leave them out with --datasets mnist."


@dataclass
class Entry:
    """A place in a table, which one run of each seed fills."""

    method: str
    dataset: str
    accuracy: float | None = None  # the study's
    settings: Mapping[str, float] = field(default_factory=dict)
    variant: str = ""  # tells it from another entry of its method and data set
    runs: Runs = field(default_factory=Runs)
    curve: dict[int, dict[str, float]] = field(default_factory=dict)  # Table 1's scores, by count

    @property
    def published(self) -> str:
        return "" if self.accuracy is None else f"{self.accuracy:g}"


@dataclass(kw_only=True)
class Table(Study):
    """A table of fixed configs. Its runs are new, found under `--out`, or named by `--runs`."""

    paper: bool = False
    named_runs: Sequence[Path]
    mnist_root: Path | None
    chairs_root: Path | None = None

    def __post_init__(self) -> None:
        self.entries = self.list_entries()

    @abstractmethod
    def list_entries(self) -> list[Entry]:
        """Check this table's own flags, and list the entries that they choose."""

    @abstractmethod
    def lay_out(self, runs: Runs) -> Report:
        """Make the tables and plots of the filled entries, with any notes of this table's own."""

    def config(self, entry: Entry) -> str:
        paper = self.paper and entry.method != "graph"  # the study has no such method
        return f"{'paper/' if paper else ''}{entry.method}_{entry.dataset}"

    def presets(self, entry: Entry) -> list[str]:
        """Return the flags that the table gives an entry's runs, after the config."""
        root = self.mnist_root if entry.dataset == "mnist" else self.chairs_root
        return [f"--data.root={root}"] if root else []

    def label(self, entry: Entry) -> str:
        """Return what the folders of an entry's runs are named after."""
        return self.config(entry).replace("/", "-")

    def fits(self, run: Config, entry: Entry) -> bool:
        """Tell whether a finished run, given as its results and its config, may fill an entry.

        Only what the table varies must agree. Whatever else differs goes into the notes.
        """
        data = self.shared_config(entry)["data.class_path"]
        marks = {"method": entry.method, "data.class_path": data, **entry.settings}
        return all(run.get(key) == value for key, value in marks.items())

    def has_model_and_data(self, run: Config, entry: Entry) -> bool:
        """Tell whether a run trained an entry's model on its kind of data, for its clusterer."""
        return not run.get("evaluate_only") and not self.differences(run, entry)

    def differences(self, run: Config, entry: Entry) -> list[str]:
        """List the settings of the model, the data and the clusterer that are not the entry's."""
        return [
            key
            for key, value in self.shared_config(entry).items()
            if (key.startswith("model.") or key in IDENTITY) and run.get(key, value) != value
        ]

    def leave_out(self, path: Path, run: Config) -> None:
        """Deal with a run of `--runs` that fills no entry."""
        warnings.warn(f"{path} is left out: no entry has its settings and seed", stacklevel=1)

    def scoring(self, run: Outcome) -> Sequence[str]:
        return ()  # a table takes a run as it is

    def opening_note(self) -> str:
        """Say what the table's figures are."""
        seeds = ", ".join(map(str, self.seeds))
        over = f"the median and range of seeds {seeds}" if self.seeds[1:] else f"seed {seeds} alone"
        configs = "configs of the study's settings" if self.paper else "tuned configs"
        return f"Ours are test scores of the {configs}: {over}."

    def plan(self) -> list[Trial]:
        self.check_flags(varied=self.entries[0].settings)
        wanted = list(product(self.entries, self.seeds))
        trials = [self._trial(entry, seed) for entry, seed in wanted]
        for path in _finished_runs(self.named_runs):
            run = results.read(RunFolder(path)) | saved_config(RunFolder(path))
            fitting = (seed == run["seed"] and self.fits(run, entry) for entry, seed in wanted)
            if (place := next(compress(count(), fitting), None)) is None:
                self.leave_out(path, run)
            elif other := trials[place].taken_from:
                raise ValueError(f"{other} and {path} fill the same entry and seed; name only one")
            else:
                trials[place] = replace(trials[place], taken_from=path)
        return trials

    def prepare(self, trials: Sequence[Trial]) -> None:
        """Look for the chairs now, and not after the hours that MNIST's runs may take."""
        if trial := self.left_to_train(trials).get("shapenet"):
            self.require_data(trial, NO_CHAIRS)

    def left_to_train(self, trials: Sequence[Trial]) -> dict[str, Trial]:
        """Return an unfinished trial of each data set that has one."""
        pairs = zip(product(self.entries, self.seeds), trials, strict=True)
        return {entry.dataset: trial for (entry, _), trial in pairs if not trial.finished}

    def require_data(self, trial: Trial, remedy: str) -> None:
        try:
            load_data(data_flags(planned_config(trial.cell))).load()
        except FileNotFoundError as missing:
            raise FileNotFoundError(f"{missing}\n{remedy}") from missing

    def report(self, runs: Runs) -> Report:
        for entry, seeds in zip(self.entries, runs.cells(), strict=True):
            entry.runs = seeds
            for run in seeds:
                run.columns = {"config": self.config(entry), "study_accuracy": entry.accuracy}
                run.columns["departures"] = _departures(run) if run.results else ""
        report = self.lay_out(runs)
        return replace(report, notes=[*self._notes(runs), *report.notes])

    def _trial(self, entry: Entry, seed: int) -> Trial:
        self.shared_config(entry)  # it refuses a mistaken flag
        settings = {key: str(value) for key, value in entry.settings.items()}
        presets = [f"--config={self.config(entry)}", *self.presets(entry)]
        return Trial(self.out, seed, settings, self.flags, presets=presets, label=self.label(entry))

    def shared_config(self, entry: Entry) -> Config:
        """Parse an entry's config without what the table varies, since parsing is slow."""
        return planned_config((f"--config={self.config(entry)}", *self.presets(entry), *self.flags))

    def _notes(self, runs: Runs) -> Iterator[str]:
        yield self.opening_note()
        if finished := runs.finished:
            yield f"What ran: {finished.titles}."
        if len(finished) < len(runs):
            yield f"Only {len(finished)} of {counted(len(runs), 'run')} finished."
        yield from _notes_on("Shortened or changed", _departures, finished)
        yield from _notes_on("Data", _data, finished)
        yield from _notes_on("Hardware", _hardware, finished)


def _finished_runs(named: Sequence[Path]) -> list[Path]:
    """List the runs that `--runs` names, where a folder of runs, or a study's, stands for them."""
    found: list[Path] = []
    for path in named:
        files = *path.glob("*/results.json"), *path.glob("runs/*/results.json")
        within = sorted(file.parent for file in files if RESCORED not in file.parent.name)
        found += [path] if RunFolder(path).config.exists() or not within else within
    return list(dict.fromkeys(path.resolve() for path in found))


def _notes_on(heading: str, describe: Callable[[Outcome], str], runs: Runs) -> Iterator[str]:
    """Yield a note for each text that `describe` gives, with the runs that it describes."""
    for text, alike in runs.grouped(describe).items():
        configs = ", ".join(alike.grouped(lambda run: run.trial.label))
        which = f"{counted(len(alike), 'run')} of {configs}"
        if text:
            yield f"{heading} ({'every run' if len(alike) == len(runs) else which}): {text}."


def _departures(run: Outcome) -> str:
    """List how a run differs from the one that the table would make with no flags of the user's."""
    changed = departures(saved_config(run.trial.folder), planned_config(tuple(run.trial.presets)))
    return ", ".join(
        f"{key}={readable(json.dumps(value, default=str), longest=60)}"
        for key, value in changed.items()
        if key not in run.trial.settings
    )


def _data(run: Outcome) -> str:
    text = "{dataset}, {n_train:,} training and {n_test:,} test images".format(**run.results)
    if rendering := run.results["dataset_details"].get("settings"):
        used = (key if on is True else f"{key} {on}" for key, on in rendering.items() if on)
        text += f" ({', '.join(used)}); the study's own chairs were never released"
    return text


def _hardware(run: Outcome) -> str:
    hardware = run.results["hardware"]
    if hardware["accelerator"] != "cpu":
        return f"{hardware['devices']} x {hardware['accelerator']}"
    return f"{hardware['cpu']}, {counted(hardware['threads'] * hardware['devices'], 'thread')}"
