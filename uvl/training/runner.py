"""Runs a method on data: training with validation, then the final clusters and their scores."""

import shutil
import time
import warnings
from dataclasses import asdict, replace
from typing import Any

import torch
import yaml
from pytorch_lightning.loggers import TensorBoardLogger
from torch.utils.tensorboard.summary import hparams

from clustering import storage
from clustering.collapse import CollapseWarning
from datamodules.images import ImageDataModule
from lightning_modules.method import Method
from lightning_modules.shared.modes import evaluation_mode
from uvl.callbacks import Evaluation, Evaluator, Validation, pictures
from uvl.training import screen
from uvl.training.checkpoints.saving import LastCheckpoint, pair_miner
from uvl.training.configs.files import flattened
from uvl.training.fitting import Training
from uvl.training.isolation import flushing_denormals, isolated
from uvl.training.result import Result
from uvl.training.run_files.folder import RunFolder, replacing
from uvl.training.run_files.record import digest_of, environment
from uvl.training.run_files.titles import method_title
from uvl.training.settings import RunSettings

# The final scores have an event file of their own, which a run that was killed after writing it
# deletes. A purge holds only for a reader that takes the files in the order of their writing.
SCORES_SUFFIX = ".scores"
# No logger is given these settings, whose arguments may hold keys and passwords.
PRIVATE = "trainer.logger", "trainer.callbacks", "trainer.plugins"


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


class Run(Training):
    """A training whose features are clustered and scored, at each validation and at the end."""

    def __init__(self, method: Method, data: ImageDataModule, settings: RunSettings) -> None:
        self.evaluation = Evaluator(
            settings.evaluation, method, data.splits, settings.seed, settings.clusters
        )
        self.evaluation.progress = settings.trainer.get("enable_progress_bar") is not False
        super().__init__(method, data, settings, Validation(self.evaluation))

    def execute(self, started: float) -> Result | None:
        """Train and score. The time counts from `started`, and only rank 0 gets the result."""
        with self.advising():
            if self.trainer.is_global_zero:
                self._announce()
            if self.trains:
                self.train()
            return self._score(started) if self.trainer.is_global_zero else None

    def _announce(self) -> None:
        if self.settings.verbose:
            batch_size = self.data.batch_size_among(self.trainer.world_size)
            print(screen.describe_start(self.trainer, batch_size, self.trains), flush=True)
        for logger in self.users_loggers:
            logger.log_hyperparams(_hyperparameters(self.config))
        for stale in self.folder.path.glob(f"events.*{SCORES_SUFFIX}") if self.folder else []:
            stale.unlink()

    def _score(self, started: float) -> Result:
        if self.folder and not self.trains:
            self._keep_checkpoint(self.folder)
        self.method.to(self.trainer.strategy.root_device)  # the trainer left it on the CPU
        with evaluation_mode(self.method):
            val, test = self.evaluation.final()
        step = self.trainer.global_step if self.trains else self.first_step
        self._log(test.metrics("test") | ({} if self.trains else val.metrics("val")), test, step)
        record = self._record(val, test, step)
        result = Result(self.method, self.data, val, test, record, self.config, self.folder)
        if posed := result.poses:
            record["rotation_error"] = self.data.rotation_error(
                posed.clusters.numpy(), posed.rotations.float().numpy()
            )
            record["explained"] = round(float(posed.explained.median()), 4)
            if posed.warning:
                warnings.warn(posed.warning, CollapseWarning, stacklevel=1)
        if self.folder:
            result.write_report(self.folder)
        record["wall_seconds"] = round(time.monotonic() - started, 1)
        if self.folder:
            result.finish(self.folder)
        if self.settings.verbose:
            print(screen.summary(self.folder, record))
        return result

    def _record(self, val: Evaluation, test: Evaluation, steps: int) -> dict[str, Any]:
        """Return what `results.json` will hold."""
        clusterer, details = test.fitted[0].clusterer, self.method.details()
        pairing, choice = pair_miner(self.trainer).pairing, self.evaluation.choice
        if pairing and details.get("neighbours") is True is pairing.settings.source:
            details["neighbours"] = pairing.source  # the images have decided
        by_clusterer = zip(test.fitted, test.scored, val.scored, strict=True)
        weights = self.method.state_dict()
        record = {
            "method": self.method.name if weights else clusterer.kind,
            "method_details": details,
            "dataset": self.data.name,
            "dataset_details": self.data.details(),
            "preparation": asdict(self.data.preparation),
            "seed": self.settings.seed,
            "n_train": len(self.data.splits.train),
            "n_val": len(val.split),
            "n_test": len(test.split),
            "steps": steps,
            "accuracy": test.accuracy,
            "clusters": clusterer.clusters,
            "assignment": test.assignment,
            "clusterer": clusterer.name,
            "cluster_choice": choice and {"reason": choice.reason, "scores": choice.scores},
            "validation_clusterer": self.evaluation.validation_clusterer,
            "val_accuracy": val.accuracy,
            "evaluations": {
                named.clusterer.name: storage.settings(named.clusterer)
                | tested.scores
                | {"val": validated.scores}
                for named, tested, validated in by_clusterer
            },
            "supervised": test.supervised | {"val": val.supervised} if test.supervised else {},
            "pretrained": self.method.pretrained_identity,
            "digests": {"weights": digest_of(weights), "clusterer": digest_of(clusterer.fitted)},
            **environment(self.trainer.strategy.root_device, self.trainer.world_size),
        }
        return record | {"method_title": method_title(record)}

    def _keep_checkpoint(self, folder: RunFolder) -> None:
        """Give a run that trains nothing a checkpoint too, so that its folder is whole."""
        if self.ckpt_path is not None:
            with replacing(folder.checkpoint) as staged:
                shutil.copyfile(self.ckpt_path, staged)
        elif LastCheckpoint in map(type, self.trainer.checkpoint_callbacks):
            self.trainer.strategy.connect(self.method)
            self.trainer.save_checkpoint(folder.checkpoint, weights_only=False)

    def _log(self, metrics: dict[str, float], test: Evaluation, step: int) -> None:
        for logger in self.trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.close()  # the next event opens a new file
                logger.experiment.filename_suffix = SCORES_SUFFIX
                if logger not in self.users_loggers:
                    _write_session(logger, self.config)
        pictures.draw_pictures(self.trainer, self.evaluation, test, "test", step)
        pictures.fill_projector(self.trainer, self.method, test)
        for logger in self.trainer.loggers:
            logger.log_metrics(metrics, step)
            logger.finalize("success")


def _hyperparameters(config: str) -> dict[str, Any]:
    """Return a config's settings by the names of their flags, such as `model.temperature`."""
    return {
        key.replace(".init_args", ""): value
        for key, value in flattened(yaml.safe_load(config) or {})
        if value is not None and not key.startswith(PRIVATE)
    }


def _write_session(logger: TensorBoardLogger, config: str) -> None:
    """Write the settings for the HParams tab, which takes its columns from all runs that it shows.

    Lightning's own call would fix them to one run's, and write the scores again at step 0.
    """
    simple = {
        name: value if isinstance(value, bool | int | float) else str(value)
        for name, value in _hyperparameters(config).items()
    }
    for summary in hparams(simple, {})[1:]:
        logger.experiment._get_file_writer().add_summary(summary)
