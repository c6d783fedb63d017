"""Reads every setting of a run, planned or finished, so that the two can be compared."""

import functools
from typing import Any

import yaml

from studies.sweep.trials import short_key
from uvl.training.command import Command
from uvl.training.configs.files import PLACES, flattened, read_config
from uvl.training.run_files.folder import RunFolder

Config = dict[str, Any]  # by flag, such as `model.views.rotation`

PLACE_KEYS = tuple(map(short_key, PLACES))
# The settings that say where a run is and what it runs on, and its seed, which is not a cell's.
CIRCUMSTANCES = {
    *PLACE_KEYS,
    *("run_dir", "ckpt_path", "seed_everything", "save_minutes", "data.download"),
    *("trainer.accelerator", "trainer.devices", "trainer.default_root_dir"),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps"),
}


class _ParsingOnly(Command):
    """The training command, which stops once it has parsed its arguments."""

    def _set_seed(self) -> None:
        """Set no seed, since the runs would inherit it through the environment."""

    def instantiate_classes(self) -> None:
        """Build nothing, since that would load the data."""


@functools.cache
def planned_config(arguments: tuple[str, ...]) -> Config:
    """Return the config that `train.py` would make of the arguments, or raise as it would."""
    command = _ParsingOnly(list(arguments))
    return _by_flag(command.parser.dump(command.config, skip_unset=False))


def saved_config(folder: RunFolder) -> Config:
    return _by_flag(read_config(folder.config))


def departures(saved: Config, planned: Config) -> Config:
    """Return the settings in which a run is not what was planned, with the run's values."""
    return {
        key: value
        for key, value in saved.items()
        if key not in CIRCUMSTANCES and planned.get(key) != value
    }


def only_scores(key: str) -> bool:
    """Tell whether a setting decides how a run is scored, and nothing of its training."""
    return key == "clusters" or key.startswith("evaluation.")


def _by_flag(text: str) -> Config:
    return {short_key(key): value for key, value in flattened(yaml.safe_load(text))}
