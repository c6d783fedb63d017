"""One run, from a ready trainer to a finished folder."""

import shlex
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from pytorch_lightning import Trainer

from callbacks.evaluation import ClusterEvaluation, Evaluation
from callbacks.pictures import Pictures
from datamodules.images import ImageDataModule
from experiment import results
from experiment.devices import describe_device, describe_training
from experiment.errors import MAKE_ROOM, lacks_room
from experiment.integrity import digests
from experiment.reports import report_run
from experiment.run_folder import RunFolder, replacing
from experiment.saving import LastCheckpoint
from lightning_modules.method import Method


@dataclass
class Run:
    method: Method
    data: ImageDataModule
    evaluation: ClusterEvaluation
    trainer: Trainer
    folder: RunFolder
    seed: int
    ckpt_path: Path | None
    first_step: int
    evaluate_only: bool

    def execute(self, started: float) -> None:
        """`started` is the command's start, by `time.monotonic`."""
        try:
            self._train_and_score(started)
        finally:
            self.folder.release()

    def how_to_continue(self) -> str:
        if not self.folder.checkpoint.exists():
            return ""
        return f"To continue, add --ckpt_path {shlex.quote(str(self.folder.checkpoint))}"

    def describe_failure(self, failure: OSError) -> str:
        lines = [str(failure), self.how_to_continue()]
        if lacks_room(failure):
            if failure.strerror:  # a logger's, which names no file
                lines[0] = f"{self.folder.path} could not be written: {failure.strerror}"
            lines.append(MAKE_ROOM)
        return "\n".join(filter(None, lines))

    def _say_devices(self, trains: bool) -> None:
        if trains:
            batch_size = self.data.batch_size_among(self.trainer.world_size)
            print(describe_training(self.trainer, batch_size), flush=True)
        else:
            device = describe_device(self.trainer.strategy.root_device)
            print(f"Clustering on 1 device ({device}), with no training.", flush=True)

    def _train_and_score(self, started: float) -> None:
        trained = self.method.learns and not self.evaluate_only
        if self.trainer.is_global_zero:
            self._say_devices(trained)
        if trained:
            self.trainer.fit(
                self.method, datamodule=self.data, ckpt_path=self.ckpt_path, weights_only=True
            )
        if not self.trainer.is_global_zero:
            return
        if not trained:
            self._keep_checkpoint()

        device = self.trainer.strategy.root_device
        self.method.to(device)  # the trainer leaves it on the CPU
        val, test = self.evaluation.final()
        self._log(test.metrics("test") | ({} if trained else val.metrics("val")), test)
        has_network = bool(self.method.state_dict())
        record = {
            "method": self.method.name if has_network else test.fitted[0].clusterer.kind,
            "method_details": self.method.details(),
            "dataset": self.data.name,
            "dataset_details": self.data.details(),
            "preparation": asdict(self.data.preparation),
            "seed": self.seed,
            "n_train": len(self.data.splits.train),
            "n_val": len(val.split),
            "n_test": len(test.split),
            "steps": self.trainer.global_step if trained else self.first_step,
            **results.scores(self.evaluation, val, test),
            "digests": digests(self.method, test.fitted[0].clusterer),
            **results.environment(device, self.trainer.world_size),
        }
        report_run(self.folder, record, self.data, test)
        record["wall_seconds"] = round(time.monotonic() - started, 1)
        results.write(self.folder, record, test)
        print(results.summary(self.folder, record))

    def advice_after_divergence(self) -> str:
        if not self.method.learns or self.evaluate_only:
            return "Nothing was trained, so check the weights and --trainer.precision."
        checkpoint = self.folder.checkpoint
        kept = f"The last good checkpoint is {checkpoint}" if checkpoint.exists() else None
        return f"{kept or 'No checkpoint was saved'}. Try a lower learning rate."

    def _keep_checkpoint(self) -> None:
        """A run that trains nothing still leaves a whole folder."""
        if self.ckpt_path is not None:
            with replacing(self.folder.checkpoint) as staged:
                shutil.copyfile(self.ckpt_path, staged)
            return
        self.trainer.strategy.connect(self.method)
        for callback in self.trainer.checkpoint_callbacks:
            if isinstance(callback, LastCheckpoint):
                self.trainer.save_checkpoint(callback.path, weights_only=False)

    def _log(self, metrics: dict[str, float], test: Evaluation) -> None:
        pictures, step = Pictures(self.evaluation), max(self.trainer.global_step, self.first_step)
        pictures.draw(self.trainer, test, "test", step)
        pictures.project(self.trainer, test)
        for logger in self.trainer.loggers:
            logger.log_metrics(metrics, step)
            logger.finalize("success")
