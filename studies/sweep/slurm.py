"""The same runs as one job array, through submitit."""

import time
from collections.abc import Mapping, Sequence

import submitit

from studies.sweep.processes import OnEnd, run_here
from studies.sweep.slots import Slot
from studies.sweep.trials import Trial

JOB_DEFAULTS = {"name": "uvl-study", "timeout_min": 240}  # submitit's own limit is five minutes
MOST_REQUEUES = 100
POLL_SECONDS = 0.5  # submitit asks SLURM far less often


class Job(submitit.helpers.Checkpointable):
    """Queued again when it is pre-empted or out of time; the run then continues."""

    def __call__(self, trial: Trial) -> None:
        if not trial.finished:
            run_here([trial], [Slot()], on_end=lambda _: None)


def run_as_jobs(
    trials: Sequence[Trial], cluster: str, parameters: Mapping[str, object], on_end: OnEnd
) -> None:
    try:
        executor = submitit.AutoExecutor(
            trials[0].out / "jobs", cluster, slurm_max_num_timeout=MOST_REQUEUES
        )
        executor.update_parameters(**JOB_DEFAULTS | dict(parameters))
        jobs = dict(zip(executor.map_array(Job(), trials), trials, strict=True))
    except (AssertionError, NameError, RuntimeError, TypeError) as refusal:
        reason = " ".join(str(refusal).splitlines()[:2])
        raise ValueError(f"submitit could not submit the runs: {reason}") from refusal
    print(f"Submitted as {', '.join(job.job_id for job in jobs)}; waiting for them", flush=True)
    try:
        while jobs:
            time.sleep(POLL_SECONDS)
            for job in [each for each in jobs if each.done()]:
                on_end(jobs.pop(job))
    finally:
        for job in jobs:
            job.cancel(check=False)
