"""Where a study's missing runs are trained: in processes here, or in jobs of a cluster."""

import importlib.util
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from studies.sweep.processes import Slot, run_here, slot_on
from studies.sweep.trials import Trial


@dataclass
class Execution:
    """The command's flags that say where, and whether, runs are trained."""

    devices: Sequence[str] = ()
    submit: str | None = None  # submitit's name for the cluster
    job: Sequence[str] = ()  # each is KEY=VALUE
    dry_run: bool = False
    finished_only: bool = False

    def __post_init__(self) -> None:
        self.slots = [slot_on(device) for device in self.devices] or [Slot()]
        self.job_parameters = dict(map(_job_parameter, self.job))
        if self.submit and self.devices:
            raise ValueError("with --submit, ask for devices by --job, such as gpus_per_node=1")
        if self.job and not self.submit:
            raise ValueError("--job is for a cluster; add --submit slurm")
        if self.submit and not importlib.util.find_spec("submitit"):
            raise ValueError("--submit needs submitit; run pip install submitit")

    def run(self, trials: Sequence[Trial]) -> Generator[Trial, None, None]:
        """Yield each trial as it ends. Closing the generator stops those that still run."""
        if not self.submit:
            return run_here(trials, self.slots)
        from studies.sweep.slurm import run_as_jobs  # submitit is optional

        return run_as_jobs(trials, self.submit, self.job_parameters)


def _job_parameter(word: str) -> tuple[str, int | str]:
    key, _, value = word.partition("=")
    if not (key and value):
        raise ValueError(f"--job takes KEY=VALUE, such as slurm_partition=gpu, not {word}")
    return key, int(value) if value.isdecimal() else value
