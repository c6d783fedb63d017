"""Times a step of `train.py`, with its whole loop. Run `python -m benchmarks.step_time FLAGS`."""

import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer

from datamodules.images import Split
from datamodules.mnist import MNIST
from uvl.training.command import Command

WARM_UP_STEPS, TIMED_SECONDS = 20, 2.0


class RepeatedDigits(MNIST):
    """The embedded digits, repeated until an epoch is about as long as MNIST's."""

    def load(self) -> tuple[Split, Split]:
        train, test = MNIST(embedded=True).load()
        return train.take(np.arange(60_000) % len(train)), test


class Stopwatch(Callback):
    """Times the steps that follow the warm-up, and then ends the run."""

    def __init__(self) -> None:
        self.started = self.seconds_a_step = 0.0

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        steps = trainer.global_step - WARM_UP_STEPS
        if steps == 0:
            self.started = settled_clock()
        elif steps > 0 and time.perf_counter() - self.started > TIMED_SECONDS:
            self.seconds_a_step = (settled_clock() - self.started) / steps
            trainer.should_stop = True


def settled_clock() -> float:
    """Return the time, once the GPU has finished what is queued."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def step_seconds(flags: Sequence[str]) -> float:
    """Return a step's time with loading, logging and saving, but no start-up or validation."""
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        own = f"--run_dir={folder}", "--trainer.limit_val_batches=0", "--trainer.devices=1"
        run = Command([*flags, *own]).prepare()
        run.trainer.callbacks.append(stopwatch)  # type: ignore[attr-defined]
        run.trainer.fit(run.method, datamodule=run.data)
    if not stopwatch.seconds_a_step:
        raise ValueError(f"the run was too short to time; it must last {TIMED_SECONDS} s")
    return stopwatch.seconds_a_step


if __name__ == "__main__":
    print(f"{1e3 * step_seconds(sys.argv[1:]):.2f} ms a step")
