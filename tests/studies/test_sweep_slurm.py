"""A job that SLURM warns lets its run save, and only then is queued again."""

import signal
from contextlib import suppress
from types import SimpleNamespace

import pytest
from submitit.core.job_environment import SignalHandler
from submitit.helpers import DelayedSubmission

from studies.sweep import slurm
from studies.sweep.trials import Trial
from tests.studies.test_sweep import run_instead

WARN = "os.kill(os.getppid(), signal.SIGUSR2); time.sleep(60)"
SAVE = "signal.signal(signal.SIGUSR2, lambda *_: time.sleep(0.1) or sys.exit('saved'))"


@pytest.fixture
def last_words_at_requeue(tmp_path, monkeypatch):
    """Run a job whose run is the given code, under submitit's own handler of SLURM's warning."""
    trial, heard = Trial(tmp_path, 0, {}), []
    cluster = SimpleNamespace(
        global_rank=0, _requeue=lambda _: heard.append(trial.log.read_text().splitlines()[-1])
    )
    paths = SimpleNamespace(submitted_pickle=tmp_path / "job.pkl")
    job = DelayedSubmission(slurm.Job(), trial)
    job.set_timeout(240, slurm.MOST_REQUEUES)

    def run(code):
        run_instead(monkeypatch, f"import os, signal, sys, time; {code}")
        with suppress(SystemExit):
            job.result()
        if heard:
            assert DelayedSubmission.load(paths.submitted_pickle).args == (trial,)
        return heard

    monkeypatch.setattr(slurm, "POLL_SECONDS", 0.01)
    handler = SignalHandler(cluster, paths, job).checkpoint_and_try_requeue
    usual = signal.signal(signal.SIGUSR2, handler)
    yield run
    signal.signal(signal.SIGUSR2, usual)


def test_the_warning_reaches_the_run(last_words_at_requeue):
    assert last_words_at_requeue(f"{SAVE}; {WARN}") == ["saved"]


def test_a_run_that_does_not_stop_is_queued_again_too(last_words_at_requeue, monkeypatch):
    monkeypatch.setattr(slurm, "SAVING_SECONDS", 0.1)
    deaf = "signal.signal(signal.SIGUSR2, signal.SIG_IGN)"
    assert last_words_at_requeue(f"{deaf}; {WARN}") == ["error: killed by signal 9"]


def test_a_job_outlives_a_run_that_slurm_stopped_first(last_words_at_requeue):
    later = "time.sleep(0.2); os.kill(job, signal.SIGUSR2)"
    code = f"job = os.getppid()\nif os.fork(): print('saved'); sys.exit(143)\n{later}"
    assert last_words_at_requeue(code) == ["saved"]


def test_a_failed_run_is_not_queued_again(last_words_at_requeue):
    assert last_words_at_requeue("sys.exit('error: no data')") == []
