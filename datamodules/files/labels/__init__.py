"""A folder's labels, from its class folders or a table. They only name and score clusters."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datamodules.files.labels.spelling import class_key, name_finder, one_spelling
from datamodules.files.labels.tables import Row, as_cell, read_rows
from datamodules.files.listing import Skipped

__all__ = ["Row", "as_cell", "class_key", "read_labels"]

MOST_CLASSES = 2000
UNLABELLED = -1
FOLDERS = "folders"
SPLIT = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|pred)(set)?(?![a-z])", re.I
)
EXAMPLES = 4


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
        given = _folder_labels(source, readable) or _folder_labels(source, list(reasons))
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
    if rows and rows[0].time:
        raise ValueError(f"{path} is a log, with steps that may be undone; give it as --answers")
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


def names_folders(source: object) -> bool:
    """Tell whether labels are asked for as `folders` or `folders:LEVEL`, and not as a file."""
    return str(source).partition(":")[0] == FOLDERS


def _folder_labels(source: str, names: Sequence[str]) -> dict[str, str]:
    """Return the class of each image that has a folder at the level that `source` asks for."""
    level, folders = str(source).partition(":")[2], _below_splits(names)
    own = {name: parts[-1] for name, parts in folders.items()}
    if level == "last":
        return own
    if not re.fullmatch(r"([1-9]\d*)?", level):
        raise ValueError(f"{source} names no level; give a number from 1, or {FOLDERS}:last")
    depth = int(level or 1)
    labels = {name: parts[depth - 1] for name, parts in folders.items() if len(parts) >= depth}
    deeper = next((name for name, parts in folders.items() if len(parts) > 1), None)
    # No rule can choose: camera1/cat, camera2/cat looks just like cat/day, dog/day.
    if deeper and not level:
        warnings.warn(
            f"the top folders are taken for the classes ({_some(labels.values())}), though images "
            f"lie deeper, as {deeper!r} does. Give {FOLDERS}:last for each image's own folder "
            f"({_some(own.values())}), {FOLDERS}:2 for the second level, or {FOLDERS}:1 to "
            "confirm the top one",
            stacklevel=1,
        )
    if labels and (shallow := folders.keys() - labels.keys()):
        text = f"{len(shallow):,} images have no folder at level {depth}, and so no label"
        warnings.warn(f"{text}: {_some(shallow)}", stacklevel=1)
    return labels


def _below_splits(names: Sequence[str]) -> dict[str, list[str]]:
    """Return each image's folders, less top ones that only split the data, as `train` does."""
    folders = {name: name.split("/")[:-1] for name in names}
    while True:
        folders = {name: parts for name, parts in folders.items() if parts}
        tops = {parts[0] for parts in folders.values()}
        splits = set(filter(SPLIT.search, tops))
        nested = any(len(parts) > 1 and parts[0] in splits for parts in folders.values())
        if not nested or len(splits) < min(2, len(tops)):  # `train` alone may be a class
            return folders
        folders = {
            name: parts[1:] if parts[0] in splits else parts for name, parts in folders.items()
        }


def _some(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    return ", ".join(map(repr, distinct[:EXAMPLES])) + (", ..." if distinct[EXAMPLES:] else "")
