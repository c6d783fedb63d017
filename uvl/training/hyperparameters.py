"""A run's config as the hyperparameters of TensorBoard and of the user's own loggers."""

from collections.abc import Iterable
from typing import Any

import yaml
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from torch.utils.tensorboard.summary import hparams

from uvl.training.configs.files import flattened

# Their arguments may hold keys and passwords.
PRIVATE = "trainer.logger", "trainer.callbacks", "trainer.plugins"


def log_hyperparameters(loggers: Iterable[Logger], config: str) -> None:
    for logger in loggers:
        logger.log_hyperparams(_settings(config))


def write_session(logger: TensorBoardLogger, config: str) -> None:
    """For the HParams tab, which then takes its columns from all the runs that it shows.

    Lightning's own call would fix them to one run's, and write the scores again at step 0.
    """
    settings = _settings(config)
    simple = {k: v if isinstance(v, bool | int | float) else str(v) for k, v in settings.items()}
    for summary in hparams(simple, {})[1:]:
        logger.experiment._get_file_writer().add_summary(summary)


def _settings(config: str) -> dict[str, Any]:
    """Each has the name of its flag, such as `model.temperature`."""
    return {
        key.replace(".init_args", ""): value
        for key, value in flattened(yaml.safe_load(config) or {})
        if value is not None and not key.startswith(PRIVATE)
    }
