"""Lightning's argument parser, with configs found by name and errors that name the remedy."""

import difflib
import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any

from jsonargparse import Namespace
from pytorch_lightning.cli import LightningArgumentParser

from experiment.config_files import find_config, read_config


class Parser(LightningArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"exit_on_error": False})
