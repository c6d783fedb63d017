"""A rendered data set on disk. It is whole exactly when `manifest.json` exists."""

import json
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "rendered-rotations"
FORMAT_VERSION = 1


class DatasetFolder:
    """The paths of a data set's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "manifest.json"
        self.plan = path / "unfinished.json"  # the manifest, until the last view is written
        self.sheet = path / "contact_sheet.png"

    def array(self, split: str, kind: str) -> Path:
        return self.path / f"{split}_{kind}.npy"

    def map(self, split: str, kind: str) -> np.memmap:
        path = self.array(split, kind)
        try:
            return np.load(path, mmap_mode="r")
        except (ValueError, EOFError, FileNotFoundError) as error:
            raise ValueError(
                f"{path} is missing or cut short; copy it, or delete the folder and render anew"
            ) from error


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError:
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError(f"{path} is damaged, or not the manifest of a rendered data set")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer release; upgrade to read it")
    return manifest
