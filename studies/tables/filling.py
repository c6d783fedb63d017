"""Fills a table's entries with runs: the user's, those under `--out`, and new ones."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from datamodules.shapenet_rotation import ShapeNetRotation
from studies.sweep.configs import Config, planned_config, saved_config
from studies.sweep.execution import Execution
from studies.sweep.outcomes import Outcome, check_out, complete
from studies.sweep.trials import Trial, check_choices
from studies.tables.choices import Choices, Entry
from uvl.training.runs import record as results
from uvl.training.runs.folder import RunFolder


@dataclass
class Filled:
    entry: Entry
    outcomes: list[Outcome]  # one for each seed

    @property
    def finished(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.results]


def fill(entries: Sequence[Entry], choices: Choices, execution: Execution) -> list[Filled]:
    """A dry run prints its plan, and fills nothing."""
    check_choices(choices.seeds, entries[0].settings, choices.flags)
    check_out(choices.out)
    wanted = [(entry, choices.trial(entry, seed)) for entry in entries for seed in choices.seeds]
    for _, trial in wanted:
        _shared_config(trial)  # it refuses a mistaken flag
    trials = _with_named_runs(wanted, choices.runs)
    if execution.dry_run:
        execution.print_plan(trials)
        return []
    for (entry, _), trial in zip(wanted, trials, strict=True):
        if entry.dataset == "shapenet" and not (trial.finished or execution.finished_only):
            _check_chairs(_shared_config(trial)["data.root"])
    outcomes = iter(complete(trials, execution))
    return [Filled(entry, [next(outcomes) for _ in choices.seeds]) for entry in entries]


def all_outcomes(table: Sequence[Filled]) -> list[Outcome]:
    return [outcome for filled in table for outcome in filled.outcomes]


def _shared_config(trial: Trial) -> Config:
    """Without what the table varies, since parsing is slow."""
    return planned_config((*trial.presets, *trial.flags))


def _check_chairs(root: str) -> None:
    """Now, and not after the hours that MNIST's runs may take."""
    try:
        ShapeNetRotation(root)
    except FileNotFoundError as missing:
        advice = "Name the views with --chairs DIR, or leave them out with --datasets mnist."
        raise FileNotFoundError(f"{missing}\n{advice}") from missing


def _with_named_runs(wanted: Sequence[tuple[Entry, Trial]], paths: Sequence[Path]) -> list[Trial]:
    trials = [trial for _, trial in wanted]
    for path in dict.fromkeys(path.resolve() for path in paths):
        place = _place_of(RunFolder(path), wanted)
        if place is None:
            warnings.warn(f"{path} is left out: no entry has its settings and seed", stacklevel=1)
        elif other := trials[place].taken_from:
            raise ValueError(f"{other} and {path} fill the same entry and seed; name only one")
        else:
            trials[place] = replace(trials[place], taken_from=path)
    return trials


def _place_of(folder: RunFolder, wanted: Sequence[tuple[Entry, Trial]]) -> int | None:
    """By what the table varies. Whatever else differs goes into the table's notes."""
    record, saved = results.read(folder), saved_config(folder)
    for place, (entry, trial) in enumerate(wanted):
        marks = {**entry.settings, "data.class_path": _shared_config(trial)["data.class_path"]}
        same_run = (record["method"], record["seed"]) == (entry.method, trial.seed)
        if same_run and all(saved.get(key) == value for key, value in marks.items()):
            return place
    return None
