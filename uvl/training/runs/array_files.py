"""Stores named arrays in one file, with a format version and no pickle."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from uvl.training.runs.folder import replacing

FORMAT_VERSION = 1


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as staged:
        np.savez(staged, format_version=FORMAT_VERSION, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    """Read all arrays whole, which also checks their checksums."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        newer = arrays.pop("format_version") > FORMAT_VERSION
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise ValueError(f"{path} is truncated or damaged; copy it again") from error
    if newer:
        raise ValueError(f"{path} was written by a newer release; upgrade to read it")
    return arrays
