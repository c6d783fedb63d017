"""Builds Lightning's Trainer from the user's flags, with our callbacks, loggers and plugin."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.plugins import CheckpointIO, environments
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from datamodules.batches.callbacks import PairMiner
from uvl.training.checkpoints.files import AtomicCheckpoints
from uvl.training.checkpoints.rank_state import RankState
from uvl.training.checkpoints.saving import LastCheckpoint
from uvl.training.devices.choice import choose_accelerator, count_ranks
from uvl.training.devices.cuda_graph import choose_steps
from uvl.training.devices.tf32 import TF32
from uvl.training.lightning_internals import EndsCurves, LearningRates, set_default_root_dir
from uvl.training.runs.folder import RunFolder
from uvl.training.runs.metrics_file import MetricsFile
from uvl.training.screen import Progress
from uvl.training.settings import RunSettings

TRAINER_DEFAULTS = {"num_sanity_val_steps": 0, "enable_model_summary": False}


def make_trainer(settings: RunSettings, scoring: Sequence[Callback], epochs: int | None) -> Trainer:
    """Build a trainer that writes nothing yet. It trains `epochs`, if no flag sets a length."""
    flags: dict[str, Any] = {"accelerator": "auto", "devices": "auto", "strategy": "auto"}
    flags |= TRAINER_DEFAULTS | dict(settings.trainer)
    if flags.get("max_epochs") is None and flags.get("max_steps", -1) == -1:
        flags["max_epochs"] = epochs
    choose_accelerator(flags)

    theirs = _instances(flags.get("callbacks"), Callback)
    callbacks = [PairMiner(), RankState(), *scoring, *theirs, EndsCurves(), LearningRates()]
    if settings.tf32:
        callbacks.append(TF32())
    if _wanted(settings, "enable_progress_bar") and not _instances(theirs, ProgressBar):
        on_gpu = flags["accelerator"] != "cpu" and torch.cuda.is_available()
        callbacks.append(Progress(refresh_rate=200 if on_gpu else 20))
    if not _instances(theirs, Checkpoint):  # or Lightning would add its own
        flags["enable_checkpointing"] = False

    plugins = _instances(flags.get("plugins") or [], object)
    if not _instances(plugins, CheckpointIO):
        plugins.append(AtomicCheckpoints())
    if count_ranks(flags) > 1:
        if _alone_in_slurm_job(flags) and not _instances(plugins, environments.ClusterEnvironment):
            plugins.append(environments.LightningEnvironment())  # so that it starts the ranks
        # Plain DDP regroups gradients after its first step, so a resumed run would round otherwise.
        if flags["strategy"] in ("auto", "ddp"):
            flags["strategy"] = "ddp_find_unused_parameters_true"

    loggers = _instances(flags.get("logger"), Logger)
    flags.update(callbacks=callbacks, plugins=plugins, logger=loggers or False)
    try:
        trainer = Trainer(**flags)
    except MisconfigurationException as mistake:
        raise ValueError(str(mistake)) from mistake
    choose_steps(trainer, settings.cuda_graph, settings.compile)
    return trainer


def attach_folder(trainer: Any, folder: RunFolder, settings: RunSettings, first_step: int) -> None:
    """Have the trainer write its curves and its checkpoint to `folder`, from `first_step` on."""
    set_default_root_dir(trainer, folder.path)
    if _wanted(settings, "logger") and not trainer.fast_dev_run:
        # A new run purges too, since TensorBoard may pass over the first purge that it reads.
        board = TensorBoardLogger(
            folder.path, name="", version="", default_hp_metric=False, purge_step=first_step
        )
        trainer.loggers = [board, MetricsFile(folder.metrics, first_step), *trainer.loggers]
    if _wanted(settings, "enable_checkpointing"):
        rank_state = _instances(trainer.callbacks, RankState)[0]
        minutes, each_epoch = settings.save_minutes, settings.save_each_epoch
        trainer.callbacks.append(
            LastCheckpoint(folder.checkpoint, minutes, rank_state, each_epoch, folder.config)
        )


def _wanted(settings: RunSettings, flag: str) -> bool:
    return settings.trainer.get(flag) is not False and not settings.trainer.get("barebones")


def _alone_in_slurm_job(flags: dict[str, Any]) -> bool:
    one_task = os.environ.get("SLURM_NTASKS") == "1" and flags.get("num_nodes", 1) == 1
    return one_task and not environments.TorchElasticEnvironment.detect()


def _instances(setting: Any, kind: type) -> list[Any]:
    """Return what a setting holds of one kind, whether it is a list, one object or a switch."""
    listed = setting if isinstance(setting, list) else [setting]
    return [entry for entry in listed if isinstance(entry, kind)]
