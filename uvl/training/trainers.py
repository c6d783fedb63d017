"""The user's trainer flags, with our callbacks, loggers and plugin beside any of theirs."""

import os
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.plugins import CheckpointIO
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from datamodules.batches.serving import Serving
from uvl.callbacks import Pictures, Validation
from uvl.training.checkpoints.files import AtomicCheckpoints
from uvl.training.checkpoints.rank_state import RankState
from uvl.training.checkpoints.saving import LastCheckpoint
from uvl.training.devices.cuda_graph import choose_steps
from uvl.training.devices.tf32 import TF32
from uvl.training.lightning_internals import EndsCurves, LearningRates
from uvl.training.progress import Progress
from uvl.training.runs.folder import RunFolder
from uvl.training.runs.metrics_file import MetricsFile
from uvl.training.settings import RunSettings

TRAINER_DEFAULTS = {"num_sanity_val_steps": 0, "enable_model_summary": False}


def make_trainer(
    settings: RunSettings,
    validation: Validation,
    folder: RunFolder | None = None,
    first_step: int = 0,
    ranks: int | None = None,
) -> Trainer:
    """With no `folder` it writes nothing, but for what the user's own loggers and callbacks do.

    `ranks` is None until a first trainer has counted them.
    """
    flags: dict[str, Any] = {**TRAINER_DEFAULTS, **settings.trainer}
    wanted = {
        name: flags.get(name) is not False and not flags.get("barebones")
        for name in ("logger", "enable_checkpointing", "enable_progress_bar")
    }
    rank_state, theirs = RankState(), _instances(flags.get("callbacks"), Callback)
    callbacks = [Serving(), rank_state, validation, Pictures(validation.evaluator), *theirs]
    callbacks += [EndsCurves(), LearningRates()]
    if settings.tf32:
        callbacks.append(TF32())
    if folder and wanted["enable_checkpointing"]:
        minutes, each_epoch = settings.save_minutes, settings.save_each_epoch
        callbacks.append(
            LastCheckpoint(folder.checkpoint, minutes, rank_state, each_epoch, folder.config)
        )
    if not _instances(callbacks, Checkpoint):  # or Lightning would add its own
        flags["enable_checkpointing"] = False
    if wanted["enable_progress_bar"] and not _instances(theirs, ProgressBar):
        on_gpu = flags.get("accelerator") != "cpu" and torch.cuda.is_available()
        callbacks.append(Progress(refresh_rate=200 if on_gpu else 20))
    if wanted["logger"]:
        ours = _loggers(folder, first_step) if folder else []
        flags["logger"] = [*ours, *_instances(flags.get("logger"), Logger)] or False
    plugins = _instances(flags.get("plugins") or [], object)
    if not _instances(plugins, CheckpointIO):
        plugins.append(AtomicCheckpoints())
    if ranks != 1 and _alone_in_slurm_job(flags) and not _instances(plugins, ClusterEnvironment):
        plugins.append(LightningEnvironment())  # or Lightning would leave the other ranks to SLURM
    if (ranks or 1) > 1 and flags.get("strategy", "auto") in ("auto", "ddp"):
        # Plain DDP regroups gradients after its first step, so a resumed run would round otherwise.
        flags["strategy"] = "ddp_find_unused_parameters_true"
    if folder:
        flags["default_root_dir"] = folder.path
    flags.update(callbacks=callbacks, plugins=plugins)
    try:
        trainer = Trainer(**flags)
    except MisconfigurationException as mistake:
        raise ValueError(str(mistake)) from mistake
    choose_steps(trainer, settings.cuda_graph, settings.compile)
    return trainer


def users_loggers(trainer: Trainer) -> list[Logger]:
    """Ours come first, and end with the metrics file."""
    ours = [place for place, each in enumerate(trainer.loggers) if isinstance(each, MetricsFile)]
    return trainer.loggers[ours[0] + 1 :] if ours else trainer.loggers


def _alone_in_slurm_job(flags: dict[str, Any]) -> bool:
    one_task = os.environ.get("SLURM_NTASKS") == "1" and flags.get("num_nodes", 1) == 1
    return one_task and not TorchElasticEnvironment.detect()


def _loggers(folder: RunFolder, first_step: int) -> list[Logger]:
    """A new run purges too, since TensorBoard may pass over the first purge that it reads."""
    return [
        TensorBoardLogger(folder.path, "", "", default_hp_metric=False, purge_step=first_step),
        MetricsFile(folder.metrics, first_step),
    ]


def _instances(setting: Any, kind: type) -> list[Any]:
    """What a setting holds of one kind, whether it is a list, a single object or a switch."""
    listed = setting if isinstance(setting, list) else [setting]
    return [each for each in listed if isinstance(each, kind)]
