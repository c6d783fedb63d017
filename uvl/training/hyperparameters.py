"""Gives a run's settings to TensorBoard and to the user's own loggers."""

from typing import Any

import yaml
from pytorch_lightning.loggers import TensorBoardLogger
from torch.utils.tensorboard.summary import hparams

from uvl.training.configs.files import flattened

# Their arguments may hold keys and passwords.
PRIVATE = "trainer.logger", "trainer.callbacks", "trainer.plugins"


def hyperparameters(config: str) -> dict[str, Any]:
    """Return a config's settings by the names of their flags, such as `model.temperature`."""
    return {
        key.replace(".init_args", ""): value
        for key, value in flattened(yaml.safe_load(config) or {})
        if value is not None and not key.startswith(PRIVATE)
    }


def write_session(logger: TensorBoardLogger, config: str) -> None:
    """Write the settings for the HParams tab, which takes its columns from all runs that it shows.

    Lightning's own call would fix them to one run's, and write the scores again at step 0.
    """
    simple = {
        name: value if isinstance(value, bool | int | float) else str(value)
        for name, value in hyperparameters(config).items()
    }
    for summary in hparams(simple, {})[1:]:
        logger.experiment._get_file_writer().add_summary(summary)
