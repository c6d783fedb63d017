"""One run, from a ready trainer to its result."""

import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.loggers import TensorBoardLogger

from datamodules.batches.serving import served_pairs
from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from lightning_modules.shared.modes import evaluation_mode
from uvl.callbacks import Evaluation, Evaluator, Pictures
from uvl.messages import MAKE_ROOM, lacks_room
from uvl.training import outcome
from uvl.training.checkpoints.saving import LastCheckpoint, Stopped
from uvl.training.devices.choice import describe_device, describe_training
from uvl.training.hyperparameters import log_hyperparameters, write_session
from uvl.training.result import Result
from uvl.training.run_report import report_run
from uvl.training.runs.folder import RunFolder, replacing
from uvl.training.runs.integrity import digests
from uvl.training.runs.record import environment
from uvl.training.runs.titles import method_title
from uvl.training.trainers import users_loggers

# The final scores have an event file of their own, which a run that was killed after writing it
# deletes. A purge holds only for a reader that takes the files in the order of their writing.
SCORES_SUFFIX = ".scores"


@dataclass
class Run:
    method: Method
    data: ImageDataModule
    evaluation: Evaluator
    trainer: Trainer
    folder: RunFolder | None
    seed: int
    ckpt_path: Path | None
    first_step: int
    evaluate_only: bool
    config: str = ""
    verbose: bool = True

    def execute(self, started: float) -> Result | None:
        """`started` is by `time.monotonic`."""
        with self.advising():
            return self._train_and_score(started)

    @contextmanager
    def advising(self) -> Iterator[None]:
        """A failure carries a note of what to do about it. The folder is released in any case."""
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

    def train(self) -> None:
        self.trainer.fit(
            self.method, datamodule=self.data, ckpt_path=self.ckpt_path, weights_only=True
        )

    def how_to_continue(self) -> str:
        if not self._checkpoint:
            return ""
        return f"To continue, add --ckpt_path {shlex.quote(str(self._checkpoint))}"

    def describe_failure(self, failure: OSError) -> str:
        lines = [str(failure), self.how_to_continue()]
        if lacks_room(failure):
            if failure.strerror and self.folder:  # a logger's, which names no file
                lines[0] = f"{self.folder.path} could not be written: {failure.strerror}"
            lines.append(MAKE_ROOM)
        return "\n".join(filter(None, lines))

    def advice_after_divergence(self) -> str:
        if not self.method.learns or self.evaluate_only:
            return "Nothing was trained, so check the weights and --trainer.precision."
        kept = self._checkpoint and f"The last good checkpoint is {self._checkpoint}"
        return f"{kept or 'No checkpoint was saved'}. Try a lower learning rate."

    @property
    def _checkpoint(self) -> Path | None:
        return self.folder.checkpoint if self.folder and self.folder.checkpoint.exists() else None

    def _advice(self, failure: BaseException) -> str:
        if isinstance(failure, FloatingPointError):
            return f"{failure}.\n{self.advice_after_divergence()}"
        if isinstance(failure, OSError):
            return self.describe_failure(failure)
        if isinstance(failure, Stopped):
            return f"Stopped by {failure.signal.name}. {self.how_to_continue()}"
        return f"The run was at step {self.trainer.global_step}. {self.how_to_continue()}"

    def _train_and_score(self, started: float) -> Result | None:
        trains = self.method.learns and not self.evaluate_only
        if self.verbose and self.trainer.is_global_zero:
            self._say_devices(trains)
        if self.trainer.is_global_zero:
            log_hyperparameters(users_loggers(self.trainer), self.config)
            for stale in self.folder.path.glob(f"events.*{SCORES_SUFFIX}") if self.folder else []:
                stale.unlink()
        if trains:
            self.train()
        if not self.trainer.is_global_zero:
            return None
        if self.folder and not trains:
            self._keep_checkpoint(self.folder)

        self.method.to(self.trainer.strategy.root_device)  # the trainer left it on the CPU
        with evaluation_mode(self.method):
            val, test = self.evaluation.final()
        self._log(test.metrics("test") | ({} if trains else val.metrics("val")), test)
        record = self._record(val, test, self.trainer.global_step if trains else self.first_step)
        if self.folder:
            report_run(self.folder, record, self.method, self.data, test)
        record["wall_seconds"] = round(time.monotonic() - started, 1)
        if self.folder:
            outcome.write(self.folder, record, self.method, self.data.splits, test)
        if self.verbose:
            print(outcome.summary(self.folder, record))
        return Result(self.method, self.data, val, test, record, self.config, self.folder)

    def _say_devices(self, trains: bool) -> None:
        if trains:
            batch_size = self.data.batch_size_among(self.trainer.world_size)
            print(describe_training(self.trainer, batch_size), flush=True)
        else:
            device = describe_device(self.trainer.strategy.root_device)
            print(f"Clustering on 1 device ({device}), with no training.", flush=True)

    def _record(self, val: Evaluation, test: Evaluation, steps: int) -> dict[str, Any]:
        clusterer, details = test.fitted[0].clusterer, self.method.details()
        pairs = served_pairs(self.trainer)
        if pairs and details.get("neighbours") is True is pairs.pairing.settings.source:
            details["neighbours"] = pairs.pairing.source  # the images have decided
        record = {
            "method": self.method.name if self.method.state_dict() else clusterer.kind,
            "method_details": details,
            "dataset": self.data.name,
            "dataset_details": self.data.details(),
            "preparation": asdict(self.data.preparation),
            "seed": self.seed,
            "n_train": len(self.data.splits.train),
            "n_val": len(val.split),
            "n_test": len(test.split),
            "steps": steps,
            **outcome.scores(self.evaluation, val, test),
            "pretrained": self.method.pretrained_identity,
            "digests": digests(self.method.state_dict(), clusterer),
            **environment(self.trainer.strategy.root_device, self.trainer.world_size),
        }
        return record | {"method_title": method_title(record)}

    def _keep_checkpoint(self, folder: RunFolder) -> None:
        """A run that trains nothing still leaves a whole folder."""
        if self.ckpt_path is not None:
            with replacing(folder.checkpoint) as staged:
                shutil.copyfile(self.ckpt_path, staged)
            return
        self.trainer.strategy.connect(self.method)
        for callback in self.trainer.checkpoint_callbacks:
            if isinstance(callback, LastCheckpoint):
                self.trainer.save_checkpoint(callback.path, weights_only=False)

    def _log(self, metrics: dict[str, float], test: Evaluation) -> None:
        pictures, step = Pictures(self.evaluation), max(self.trainer.global_step, self.first_step)
        for logger in self.trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.close()  # the next event opens a new file
                logger.experiment.filename_suffix = SCORES_SUFFIX
                if logger not in users_loggers(self.trainer):
                    write_session(logger, self.config)
        pictures.draw(self.trainer, test, "test", step)
        pictures.project(self.trainer, test)
        for logger in self.trainer.loggers:
            logger.log_metrics(metrics, step)
            logger.finalize("success")
