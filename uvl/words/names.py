"""The class names that a person gives, as a list, in one text or in a file."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path

from datamodules.files.labels import LABEL_COLUMNS, MOST_CLASSES, class_key

LARGEST_FILE, LONGEST_NAME = 2**20, 300
HEADINGS = *LABEL_COLUMNS, "name", "names", "classes"
OTHER_COMMAS = str.maketrans("\uff0c\u3001", ",,")


def read_class_names(given: str | os.PathLike[str] | Iterable[str]) -> list[str]:
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_file_name(given)):
        given = _in_file(Path(given).expanduser())
    elif isinstance(given, str):
        given = _between_commas(given)
    listed = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(each, str) for each in listed):
        raise TypeError(f"classes must be names in a list, a text or a file, not {given!r}")
    names = [" ".join(each.split()) for each in listed if each.strip()]
    if not names:
        raise ValueError('the list of classes is empty; give their names, as "cat,dog"')
    if len(names) > MOST_CLASSES:
        raise ValueError(f"there are {len(names):,} classes; {MOST_CLASSES:,} is the most")
    if len(longest := max(names, key=len)) > LONGEST_NAME:
        raise ValueError(f"the class {longest[:40]!r}... has more than {LONGEST_NAME} characters")
    seen = set()
    for name in names:
        if class_key(name) in seen:
            raise ValueError(f"the class {name!r} is given twice; give each name once")
        seen.add(class_key(name))
    return names


def _is_file_name(given: str) -> bool:
    # Unlike Path's, this test takes a text that is too long for a path.
    return os.path.isfile(os.path.expanduser(given)) or given.lower().endswith((".txt", ".csv"))  # noqa: PTH111, PTH113


def _in_file(path: Path) -> list[str]:
    """A name on each line, perhaps under a heading, or all on one line."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}; give one with a class on each line")
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is larger than 1 MiB; is it a list of class names?")
    try:
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    if len(lines) == 1:
        return _between_commas(lines[0])
    if path.suffix.lower() == ".csv":
        rows = [[cell for cell in _between_commas(line) if cell.strip()] for line in lines]
        if any(len(row) > 1 for row in rows):
            raise ValueError(f"{path} has several columns; keep only that of the names")
        lines = [cell for row in rows for cell in row]
    return lines[1:] if lines and lines[0].strip().lower() in HEADINGS else lines


def _between_commas(text: str) -> list[str]:
    """A name that holds a comma stands in double quotes."""
    rows = csv.reader(text.translate(OTHER_COMMAS).splitlines(), skipinitialspace=True)
    return [cell for row in rows for cell in row]
