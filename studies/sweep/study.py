"""The steps that the sweep, the tables and the study of viewpoints share: plan, train, report."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from studies.sweep.configs import departures, only_scores, planned_config, saved_config
from studies.sweep.data import fingerprinted
from studies.sweep.outcomes import Outcome, Runs
from studies.sweep.processes import run_here, slot_on
from studies.sweep.report import Report, write_report
from studies.sweep.trials import Trial, refuse_repeats, short_key
from uvl.messages import counted
from uvl.training.run_files.folder import RunFolder

SET_BY_THE_STUDY = {
    "seed_everything": "give --seeds",
    "run_dir": "each run gets a folder under --out",
    "ckpt_path": "a broken run continues by itself",
    "evaluate_only": "score a checkpoint with train.py",
    "print_config": "--dry_run prints the plan",
}
# It trains trials, and yields each as it ends. Closing the generator stops those that still run.
Runner = Callable[[Sequence[Trial]], Generator[Trial, None, None]]


@dataclass(kw_only=True)
class Study(ABC):
    """A study that runs `train.py` many times. Its fields come from its command's flags."""

    name: ClassVar[str]  # of its files
    out: Path
    seeds: Sequence[int]
    flags: Sequence[str]  # for `train.py`, in every run
    runner: Runner
    finished_only: bool

    @abstractmethod
    def plan(self) -> list[Trial]:
        """Check the flags and list the trials, without writing anything."""

    @abstractmethod
    def report(self, runs: Runs) -> Report:
        """Sum up the runs, which are in the order of the plan."""

    def prepare(self, trials: Sequence[Trial]) -> None:  # noqa: B027
        """Make or check the data, before the first run is trained."""

    def scoring(self, run: Outcome) -> Sequence[str]:
        """Return the arguments that score a finished run anew, or none if its scores will do."""
        changed = departures(saved_config(run.trial.folder), planned_config(run.trial.cell))
        return run.trial.cell if any(map(only_scores, changed)) else ()

    def rescored(self, runs: Runs) -> Runs:
        """Give the runs the scores that are now asked for. `--finished_only` allows that too."""
        wanted = {
            place: run.trial.rescoring(arguments, run.results)
            for place, run in enumerate(runs)
            if run.results and (arguments := self.scoring(run))
        }
        runs = Runs(runs)
        if wanted:
            print("Scoring anew, with no training: ", end="")
            for place, new in zip(wanted, complete([*wanted.values()], self.runner), strict=True):
                costs = {key: runs[place].results[key] for key in ("wall_seconds", "hardware")}
                results = new.results and new.results | costs
                runs[place] = replace(
                    new, trial=runs[place].trial, results=results, scored_in=new.trial.folder.path
                )
        return runs

    @classmethod
    def run(
        cls, devices: list[str], submit: str | None, job: list[str], dry_run: bool, **chosen: Any
    ) -> None:
        """Train the runs that are missing and write the report. Raise at the end if any failed."""
        study = cls(runner=choose_runner(devices, submit, job), **chosen)
        _check_out(study.out)
        trials = study.plan()
        if dry_run:
            return study.print_plan(trials)
        if not study.finished_only:
            study.prepare(trials)
        runs = study.rescored(complete(trials, study.runner, study.finished_only))
        report = study.report(runs)
        write_report(study.out, study.name, report, runs)
        runs += report.further_runs
        if failed := sum(bool(run.failure) for run in runs):
            raise ChildProcessError(
                f"{failed} of {counted(len(runs), 'run')} failed; see {trials[0].log.parent}. "
                "The same command tries them again."
            )

    def print_plan(self, trials: Sequence[Trial]) -> None:
        begun = [trial for trial in trials if trial.has_trained]
        fingerprinted(begun, self.finished_only)  # it refuses other data
        for trial in trials:
            if trial.finished or self.finished_only:
                print(f"{'finished' if trial.finished else 'missing':<9}{trial.folder.path}")
            else:
                action = "resume" if trial.folder.checkpoint.exists() else "start"
                print(f"{action:<9}python train.py {shlex.join(trial.arguments)}")

    def check_flags(self, varied: Collection[str]) -> None:
        """Refuse what would make two runs the same, or take a run out of the study's hands."""
        refuse_repeats("--seeds", self.seeds)
        if outside := [seed for seed in self.seeds if not 0 <= seed < 2**32]:
            raise ValueError(f"--seeds must be from 0 to {2**32 - 1}, not {outside[0]}")
        fixed = [short_key(word[2:].split("=")[0]) for word in self.flags if word.startswith("--")]
        for key in *varied, *fixed:
            if key in SET_BY_THE_STUDY:
                raise ValueError(f"leave out {key}; {SET_BY_THE_STUDY[key]}")
            if key in varied and key in fixed and key != "config":  # configs are layered
                raise ValueError(f"the study varies {key}; leave out --{key}")

    @property
    def flags_note(self) -> list[str]:
        return [f"Every run has {' '.join(self.flags)}"] if self.flags else []


def checked(trials: list[Trial]) -> list[Trial]:
    """Return the trials, unless one has a bad value or its folder holds a run of other training."""
    tried: set[str] = set()
    for trial in trials:
        if not tried or not tried.issuperset(trial.cell):  # parsing is slow, so try a value once
            planned_config(trial.cell)
            tried.update(trial.cell)
    for trial in (trial for trial in trials if trial.finished):
        differing = departures(saved_config(trial.folder), planned_config(trial.cell))
        if changed := [key for key in differing if not only_scores(key)]:
            raise FileExistsError(
                f"{trial.folder.path} was trained with another {', '.join(changed[:3])}; "
                "give the same flags as then, or another --out"
            )
    return trials


def choose_runner(devices: list[str], submit: str | None, job: list[str]) -> Runner:
    """Return what trains a study's runs: processes here, or jobs of the cluster `submit`."""
    if not submit:
        if job:
            raise ValueError("--job is for a cluster; add --submit slurm")
        slots = [slot_on(device) for device in devices] or [()]
        return lambda trials: run_here(trials, slots)
    if devices:
        raise ValueError("with --submit, ask for devices by --job, such as gpus_per_node=1")
    if not find_spec("submitit"):
        raise ValueError("--submit needs submitit; run pip install submitit")
    from studies.sweep.slurm import job_parameter, run_as_jobs  # submitit is optional

    parameters = dict(map(job_parameter, job))
    return lambda trials: run_as_jobs(trials, submit, parameters)


def complete(trials: Sequence[Trial], runner: Runner, finished_only: bool = False) -> Runs:
    """Train the trials that are not finished, and read what became of every one."""
    trials = fingerprinted(trials, finished_only)
    for trial in trials:
        if trial.finished:
            trial.record_fingerprint()
    missing = [trial for trial in trials if not trial.finished]
    print(f"{len(trials) - len(missing)} of {counted(len(trials), 'run')} finished", flush=True)
    if missing and not finished_only:
        print(f"Running the rest; their output goes to {missing[0].log.parent}", flush=True)
        with closing(runner(missing)) as ended:
            for number, trial in enumerate(ended, 1):
                failure = Outcome.read(trial).failure
                status = f"failed: {failure}" if failure else "finished"
                print(f"[{number}/{len(missing)}] {trial.name} {status}", flush=True)
    return Runs(Outcome.read(trial, tried=not finished_only) for trial in trials)


def _check_out(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out} is a file; give a folder as --out")
    if RunFolder(out).config.exists() or RunFolder(out).results.exists():
        raise FileExistsError(f"{out} is a run's folder; choose another --out")
