"""Trains a method: checks the settings, claims the run's folder, and explains a failure."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pytorch_lightning import Callback

from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from lightning_modules.shared.compiling import compile_losses
from uvl.messages import MAKE_ROOM, lacks_room, warn
from uvl.training.checkpoints import continuing
from uvl.training.checkpoints.saving import Stopped
from uvl.training.runs.folder import RunFolder, claim_unused_folder
from uvl.training.settings import RunSettings
from uvl.training.trainers import attach_folder, make_trainer


class Training:
    """A method and its data, with a trainer and a folder that are ready for them."""

    def __init__(
        self,
        method: Method,
        data: ImageDataModule,
        settings: RunSettings,
        callbacks: Sequence[Callback] = (),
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
            attach_folder(self.trainer, self.folder, settings, self.first_step)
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
