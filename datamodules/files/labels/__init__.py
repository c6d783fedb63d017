"""A folder's labels, from its class folders or a table. They only name and score clusters."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datamodules.files.labels.folders import SPLIT, folder_labels, names_folders
from datamodules.files.labels.spelling import class_key, name_finder, one_spelling
from datamodules.files.labels.tables import Row, as_cell, read_rows
from datamodules.files.listing import Skipped

__all__ = ["SPLIT", "Row", "as_cell", "class_key", "read_labels"]

MOST_CLASSES = 2000
UNLABELLED = -1


def read_labels(
    source: str | None, root: Path, names: Sequence[str], skipped: Sequence[Skipped] = ()
) -> tuple[NDArray[np.int64], list[str]]:
    """Return each image's class number, or `UNLABELLED`, and the names of the classes.

    Args:
        source: The path of a table, or `folders`, `folders:N` or `folders:last`.
        root: The folder of the images.
        names: The images' paths within it.
        skipped: The files in it that could not be read.
    """
    if source is None:
        return np.full(len(names), UNLABELLED), []
    reasons = dict(skipped)
    if names_folders(source):
        readable = [name for name in names if name not in reasons]
        given = folder_labels(source, readable) or folder_labels(source, list(reasons))
        if not given:
            raise ValueError(f"labelling by {source} needs a folder for each class in {root}")
    else:
        given = _table_labels(Path(source).expanduser(), root, [*names, *reasons])
    if unread := sorted(given.keys() & reasons.keys()):
        example = f"{unread[0]!r} is {reasons[unread[0]]}"
        if len(unread) == len(given):
            raise ValueError(
                f"only files that cannot be read have labels ({example}); "
                "label others, or give no labels"
            )
        warnings.warn(f"{len(unread):,} labelled files cannot be read; {example}", stacklevel=1)
    given = {name: label for name, label in given.items() if name not in reasons}
    classes = sorted(set(given.values()), key=lambda label: (not label.isdigit(), label.zfill(20)))
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"the labels name {len(classes):,} classes; {MOST_CLASSES:,} is the most")
    numbers = {label: number for number, label in enumerate(classes)}
    labels = [numbers[given[name]] if name in given else UNLABELLED for name in names]
    return np.array(labels, np.int64), classes


def _table_labels(path: Path, root: Path, names: Sequence[str]) -> dict[str, str]:
    rows = [row for row in read_rows(path) if row.label and row.action != "rename"]
    find = name_finder(root, names)
    classes = one_spelling(row.label for row in rows)
    given: dict[str, str] = {}
    unknown = []
    for row in rows:
        if (name := find(row.path)) is None:
            unknown.append(row.path)
        elif given.setdefault(name, classes[row.label]) != classes[row.label]:
            raise ValueError(
                f"{path}, {row.where}: {name} is already {given[name]}; keep one label"
            )
    if not given:
        raise ValueError(
            f"{path} labels no image in {root}; paths are relative to it, as in {names[0]!r}"
        )
    if unknown:
        message = f"{len(unknown):,} paths in {path} are none of the images, such as {unknown[0]!r}"
        warnings.warn(message, stacklevel=1)
    return given
