"""Submits trials as one job array, through submitit, which also queues an interrupted job again."""

import signal
import subprocess
import time
from collections.abc import Generator, Mapping, Sequence

import submitit
from submitit.helpers import DelayedSubmission

from studies.sweep.processes import log_if_killed, start
from studies.sweep.trials import Trial

JOB_DEFAULTS = {"name": "uvl-study", "timeout_min": 240}  # submitit's own limit is five minutes
MOST_REQUEUES = 100
SAVING_SECONDS = 60  # submitit has SLURM warn 90 seconds before the end
POLL_SECONDS = 0.5  # submitit asks SLURM far less often
# The exit statuses of a run that SLURM's signals stopped, after or before it could save.
STOPPED = 128 + signal.SIGTERM, 128 + signal.SIGUSR2, -signal.SIGTERM, -signal.SIGUSR2


class Job:
    """Runs one trial. submitit calls `checkpoint` when the job is pre-empted or out of time."""

    def __call__(self, trial: Trial) -> None:
        if trial.finished:
            return
        self.process = start(trial)
        try:
            while self.process.poll() is None:  # `wait` would hold a lock that `checkpoint` needs
                time.sleep(POLL_SECONDS)
        finally:
            self.process.terminate()  # if the job is cancelled
        log_if_killed(trial, self.process.returncode)
        if self.process.returncode in STOPPED:
            # SLURM reached the run first. A job that ended now would not be queued again.
            time.sleep(SAVING_SECONDS)

    def checkpoint(self, trial: Trial) -> DelayedSubmission:
        """Let the run save and stop, and return the job that continues it."""
        if process := getattr(self, "process", None):
            process.send_signal(signal.SIGUSR2)
            try:
                process.wait(SAVING_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()  # it continues from its last checkpoint
                log_if_killed(trial, -signal.SIGKILL)
        return DelayedSubmission(Job(), trial)


def job_parameter(word: str) -> tuple[str, int | str]:
    key, _, value = word.partition("=")
    if not (key and value):
        raise ValueError(f"--job takes KEY=VALUE, such as slurm_partition=gpu, not {word}")
    return key, int(value) if value.isdecimal() else value


def run_as_jobs(
    trials: Sequence[Trial], cluster: str, parameters: Mapping[str, object]
) -> Generator[Trial, None, None]:
    """Submit the trials, and yield each as its job ends. Closing cancels the other jobs."""
    try:
        folder = trials[0].out / "jobs"
        executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=MOST_REQUEUES)
        executor.update_parameters(**{**JOB_DEFAULTS, **parameters})
        jobs = dict(zip(executor.map_array(Job(), trials), trials, strict=True))
    except (AssertionError, NameError, RuntimeError, TypeError) as refusal:
        reason = " ".join(str(refusal).splitlines()[:2])
        raise ValueError(f"submitit could not submit the runs: {reason}") from refusal
    print(f"Submitted as {', '.join(job.job_id for job in jobs)}; waiting for them", flush=True)
    try:
        yield from map(jobs.pop, submitit.helpers.as_completed(list(jobs), None, POLL_SECONDS))
    finally:
        for job in jobs:
            job.cancel(check=False)
