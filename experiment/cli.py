"""The LightningCLI behind `train.py`: it turns flags and configs into a checked `Run`."""

import logging
import os
import warnings
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities import rank_zero_only

from callbacks.evaluation import ClusterEvaluation
from datamodules.files.labels import FOLDERS
from datamodules.images import ImageDataModule
from experiment.checkpoints import load_weights, refuse_misplaced, refuse_other_images
from experiment.config_files import NAMES_OR_PLACES, PLACES, changed_settings
from experiment.devices import choose_accelerator
from experiment.errors import warn
from experiment.metrics_file import read_curves
from experiment.parser import Parser, configs_first
from experiment.run import Run
from experiment.run_folder import RunFolder, claim_unused_folder, continued_folder, replacing
from experiment.trainer import add_training_flags, build_trainer, count_ranks
from lightning_modules.method import Method

# Advice of Lightning's that does not hold here, or that a user cannot act on.
NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    ".*recommended to use `self.log.*sync_dist=True",
    ".*LeafSpec",
    ".*functional.all_gather is deprecated",
    ".*your dataloader is not resumable",
    "Sparse invariant checks",
    "LightningCLI's args parameter",
)

LAST = Path("last")


class TrainCLI(LightningCLI):
    """Sort images into classes without labels."""

    model: Method
    datamodule: ImageDataModule
    run: Run

    def __init__(self, args: list[str]) -> None:
        logging.getLogger("pytorch_lightning.utilities.rank_zero").setLevel(logging.WARNING)
        for message in NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        super().__init__(
            Method,
            ImageDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            parser_class=Parser,
            parser_kwargs={"description": self.__doc__, "allow_abbrev": False},
            trainer_defaults={"num_sanity_val_steps": 0, "enable_model_summary": False},
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            run=False,
            args=configs_first(args),
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--run_dir", type=Path | None, help="The run's folder; by default a new one in runs/."
        )
        parser.add_argument(
            "--ckpt_path",
            type=Path | None,
            help="A checkpoint to continue from. `last` is --run_dir's, if it has one yet.",
        )
        add_training_flags(parser)
        parser.add_argument(
            "--evaluate_only", type=bool, default=False, help="Score --ckpt_path; do not train."
        )
        parser.add_argument(
            "--clusters",
            type=int | Literal["auto"] | None,
            help="The number of clusters, in place of the config's; `auto` chooses it.",
        )
        # An argument of its own, since a second config would replace `trainer.callbacks`.
        parser.add_lightning_class_args(ClusterEvaluation, "evaluation")
        for key in "image_shape", "content":  # the second only for a method that takes it
            parser.link_arguments(f"data.{key}", f"model.init_args.{key}", apply_on="instantiate")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Check everything, and only then touch the disk."""
        config = self.config_init
        seed = int(self.config.seed_everything)
        config.evaluation.prepare(self.model, self.datamodule.splits, seed, config.clusters)
        runs = Path(config.trainer.default_root_dir or "runs")
        self.datamodule.refuse_output(config.run_dir or runs, "--run_dir")
        if config.trainer.max_epochs is None and config.trainer.max_steps == -1:
            config.trainer.max_epochs = self.datamodule.suggested_epochs
        ckpt_path = self._find_checkpoint()
        first_step = self._check_checkpoint(ckpt_path)
        choose_accelerator(config.trainer)
        ranks = count_ranks(config)
        self._warn_of_settings_for_handwriting()

        folder = self._open_folder(ckpt_path, runs)
        trainer = build_trainer(config, folder, first_step, ranks)
        if config.compile:
            self.model.compile_losses(mode=config.compile)
        self.run = Run(
            method=self.model,
            data=self.datamodule,
            evaluation=config.evaluation,
            trainer=trainer,
            folder=folder,
            seed=seed,
            ckpt_path=ckpt_path,
            first_step=first_step,
            evaluate_only=config.evaluate_only,
        )
        return trainer

    def _warn_of_settings_for_handwriting(self) -> None:
        settings = self.model.settings_for_handwriting()
        if settings and self.datamodule.content == "photographs":
            flags = " ".join(f"--model.{name} {off}" for name, off in settings.items())
            warn(
                "these images are photographs, but the config's augmentation or deskewing is for "
                f"handwriting, and spoils them. Add {flags}, or use --config image_folder."
            )

    def _find_checkpoint(self) -> Path | None:
        if self.config.ckpt_path != LAST:
            return self.config.ckpt_path
        if self.config.run_dir is None:
            raise ValueError("--ckpt_path last needs --run_dir, whose checkpoint it means")
        path = RunFolder(self.config.run_dir).checkpoint
        return path if path.exists() else None

    def _check_checkpoint(self, path: Path | None) -> int:
        """The step that the run starts from."""
        if path is None:
            if self.config.evaluate_only and self.model.learns:
                raise ValueError("--evaluate_only needs a checkpoint; give one with --ckpt_path")
            return 0
        checkpoint = load_weights(path, self.model)
        refuse_misplaced(path, checkpoint, self.model)
        if not self.config.evaluate_only:
            refuse_other_images(path, checkpoint, self.datamodule)
        return checkpoint["global_step"]

    def _open_folder(self, ckpt_path: Path | None, runs: Path) -> RunFolder:
        config, saved = self.config, self._saved_config(ckpt_path)
        # Every rank refuses what it can by reading, or it would wait for a rank 0 that has left.
        continued = self._continued_folder(ckpt_path, saved)
        if config.run_dir and self.model.learns and not config.evaluate_only:
            RunFolder(config.run_dir).refuse_if_finished()
        if getattr(rank_zero_only, "rank", 0) > 0:  # it writes nothing
            return RunFolder(Path(os.devnull))
        if continued is not None:
            folder = continued.claim(continuing=True)
        else:
            folder = claim_unused_folder(
                config.run_dir,
                parent=runs,
                name=Path(str(config.config[0])).stem if config.config else self.model.name,
            )
        with replacing(folder.config) as staged:
            staged.write_text(saved, encoding="utf-8")
        return folder

    def _continued_folder(self, ckpt_path: Path | None, saved: str) -> RunFolder | None:
        config = self.config
        if config.ckpt_path == LAST:  # it may have been killed before its first checkpoint
            ckpt_path = RunFolder(config.run_dir).checkpoint
        if ckpt_path is None or config.evaluate_only:
            return None
        folder = continued_folder(config.run_dir, ckpt_path)
        if folder and (changed := changed_settings(folder.config.read_text("utf-8"), saved)):
            raise ValueError(
                f"the run in {folder.path} has another {', '.join(changed[:3])}; continue it "
                f"with --config {folder.config}, or give another --run_dir"
            )
        if folder:
            read_curves(folder.metrics)  # if it cannot be continued, say so before training
        return folder

    def _saved_config(self, ckpt_path: Path | None) -> str:
        """Run again from anywhere, it does the same work in a new folder."""
        saved = self.config.clone()
        saved.run_dir = None
        saved.ckpt_path = ckpt_path.resolve() if saved.evaluate_only and ckpt_path else None
        for key in PLACES:
            if (path := saved.get(key)) and (key, path) != ("data.init_args.labels", FOLDERS):
                saved[key] = str(Path(path).expanduser().resolve())
        for key in NAMES_OR_PLACES:
            if (path := saved.get(key)) and Path(path).expanduser().is_dir():
                saved[key] = str(Path(path).expanduser().resolve())
        return self.parser.dump(saved, skip_unset=False)
