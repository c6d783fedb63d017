"""Now `experiment.trainers`, which takes `RunSettings` and not the command's parsed flags."""

import os
from pathlib import Path

from jsonargparse import Namespace
from pytorch_lightning import Trainer

from callbacks.validation import Validation
from experiment.cli import add_training_flags as add_training_flags
from experiment.run_folder import RunFolder
from experiment.settings import CompileMode as CompileMode
from experiment.settings import RunSettings
from experiment.trainers import make_trainer

_FLAGS = "ckpt_path", "save_minutes", "save_each_epoch", "compile", "cuda_graph", "tf32"


def count_ranks(config: Namespace) -> int:
    return build_trainer(config, RunFolder(Path(os.devnull)), first_step=0, ranks=1).world_size


def build_trainer(config: Namespace, folder: RunFolder, first_step: int, ranks: int) -> Trainer:
    settings = RunSettings(trainer=vars(config.trainer), **{name: config[name] for name in _FLAGS})
    given = config.evaluation
    validation = given if isinstance(given, Validation) else Validation(given)
    return make_trainer(settings, validation, folder, first_step, ranks)
