"""Labels from the folders that the images lie in."""

import re
import warnings
from collections.abc import Iterable, Sequence

FOLDERS = "folders"
SPLIT = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|pred)(set)?(?![a-z])", re.I
)
EXAMPLES = 4


def names_folders(source: object) -> bool:
    """Tell whether labels are asked for as `folders` or `folders:LEVEL`, and not as a file."""
    return str(source).partition(":")[0] == FOLDERS


def folder_labels(source: str, names: Sequence[str]) -> dict[str, str]:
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
