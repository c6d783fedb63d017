"""The same runs as one job array, through submitit."""

import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import submitit

from studies.sweep.processes import OnEnd, log_if_killed, start
from studies.sweep.slots import Slot
from studies.sweep.trials import Trial

JOB_DEFAULTS = {"name": "uvl-study", "timeout_min": 240}  # submitit's own limit is five minutes
MOST_REQUEUES = 100
SAVING_SECONDS = 60  # submitit has SLURM warn 90 seconds before the end
POLL_SECONDS = 0.5  # submitit asks SLURM far less often


class Job(submitit.helpers.Checkpointable):
    """Queued again when it is pre-empted or out of time; the run then continues."""

    def __call__(self, trial: Trial) -> None:
        if trial.finished:
            return
        # submitit's handler requeues at once, and SLURM would then end a run that is still saving.
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        warnings: list[int] = []
        requeue = signal.signal(warning, lambda number, _: warnings.append(number))
        try:
            _train_until_warned(trial, warnings)
        finally:
            signal.signal(warning, requeue)
        if warnings and not trial.finished:
            signal.raise_signal(warning)


def _train_until_warned(trial: Trial, warnings: Sequence[int]) -> None:
    process = start(trial, Slot())
    try:
        while process.poll() is None and not warnings:
            time.sleep(POLL_SECONDS)
        if process.returncode in _statuses_of(signal.SIGTERM, signal.SIGUSR2):
            # SLURM reached the run first. A job that ended now would not be queued again.
            deadline = time.monotonic() + SAVING_SECONDS
            while not warnings and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
        process.send_signal(signal.SIGUSR2)  # it saves, and stops
        with suppress(subprocess.TimeoutExpired):
            process.wait(SAVING_SECONDS)
        if process.returncode is None:
            process.kill()  # it continues from its last checkpoint
    finally:
        process.terminate()
        log_if_killed(trial, process.wait())


def _statuses_of(*numbers: int) -> set[int]:
    """Of a run that these signals stopped, with or without saving."""
    return {status for number in numbers for status in (128 + number, -number)}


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
