"""Features that a user brings, as a matrix or in a NumPy file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from clustering.neighbours.search import Points
from datamodules.files.labels import name_finder
from datamodules.sources.catalogue import Catalogue
from datamodules.sources.items import is_path

WITH_PATHS = 'numpy.savez("own.npz", paths=[str(path) for path in paths], embeddings=matrix)'


def is_matrix(given: Any) -> bool:
    return getattr(given, "ndim", None) == 2


def read_features(given: Any, name: str = "the features") -> Points:
    """Check a matrix, (images, D), and give it as float32."""
    rows = np.asarray(given.float().numpy(force=True) if isinstance(given, Tensor) else given)
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "buif":
        raise ValueError(f"{name} must be numbers of the shape (images, D), not {rows.shape}")
    features = rows.astype(np.float32, copy=False)
    if not np.isfinite([features.min(), features.max()]).all():
        raise ValueError(f"row {np.isfinite(features).all(1).argmin()} of {name} is not finite")
    return features


def features_of_images(given: Any, images: Catalogue) -> Points:
    """Give each image its row of a bare matrix, or of `embeddings` that come with their `paths`."""
    name = str(given) if is_path(given) else "the features"
    given = _load(given) if is_path(given) else given
    if isinstance(given, Mapping):
        if not {"paths", "embeddings"} <= given.keys():
            raise ValueError(f"{name} must hold `paths` and `embeddings`; write it by {WITH_PATHS}")
        rows = read_features(given["embeddings"], name)
        if len(paths := np.ravel(given["paths"]).astype(str).tolist()) != len(rows):
            raise ValueError(f"{name} holds {len(paths):,} paths, but {len(rows):,} rows")
        return rows[_rows_by_path(paths, images, name)]
    rows = read_features(given, name)
    if len(rows) != len(images.names):
        raise ValueError(
            f"{len(rows):,} rows in {name}, but {len(images.names):,} images that can be read; "
            f"save each row's path too, by {WITH_PATHS}"
        )
    if images.root and images.names != sorted(images.names, key=Path):
        raise ValueError(
            f"the rows of {name} could belong to other images, since these paths sort in one "
            f"order as strings and in another as Paths; save each row's path too, by {WITH_PATHS}"
        )
    return rows


def folder_of(images: Catalogue) -> Path:
    """The folder that the images' names start from, also if they were given as a list."""
    return images.file(0).parents[images.names[0].count("/")] if images.paths else Path()


def _load(path: str | Path) -> Any:
    try:
        stored = np.load(Path(path).expanduser(), mmap_mode="r")
        return stored if isinstance(stored, np.ndarray) else dict(stored)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} is no NumPy file of plain numbers and strings; write it by {WITH_PATHS}"
        ) from error


def _rows_by_path(paths: list[str], images: Catalogue, name: str) -> list[int]:
    """Each image's row. A path starts in the images' folder or the working one, or is absolute."""
    if not images.paths:
        raise ValueError(f"the images are no files, so {name} can only be a bare matrix")
    find = name_finder(folder_of(images), images.names)
    rows: dict[str, int] = {}
    for row, path in enumerate(paths):
        image = find(path) or find(str(Path(path).absolute()))
        if image and rows.setdefault(image, row) != row:
            raise ValueError(f"{name} holds {image!r} twice, in the rows {rows[image]} and {row}")
    if lacking := [image for image in images.names if image not in rows]:
        raise ValueError(
            f"{name} has no row for {len(lacking):,} of the images, such as {lacking[0]!r}; its "
            f"first path is {paths[0]!r}"
        )
    return [rows[image] for image in images.names]
