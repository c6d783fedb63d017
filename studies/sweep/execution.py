"""Where a study's missing runs are trained, if at all. Light enough to import for `--help`."""

import importlib.util
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from studies.sweep.processes import OnEnd, run_here
from studies.sweep.slots import Slot, slot_on
from studies.sweep.trials import Trial


@dataclass(frozen=True)
class Execution:
    devices: Sequence[str] = ()
    submit: str | None = None  # submitit's name for the cluster
    job: Sequence[str] = ()  # KEY=VALUE
    dry_run: bool = False
    finished_only: bool = False

    def __post_init__(self) -> None:
        self._slots()
        self._job_parameters()
        if self.submit and self.devices:
            raise ValueError("with --submit, ask for devices by --job, such as gpus_per_node=1")
        if self.job and not self.submit:
            raise ValueError("--job is for a cluster; add --submit slurm")
        if self.submit and not importlib.util.find_spec("submitit"):
            raise ValueError("--submit needs submitit; run pip install submitit")

    def run(self, trials: Sequence[Trial], on_end: OnEnd) -> None:
        if self.submit:
            from studies.sweep.slurm import run_as_jobs

            run_as_jobs(trials, self.submit, self._job_parameters(), on_end)
        else:
            run_here(trials, self._slots(), on_end)

    def print_plan(self, trials: Sequence[Trial]) -> None:
        from studies.sweep.data import refuse_other_data

        refuse_other_data(trials, self.finished_only)
        for trial in trials:
            if trial.finished or self.finished_only:
                print(f"{'finished' if trial.finished else 'missing':<9}{trial.folder.path}")
            else:
                action = "resume" if trial.folder.checkpoint.exists() else "start"
                print(f"{action:<9}python train.py {shlex.join(trial.arguments)}")

    def _slots(self) -> list[Slot]:
        return [slot_on(device) for device in self.devices] or [Slot()]

    def _job_parameters(self) -> dict[str, object]:
        parameters: dict[str, object] = {}
        for word in self.job:
            key, _, value = word.partition("=")
            if not (key and value):
                raise ValueError(f"--job takes KEY=VALUE, such as slurm_partition=gpu, not {word}")
            parameters[key] = int(value) if value.isdecimal() else value
        return parameters
