"""The user's trainer flags, with our callbacks, loggers and plugin beside any of theirs."""

import os
from pathlib import Path
from typing import Any, Literal

from jsonargparse import ArgumentParser, Namespace
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.plugins import CheckpointIO

from callbacks.pictures import Pictures
from callbacks.progress import Progress
from callbacks.rank_state import RankState
from callbacks.tf32 import TF32
from experiment.checkpoints import AtomicCheckpoints
from experiment.cuda_graph import use_cuda_graph
from experiment.metrics_file import MetricsFile
from experiment.run_folder import RunFolder
from experiment.saving import LastCheckpoint

CompileMode = Literal["default", "reduce-overhead", "max-autotune"]


def add_training_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--save_minutes", type=float, default=3.0, help="Save this often within an epoch."
    )
    parser.add_argument(
        "--save_each_epoch", type=bool, default=True, help="Also save between epochs."
    )
    parser.add_argument(
        "--compile", type=CompileMode | None, help="The mode of torch.compile for training."
    )
    parser.add_argument(
        "--cuda_graph", type=bool, default=False, help="Replay each step as one CUDA graph."
    )
    parser.add_argument(
        "--tf32", type=bool, default=False, help="Train with TF32 matrix products on a GPU."
    )


def count_ranks(config: Namespace) -> int:
    """By a trainer that writes nothing, so that bad flags are refused before a folder is made."""
    return build_trainer(config, RunFolder(Path(os.devnull)), first_step=0, ranks=1).world_size


def build_trainer(config: Namespace, folder: RunFolder, first_step: int, ranks: int) -> Trainer:
    """`config` is the command's, with its classes instantiated."""
    if not config.save_minutes >= 0:
        raise ValueError(f"--save_minutes must be 0 or more, not {config.save_minutes}")
    settings = dict(vars(config.trainer))
    wanted = {
        name: settings[name] is not False and not settings["barebones"]
        for name in ("logger", "enable_checkpointing", "enable_progress_bar")
    }
    rank_state, theirs = RankState(), _instances(settings["callbacks"], Callback)
    callbacks = [rank_state, config.evaluation, Pictures(config.evaluation), *theirs]
    if config.tf32:
        callbacks.append(TF32())
    if wanted["enable_checkpointing"]:
        minutes, each_epoch = config.save_minutes, config.save_each_epoch
        callbacks.append(
            LastCheckpoint(folder.checkpoint, minutes, rank_state, each_epoch, folder.config)
        )
    if wanted["enable_progress_bar"] and not _instances(theirs, ProgressBar):
        callbacks.append(Progress(refresh_rate=200 if config.cuda_graph else 20))
    if wanted["logger"]:
        purge_step = first_step if config.ckpt_path else None
        settings["logger"] = [
            TensorBoardLogger(folder.path, "", "", default_hp_metric=False, purge_step=purge_step),
            MetricsFile(folder.metrics, first_step),
            *_instances(settings["logger"], Logger),
        ]
    plugins = _instances(settings["plugins"] or [], object)
    if not _instances(plugins, CheckpointIO):
        plugins.append(AtomicCheckpoints())
    if ranks > 1 and settings["strategy"] in ("auto", "ddp"):
        # Plain DDP regroups gradients after its first step, so a resumed run would round otherwise.
        settings["strategy"] = "ddp_find_unused_parameters_true"
    settings.update(callbacks=callbacks, plugins=plugins, default_root_dir=folder.path)
    trainer = Trainer(**settings)
    if config.cuda_graph:
        use_cuda_graph(trainer, config.compile)
    return trainer


def _instances(setting: Any, kind: type) -> list[Any]:
    """What a setting holds of one kind, whether it is a list, a single object or a switch."""
    listed = setting if isinstance(setting, list) else [setting]
    return [each for each in listed if isinstance(each, kind)]
