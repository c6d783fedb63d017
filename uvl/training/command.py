"""The LightningCLI behind `train.py`, which builds a method, data and settings from flags."""

from pathlib import Path
from typing import Any, cast

from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from datamodules.files.labels import names_folders
from datamodules.images import ImageDataModule
from datamodules.torchvision_data import TorchvisionData  # noqa: F401, so --data finds its name
from lightning_modules.method import Method
from lightning_modules.shared.plain import marked
from uvl.training.checkpoints.continuing import find_checkpoint
from uvl.training.checkpoints.files import read_checkpoint
from uvl.training.configs.files import NAMES_OR_PLACES, PIXEL_RULES, PLACES
from uvl.training.configs.parser import Parser, add_run_flags, configs_first
from uvl.training.fitting import TRAINER_DEFAULTS
from uvl.training.isolation import silence_lightning
from uvl.training.migration import trained_pixel_rules
from uvl.training.runner import Run
from uvl.training.settings import FLAGS, RunSettings

COMMAND_FLAGS = *FLAGS, "run_dir", "ckpt_path", "evaluate_only"


class Command(LightningCLI):
    """Sort images into classes without labels."""

    model: Method
    datamodule: ImageDataModule
    settings: RunSettings

    def __init__(self, args: list[str]) -> None:
        silence_lightning()
        self._words = configs_first(args)
        super().__init__(
            Method,
            ImageDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            parser_class=Parser,
            parser_kwargs={"description": Command.__doc__, "allow_abbrev": False},
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            run=False,
            args=self._words,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_run_flags(parser, COMMAND_FLAGS)
        for key in "image_shape", "content":  # the second only for a method that takes it
            parser.link_arguments(f"data.{key}", f"model.init_args.{key}", apply_on="instantiate")

    def before_instantiate_classes(self) -> None:
        self._refuse_markers()
        self._keep_pixel_rules()

    def _refuse_markers(self) -> None:
        for section in "model", "data":
            arguments = self.config.get(f"{section}.init_args")
            if arguments and (lacking := marked(arguments.as_dict())):
                raise ValueError(
                    f"{section}.{lacking[0]} was an object in Python, which a config cannot hold; "
                    "give a value by its flag, or use uvl.run_method"
                )

    def _keep_pixel_rules(self) -> None:
        """Prepare the pixels as the checkpoint's run did, unless a flag or a config chooses."""
        checkpoint = find_checkpoint(self.config.ckpt_path, self.config.run_dir)
        keys = [key for key in PIXEL_RULES if self.config.get(key)]
        if checkpoint is None or not keys:
            return
        data_class = self.config.data.class_path
        rules = trained_pixel_rules(checkpoint, read_checkpoint(checkpoint), data_class)
        for key in keys:
            trained = rules.get(key.rpartition(".")[2], self.config[key])
            differs = trained != self.config[key]
            if differs and key not in self.parser.parse_args(self._words, defaults=False):
                self.config[key] = trained

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Gather the run's settings in place of a trainer, which the run makes from them."""
        config, files = self.config_init, self.config.config
        self.settings = RunSettings(
            evaluation=config.evaluation,
            trainer=vars(config.trainer),
            seed=int(self.config.seed_everything),
            run_name=Path(str(files[0])).stem if files else self.model.name,
            verbose=True,
            seeded=True,
            config=self._saved_config(find_checkpoint(config.ckpt_path, config.run_dir)),
            **{name: config[name] for name in COMMAND_FLAGS},
        )
        return cast(Trainer, None)

    def prepare(self) -> Run:
        return Run(self.model, self.datamodule, self.settings)

    def _saved_config(self, ckpt_path: Path | None) -> str:
        """Return the run's `config.yaml`, which repeats the run in a new folder from anywhere."""
        saved = self.config.clone()
        saved.run_dir = None
        saved.ckpt_path = str(ckpt_path.resolve()) if saved.evaluate_only and ckpt_path else None
        for key in PLACES:
            if (path := saved.get(key)) and not (key.endswith(".labels") and names_folders(path)):
                saved[key] = str(Path(path).expanduser().resolve())
        for key in NAMES_OR_PLACES:
            if (path := saved.get(key)) and Path(path).expanduser().is_dir():
                saved[key] = str(Path(path).expanduser().resolve())
        return self.parser.dump(saved, skip_unset=False)
