"""Trains the runs that are missing, and reads what became of every one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from studies.sweep.data import identified
from studies.sweep.execution import Execution
from studies.sweep.trials import Trial
from uvl.report.text import counted, readable
from uvl.training.runs import record as results
from uvl.training.runs.folder import RunFolder


@dataclass
class Outcome:
    trial: Trial
    results: dict[str, Any] = field(default_factory=dict)  # empty unless it is finished
    failure: str = ""

    @property
    def status(self) -> str:
        return "finished" if self.results else "failed" if self.failure else "missing"

    def score(self, name: str) -> float | None:
        """A figure of `results.json`, its headline clusterer or a probe. None if there is none."""
        if not self.results:
            return None
        headline = self.results["evaluations"][self.results["clusterer"]]
        return (self.results.get("supervised", {}) | headline | self.results).get(name)


def check_out(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"{out} is a file; give a folder as --out")
    if RunFolder(out).config.exists() or RunFolder(out).results.exists():
        raise FileExistsError(f"{out} is a run's folder; choose another --out")


def complete(trials: Sequence[Trial], execution: Execution) -> list[Outcome]:
    trials = identified(trials, execution.finished_only)
    for trial in trials:
        if trial.finished:
            trial.record_fingerprint()
    missing = [trial for trial in trials if not trial.finished]
    print(f"{len(trials) - len(missing)} of {counted(len(trials), 'run')} finished", flush=True)
    ended: list[Trial] = []

    def announce(trial: Trial) -> None:
        ended.append(trial)
        failure = _outcome(trial, tried=True).failure
        verdict = f"failed: {failure}" if failure else "finished"
        print(f"[{len(ended)}/{len(missing)}] {trial.name} {verdict}", flush=True)

    if missing and not execution.finished_only:
        print(f"Running the rest; their output goes to {missing[0].log.parent}", flush=True)
        execution.run(missing, announce)
    return [_outcome(trial, tried=not execution.finished_only) for trial in trials]


def raise_if_any_failed(outcomes: Sequence[Outcome]) -> None:
    if failed := [each.trial for each in outcomes if each.failure]:
        raise ChildProcessError(
            f"{len(failed)} of {counted(len(outcomes), 'run')} failed; see {failed[0].log.parent}. "
            "The same command tries them again."
        )


def _outcome(trial: Trial, tried: bool) -> Outcome:
    if not trial.finished:
        return Outcome(trial, failure=_last_words(trial) if tried else "")
    try:
        return Outcome(trial, results.read(trial.folder))
    except (OSError, ValueError) as damage:
        return Outcome(trial, failure=str(damage))


def _last_words(trial: Trial) -> str:
    """Our own error message from the latest try, or else the log's last line."""
    log = trial.log.read_text(errors="replace") if trial.log.exists() else ""
    lines = [line for line in log.rpartition("\n$ ")[2].splitlines()[1:] if line.strip()]
    errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
    return readable((errors or lines or ["it ended without a message"])[-1], longest=400)
