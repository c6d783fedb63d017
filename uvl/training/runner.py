"""The one function that runs a method on data. The commands, sweeps and `uvl.Sorter` call it."""

import os
import time
from dataclasses import replace
from pathlib import Path

import torch
from jsonargparse import Namespace
from pytorch_lightning.utilities import rank_zero_only

from clustering.kmeans import KMeans
from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from lightning_modules.shared.compiling import compile_losses
from uvl.callbacks import EvaluationSettings, Evaluator, Validation
from uvl.messages import warn
from uvl.training.checkpoints.continuing import (
    check_checkpoint,
    find_checkpoint,
    folder_to_continue,
)
from uvl.training.configs.text import config_text
from uvl.training.devices.choice import choose_accelerator
from uvl.training.isolation import flushing_denormals, isolated
from uvl.training.result import Result
from uvl.training.run import Run
from uvl.training.runs.folder import RunFolder, claim_unused_folder, replacing
from uvl.training.settings import RunSettings
from uvl.training.trainers import make_trainer


def run_method(
    method: Method,
    data: ImageDataModule,
    settings: RunSettings | None = None,
    started: float | None = None,
) -> Result | None:
    """Train `method` in place, if it learns, then cluster its features and score the clusters.

    Of several ranks, only the first gets the result. The caller's random state and logging are
    left as they were. The run's time counts from `started`, by `time.monotonic`, or from now.
    """
    settings, started = settings or RunSettings(), started or time.monotonic()
    with isolated(None if settings.seeded else settings.seed), flushing_denormals():
        return prepare_run(method, data, settings).execute(started)


def train_method(method: Method, data: ImageDataModule, settings: RunSettings) -> int:
    """Only the training, for a caller that clusters the features itself. It gives the steps."""
    flags = {"logger": False, **settings.trainer, "limit_val_batches": 0}
    unscored = replace(settings, evaluation=EvaluationSettings(KMeans(2)), clusters=None)
    run = prepare_run(method, data, replace(unscored, trainer=flags))
    with flushing_denormals(), run.advising():
        run.train()
    if not run.trainer.is_global_zero:  # Lightning started this process, only to train
        raise SystemExit
    method.to(torch.float32).zero_grad()
    method.trainer = None
    vars(method).pop("losses", None)  # a compiled one cannot be pickled
    return run.trainer.global_step


def prepare_run(method: Method, data: ImageDataModule, settings: RunSettings) -> Run:
    """Check everything, and only then touch the disk."""
    config = settings.config or config_text(method, data, settings)
    evaluator = Evaluator(
        settings.evaluation, method, data.splits, settings.seed, settings.clusters
    )
    validation = Validation(evaluator)
    evaluator.progress = settings.trainer.get("enable_progress_bar") is not False
    runs = Path(settings.trainer.get("default_root_dir") or "runs")
    run_dir = None if settings.run_dir is None else Path(settings.run_dir).expanduser()
    if settings.writes:
        data.refuse_output(run_dir or runs, "--run_dir")
    settings = replace(settings, run_dir=run_dir, trainer=_trainer_flags(settings, data))
    checkpoint = find_checkpoint(settings.ckpt_path, run_dir)
    first_step = check_checkpoint(checkpoint, method, data, settings.evaluate_only)
    ranks = make_trainer(settings, validation).world_size  # it refuses a bad flag
    _warn_of_settings_for_handwriting(method, data)

    folder = None
    if settings.writes:
        # Every rank refuses what it can by reading, or it would wait for a rank 0 that has left.
        continued = folder_to_continue(settings, run_dir, checkpoint, config)
        if run_dir and method.learns and not settings.evaluate_only:
            RunFolder(run_dir).refuse_if_finished()
        folder = _claim(continued, run_dir, runs, settings.run_name or method.name, config)
    if settings.compile not in (None, "auto"):
        compile_losses(method, mode=settings.compile)
    return Run(
        method=method,
        data=data,
        evaluation=evaluator,
        trainer=make_trainer(settings, validation, folder, first_step, ranks),
        folder=folder,
        seed=settings.seed,
        ckpt_path=checkpoint,
        first_step=first_step,
        evaluate_only=settings.evaluate_only,
        config=config,
        verbose=settings.verbose,
    )


def _trainer_flags(settings: RunSettings, data: ImageDataModule) -> dict[str, object]:
    flags = Namespace(accelerator="auto", strategy="auto", devices="auto", max_steps=-1)
    vars(flags).update(settings.trainer)
    if flags.get("max_epochs") is None and flags.max_steps == -1:
        flags.max_epochs = data.suggested_epochs
    choose_accelerator(flags)
    return vars(flags)


def _claim(
    continued: RunFolder | None, run_dir: Path | None, runs: Path, name: str, config: str
) -> RunFolder:
    if getattr(rank_zero_only, "rank", 0) > 0:  # it writes nothing
        return RunFolder(Path(os.devnull))
    folder = (
        continued.claim(continuing=True) if continued else claim_unused_folder(run_dir, runs, name)
    )
    with replacing(folder.config) as staged:
        staged.write_text(config, encoding="utf-8")
    return folder


def _warn_of_settings_for_handwriting(method: Method, data: ImageDataModule) -> None:
    settings = method.settings_for_handwriting()
    if settings and data.content == "photographs":
        flags = " ".join(f"--model.{name} {off}" for name, off in settings.items())
        warn(
            "these images are photographs, but the config's augmentation or deskewing is for "
            f"handwriting, and spoils them. Add {flags}, or use --config image_folder."
        )
