"""Runs each trial in a process of its own, so that a crash ends only that one.

submitit's local executor starts all its jobs at once, so it cannot share out a few devices.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Generator, Sequence

from studies.sweep.trials import Trial
from uvl.cli.process import LAUNCHER

TRAIN = sys.executable, "-m", "uvl.cli.train"
POLL_SECONDS = 0.05
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
ON_CPU = "--trainer.accelerator=cpu", "--trainer.devices=1"
Slot = tuple[str, ...]  # the flags that put a run on a device, which takes one run at a time


def slot_on(device: str) -> Slot:
    if device == "cpu":
        return ON_CPU
    if gpu := re.fullmatch(r"cuda:([0-9]+)", device):
        return "--trainer.accelerator=cuda", f"--trainer.devices=[{int(gpu[1])}]"
    raise ValueError(f"--devices takes cpu or cuda:N, such as cuda:0 cuda:1, not {device}")


def run_here(trials: Sequence[Trial], slots: Sequence[Slot]) -> Generator[Trial, None, None]:
    """Give each free slot the next trial, and yield each trial as it ends."""
    waiting, free = list(trials), list(slots)
    running: dict[subprocess.Popen[bytes], tuple[Trial, Slot]] = {}
    try:
        while waiting or running:
            while waiting and free:
                trial, slot = waiting.pop(0), free.pop(0)
                running[start(trial, slot)] = trial, slot
            time.sleep(POLL_SECONDS)
            for process in [process for process in running if process.poll() is not None]:
                trial, slot = running.pop(process)
                log_if_killed(trial, process.returncode)
                free.append(slot)
                yield trial
    finally:
        for process in running:
            process.terminate()  # it saves a checkpoint first
        for process in running:
            process.wait()


def log_if_killed(trial: Trial, status: int) -> None:
    """Note in a trial's log that a signal killed it, which it could not say itself."""
    if status < 0:
        with trial.log.open("a") as log:
            print(f"\nerror: killed by signal {-status}", file=log)


def start(trial: Trial, slot: Slot = ()) -> "subprocess.Popen[bytes]":
    """Start or continue a trial, with its output in its log."""
    if trial.rescores and trial.folder.config.exists() and not trial.finished:
        folder = trial.folder.claim(continuing=True)  # scoring cannot be continued, only redone
        shutil.rmtree(folder.path)
        folder.release()
    if not trial.folder.checkpoint.exists():  # it starts afresh, perhaps on other data
        trial.record.unlink(missing_ok=True)
    trial.record_fingerprint()
    words = [*TRAIN, "--trainer.enable_progress_bar=false", *trial.arguments, *slot]
    # With LAUNCHER, a run does not outlive a sweep that is killed.
    environment = os.environ | {LAUNCHER: str(os.getpid()), "PYTHONUNBUFFERED": "1"}
    environment |= ONE_THREAD if slot == ON_CPU else {}
    trial.log.parent.mkdir(parents=True, exist_ok=True)
    with trial.log.open("ab", buffering=0) as log:
        log.write(os.fsencode(f"$ {shlex.join(words)}\n"))
        return subprocess.Popen(
            words, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
