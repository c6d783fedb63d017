"""The LightningCLI behind `train.py`: flags and configs become a method, data and settings."""

from pathlib import Path
from typing import Any, Literal, cast

from jsonargparse import ArgumentParser
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from datamodules.files.labels import names_folders
from datamodules.images import ImageDataModule
from datamodules.torchvision_data import TorchvisionData  # noqa: F401, so --data finds its name
from lightning_modules.method import Method
from lightning_modules.shared.plain import marked
from uvl.callbacks import EvaluationSettings
from uvl.training.checkpoints.continuing import find_checkpoint
from uvl.training.checkpoints.files import trained_pixel_rules
from uvl.training.configs import text
from uvl.training.configs.files import NAMES_OR_PLACES, PIXEL_RULES, PLACES
from uvl.training.configs.parser import Parser, configs_first
from uvl.training.isolation import silence_lightning
from uvl.training.run import Run
from uvl.training.runner import prepare_run
from uvl.training.settings import CompileMode, RunSettings
from uvl.training.trainers import TRAINER_DEFAULTS

FLAGS = *text.FLAGS, "run_dir", "ckpt_path", "evaluate_only"  # settings of the same name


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
        add = parser.add_argument
        add("--run_dir", type=Path | None, help="The run's folder; by default a new one in runs/.")
        add(
            "--ckpt_path",
            type=Path | None,
            help="A checkpoint to continue from. `last` is --run_dir's, if it has one yet.",
        )
        add("--evaluate_only", type=bool, default=False, help="Score --ckpt_path; do not train.")
        add_training_flags(parser)
        parser.add_class_arguments(EvaluationSettings, "evaluation")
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
        """A checkpoint goes on with the pixels that it had, unless a flag or a config chooses."""
        checkpoint = find_checkpoint(self.config.ckpt_path, self.config.run_dir)
        keys = [key for key in PIXEL_RULES if self.config.get(key)]
        if checkpoint is None or not keys:
            return
        rules = trained_pixel_rules(checkpoint, self.config.data.class_path)
        for key in keys:
            trained = rules.get(key.rpartition(".")[2], self.config[key])
            if trained == self.config[key]:
                continue
            if key not in self.parser.parse_args(self._words, defaults=False):
                self.config[key] = trained

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """It gathers the settings. The run makes the trainer, once it has checked them."""
        config = self.config_init
        self.settings = RunSettings(
            evaluation=config.evaluation,
            trainer=vars(config.trainer),
            seed=int(self.config.seed_everything),
            run_name=Path(str(self.config.config[0])).stem
            if self.config.config
            else self.model.name,
            verbose=True,
            seeded=True,
            config=self._saved_config(find_checkpoint(config.ckpt_path, config.run_dir)),
            **{name: config[name] for name in FLAGS},
        )
        return cast(Trainer, None)

    def prepare(self) -> Run:
        return prepare_run(self.model, self.datamodule, self.settings)

    def _saved_config(self, ckpt_path: Path | None) -> str:
        """Run again from anywhere, it does the same work in a new folder."""
        saved = self.config.clone()
        saved.run_dir = None
        saved.ckpt_path = ckpt_path.resolve() if saved.evaluate_only and ckpt_path else None
        for key in PLACES:
            if (path := saved.get(key)) and not (key.endswith(".labels") and names_folders(path)):
                saved[key] = str(Path(path).expanduser().resolve())
        for key in NAMES_OR_PLACES:
            if (path := saved.get(key)) and Path(path).expanduser().is_dir():
                saved[key] = str(Path(path).expanduser().resolve())
        return self.parser.dump(saved, skip_unset=False)


def add_training_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--clusters", type=int | Literal["auto"] | None,
        help="The number of clusters, in place of the config's; `auto` chooses it.")  # fmt: skip
    add("--save_minutes", type=float, default=3.0, help="Save this often within an epoch.")
    add("--save_each_epoch", type=bool, default=True, help="Also save between epochs.")
    add("--compile", type=CompileMode | None, default="auto",
        help="The mode of torch.compile; `auto` compiles a long run on a GPU.")  # fmt: skip
    add("--cuda_graph", type=bool | None,
        help="Replay each step as one CUDA graph; by default wherever one can.")  # fmt: skip
    add("--tf32", type=bool, default=False, help="Train with TF32 matrix products on a GPU.")
