"""The functions that run a method on data. The commands, sweeps and `uvl.Sorter` call them."""

import time
from dataclasses import replace

import torch

from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from uvl.training.fitting import Training
from uvl.training.isolation import flushing_denormals, isolated
from uvl.training.result import Result
from uvl.training.run import Run
from uvl.training.settings import RunSettings


def run_method(
    method: Method,
    data: ImageDataModule,
    settings: RunSettings | None = None,
    started: float | None = None,
) -> Result | None:
    """Train a method, cluster its features, and score the clusters.

    The caller's random state and logging are left as they were.

    Args:
        method: It is trained in place, if it has weights to learn. Its `embed` turns images of
            (B, C, H, W) into the features that are clustered, (B, D).
        data: The training, validation and test images, each `uint8` of (N, C, H, W).
        settings: How to train, cluster and save. By default K-means finds ten clusters, and
            nothing is written.
        started: When the run's time starts to count, by `time.monotonic`; by default now.

    Returns:
        The trained method, its clusterer and its scores. Of several ranks only the first gets
        this result, and the others get None.
    """
    settings, started = settings or RunSettings(), started or time.monotonic()
    with isolated(None if settings.seeded else settings.seed), flushing_denormals():
        return Run(method, data, settings).execute(started)


def train_method(method: Method, data: ImageDataModule, settings: RunSettings) -> int:
    """Train a method in place without clustering or scoring, and return the number of steps."""
    flags = {"logger": False, **settings.trainer, "limit_val_batches": 0}
    training = Training(method, data, replace(settings, trainer=flags))
    with flushing_denormals(), training.advising():
        training.train()
    if not training.trainer.is_global_zero:  # Lightning started this process, only to train
        raise SystemExit
    method.to(torch.float32).zero_grad()
    method.trainer = None
    vars(method).pop("losses", None)  # a compiled one cannot be pickled
    return training.trainer.global_step
