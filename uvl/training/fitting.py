"""Trains a method: builds its trainer, claims the run's folder, and explains a failure."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.plugins import CheckpointIO, environments
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from datamodules.batches.callbacks import PairMiner
from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from lightning_modules.shared.modes import compile_losses
from uvl.messages import MAKE_ROOM, lacks_room, warn
from uvl.training.checkpoints import continuing
from uvl.training.checkpoints.files import AtomicCheckpoints
from uvl.training.checkpoints.saving import LastCheckpoint, RankState, Stopped
from uvl.training.devices.choice import TF32, choose_accelerator, count_ranks
from uvl.training.devices.cuda_graph import choose_steps
from uvl.training.lightning_internals import EndsCurves, LearningRates, set_default_root_dir
from uvl.training.run_files.folder import RunFolder, claim_unused_folder
from uvl.training.run_files.metrics_file import MetricsFile
from uvl.training.screen import Progress
from uvl.training.settings import RunSettings

TRAINER_DEFAULTS = {"num_sanity_val_steps": 0, "enable_model_summary": False}


class Training:
    """A method and its data, with a trainer and a folder that are ready for them."""

    def __init__(
        self, method: Method, data: ImageDataModule, settings: RunSettings, *callbacks: Callback
    ) -> None:
        """Check the settings and the checkpoint, build the trainer, and only then write."""
        self.method, self.data, self.settings = method, data, settings
        self.trains = method.learns and not settings.evaluate_only
        self.config = settings.config or settings.config_text(method, data)
        self.ckpt_path = continuing.find_checkpoint(settings.ckpt_path, settings.run_dir)
        self.first_step = continuing.check(self.ckpt_path, method, data, settings.evaluate_only)
        self.trainer = make_trainer(settings, callbacks, data.suggested_epochs)
        self.users_loggers = list(self.trainer.loggers)
        _warn_of_settings_for_handwriting(method, data)
        writes = settings.run_dir is not None or settings.run_name is not None
        self.folder = self._claim_folder() if writes else None
        if self.folder:
            self._attach(self.folder)
        if settings.compile not in (None, "auto"):
            compile_losses(method, mode=settings.compile)

    def train(self) -> None:
        self.trainer.fit(
            self.method, datamodule=self.data, ckpt_path=self.ckpt_path, weights_only=True
        )

    @contextmanager
    def advising(self) -> Iterator[None]:
        """Add a note of advice to any failure within, and release the folder in any case."""
        try:
            yield
        except SystemExit:
            if self.trainer.interrupted:  # Lightning's answer to Ctrl-C would end a notebook
                raise KeyboardInterrupt from None
            raise
        except (Exception, Stopped) as failure:
            if self.trainer.is_global_zero or not isinstance(failure, Stopped):
                failure.add_note(self._advice(failure))
            raise
        finally:
            if self.folder:
                self.folder.release()

    def _claim_folder(self) -> RunFolder:
        settings = self.settings
        run_dir = None if settings.run_dir is None else Path(settings.run_dir).expanduser()
        runs = Path(settings.trainer.get("default_root_dir") or "runs")
        # Every rank refuses what it can by reading, or it would wait for a rank 0 that has left.
        self.data.refuse_output(run_dir or runs, "--run_dir")
        continued = continuing.folder_to_continue(settings, run_dir, self.ckpt_path, self.config)
        if run_dir and self.trains:
            RunFolder(run_dir).refuse_if_finished()
        if not self.trainer.is_global_zero:  # it writes nothing
            return RunFolder(Path(os.devnull))
        if continued:
            folder = continued.claim(continuing=True)
        else:
            folder = claim_unused_folder(run_dir, runs, settings.run_name or self.method.name)
        folder.write_config(self.config)
        return folder

    def _attach(self, folder: RunFolder) -> None:
        """Have the trainer write its curves and its checkpoint to `folder`."""
        trainer, settings, step = cast(Any, self.trainer), self.settings, self.first_step
        set_default_root_dir(trainer, folder.path)
        if _wanted(settings, "logger") and not trainer.fast_dev_run:
            # A new run purges too, since TensorBoard may pass over the first purge that it reads.
            board = TensorBoardLogger(folder.path, "", "", default_hp_metric=False, purge_step=step)
            trainer.loggers = [board, MetricsFile(folder.metrics, step), *trainer.loggers]
        if _wanted(settings, "enable_checkpointing"):
            rank_state = _instances(trainer.callbacks, RankState)[0]
            minutes, each_epoch = settings.save_minutes, settings.save_each_epoch
            trainer.callbacks.append(
                LastCheckpoint(folder.checkpoint, minutes, rank_state, each_epoch, folder.config)
            )

    def _advice(self, failure: BaseException) -> str:
        folder = self.folder
        saved = str(folder.checkpoint) if folder and folder.checkpoint.exists() else ""
        resume = saved and f"To continue, add --ckpt_path {shlex.quote(saved)}"
        if isinstance(failure, Stopped):
            return f"Stopped by {failure.signal.name}. {resume}"
        if isinstance(failure, FloatingPointError) and not self.trains:
            return f"{failure}.\nNothing was trained, so check the weights and --trainer.precision."
        if isinstance(failure, FloatingPointError):
            kept = f"The last good checkpoint is {saved}" if saved else "No checkpoint was saved"
            return f"{failure}.\n{kept}. Try a lower learning rate."
        if not isinstance(failure, OSError):
            return f"The run was at step {self.trainer.global_step}. {resume}"
        cause = str(failure)
        if lacks_room(failure) and failure.strerror and folder:  # a logger's, which names no file
            cause = f"{folder.path} could not be written: {failure.strerror}"
        return "\n".join(filter(None, [cause, resume, MAKE_ROOM * lacks_room(failure)]))


def _warn_of_settings_for_handwriting(method: Method, data: ImageDataModule) -> None:
    settings = method.settings_for_handwriting()
    if settings and data.content == "photographs":
        flags = " ".join(f"--model.{name} {off}" for name, off in settings.items())
        warn(
            "these images are photographs, but the config's augmentation or deskewing is for "
            f"handwriting, and spoils them. Add {flags}, or use --config image_folder."
        )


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


def _wanted(settings: RunSettings, flag: str) -> bool:
    return settings.trainer.get(flag) is not False and not settings.trainer.get("barebones")


def _alone_in_slurm_job(flags: dict[str, Any]) -> bool:
    one_task = os.environ.get("SLURM_NTASKS") == "1" and flags.get("num_nodes", 1) == 1
    return one_task and not environments.TorchElasticEnvironment.detect()


def _instances(setting: Any, kind: type) -> list[Any]:
    """Return what a setting holds of one kind, whether it is a list, one object or a switch."""
    listed = setting if isinstance(setting, list) else [setting]
    return [entry for entry in listed if isinstance(entry, kind)]
