"""The class names that a person gives, as a list, in one text or in a file."""

import csv
import json
import os
import re
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

from datamodules.files.labels import MOST_CLASSES, class_key
from datamodules.files.labels.tables import LABEL_COLUMNS, column_name, read_text

LARGEST_FILE, LONGEST_NAME = 2**20, 300
HEADINGS = *LABEL_COLUMNS, "name", "names", "classes", "classnames", "categories", "labelname"
DELIMITERS = "\t;|,"  # the first that a table holds parts its columns
NARROW = str.maketrans("\uff0c\u3001\uff1b", ",,;")
LIKE_A_PATH = re.compile(r".*\.(txt|csv|json)|[^,;\n]*([/\\][^,;\n]*|\.[a-z]\w{1,4})", re.I)
COMMENT_OR_BULLET = re.compile(r"""^(#\D|//|```).*|\s#\s[^"]*$|^[-*\u2022]\s+""")
NUMBERED = re.compile(r"(\d+)[.):]?\s+(.+)")


def read_class_names(given: str | os.PathLike[str] | Iterable[str]) -> list[str]:
    """Return the names in a list, in a text such as "cat,dog", or in the file at a path."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_path(given)):
        given = _in_file(Path(given).expanduser())
    elif isinstance(given, str):
        given = _in_text(given, "the list of classes", is_table=True)
    listed = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"classes must be names in a list, a text or a file, not {given!r}")
    names = [" ".join(name.split()) for name in listed if name.strip()]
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


def typed_class_names(text: str) -> list[str]:
    """Return the names in a text, which is never taken for a file's path."""
    return read_class_names(
        _in_text(text, "the list of classes", is_table=True) if text.strip() else []
    )


def joined_class_names(earlier: Iterable[str], lists: Iterable[str]) -> list[str]:
    """Add the names of some lists or files to earlier names, which keep their spelling."""
    names = {class_key(name): name for name in earlier}
    for listed in lists:
        for name in read_class_names(listed):
            names.setdefault(class_key(name), name)
    return list(names.values())


def _is_path(given: str) -> bool:
    # Unlike Path's, this test takes a text that is too long for a path.
    return os.path.isfile(os.path.expanduser(given)) or bool(LIKE_A_PATH.fullmatch(given))  # noqa: PTH111, PTH113


def _in_file(path: Path) -> list[str]:
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no file {path}; give one with a class on each line or, if this is the name "
            "of a class, put a comma after it"
        )
    if path.suffix.lower() in (".yaml", ".yml"):
        raise ValueError(f"{path} is YAML; give a file with a class on each line")
    return _in_text(read_text(path, LARGEST_FILE), str(path), path.suffix.lower() == ".csv")


def _in_text(text: str, where: str, is_table: bool) -> list[str]:
    """Read names from JSON, from one line, or from one line each."""
    lines = text.strip().splitlines()
    if lines[1:]:
        lines = [COMMENT_OR_BULLET.sub("", line.strip()) for line in lines]
    if "".join(lines).startswith(("[", "{")):
        return _in_json("".join(lines), where)
    lines = [bare for line in lines if (bare := line.translate(NARROW).rstrip(f"{DELIMITERS} "))]
    if lines[1:] and lines[0].endswith(":"):  # a title
        del lines[0]
    unquoted = re.sub(r'"[^"]*"', "", "\n".join(lines))
    delimiters = [delimiter for delimiter in DELIMITERS if delimiter in unquoted] or [","]
    rows = [
        next(csv.reader([line], delimiter=delimiters[0], skipinitialspace=True)) for line in lines
    ]
    if len(rows) == 1:
        if len(delimiters) > 1:
            raise ValueError(
                f"{where} has both {delimiters[0]!r} and {delimiters[1]!r}; part the names by "
                "commas, and put one that holds either in double quotes"
            )
        return rows[0]
    columns = _name_columns(rows)
    if len(columns) <= 1:
        return _without_numbers([name for column in columns for name in column], where)
    if is_table or delimiters != [","]:
        raise ValueError(f"{where} has several columns; keep only that of the names")
    # These commas are parts of names, as in "tench, Tinca tinca".
    return _without_numbers(lines[1:] if column_name(lines[0]) in HEADINGS else lines, where)


def _in_json(text: str, where: str) -> list[str]:
    """Read a list of names, or an object that maps numbers to names or names to numbers."""
    try:
        names = json.loads(text)
    except ValueError:
        names = None
    if isinstance(names, dict):
        numbered = all(isinstance(value, int) for value in names.values())
        names = list(names if numbered else names.values())
    if names is None or not all(isinstance(name, str) for name in names):
        raise ValueError(f'{where} is no JSON list of names; write ["cat", "dog"], or cat,dog')
    return names


def _name_columns(rows: list[list[str]]) -> list[list[str]]:
    """Return the columns that may hold the names, without their headings."""
    columns = [[cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue="")]
    worded = [column for column in columns if re.search(r"\D", "".join(column[1:]))] or columns
    headed = [column[1:] for column in worded if column_name(column[0]) in HEADINGS]
    ids = [column[0] for column in columns if column not in worded]
    if len(worded) == 1 and re.search(r"\D", "".join(ids)):  # a heading, as in "id,garment"
        return [worded[0][1:]]
    return headed if headed and len(rows[0]) >= len(worded) else worded


def _without_numbers(names: list[str], where: str) -> list[str]:
    """Drop the numbers of a numbered list. Those of "1 euro" and "2 euro" are parts of names."""
    matches = [match for name in names if (match := NUMBERED.fullmatch(name))]
    if len({match[2] for match in matches}) < max(2, len(names)):
        return names
    numbers = sorted(int(match[1]) for match in matches)
    if numbers[0] > 1 or numbers != list(range(numbers[0], numbers[0] + len(names))):
        raise ValueError(
            f"{where} has lines such as {names[0]!r}; remove the numbers or, if they belong to the "
            "names, give the names on one line, between commas"
        )
    return [match[2] for match in matches]
