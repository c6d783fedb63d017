"""A folder's labels, from its class folders or a CSV. They only name and score clusters."""

import csv
import io
import posixpath
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDERS = "folders"
LARGEST_FILE, MOST_CLASSES = 2**29, 2000
UNLABELLED = -1


def read_labels(
    source: str | None, root: Path, names: Sequence[str]
) -> tuple[NDArray[np.int64], list[str]]:
    """Each image's class, and the names of the classes."""
    if source is None:
        return np.full(len(names), UNLABELLED), []
    if source == FOLDERS:
        given = {name: name.split("/")[0] for name in names if "/" in name}
        if not given:
            raise ValueError(f"labelling by {FOLDERS} needs a folder for each class in {root}")
    else:
        given = _from_table(Path(source).expanduser(), root, names)
    classes = sorted(set(given.values()), key=lambda label: (not label.isdigit(), label.zfill(20)))
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"the labels name {len(classes):,} classes; {MOST_CLASSES:,} is the most")
    numbers = {label: number for number, label in enumerate(classes)}
    labels = [numbers[given[name]] if name in given else UNLABELLED for name in names]
    return np.array(labels, np.int64), classes


def _from_table(path: Path, root: Path, names: Sequence[str]) -> dict[str, str]:
    images = {_plain(name): name for name in names} | {name: name for name in names}
    prefixes = "", *(f"{_plain(str(each))}/" for each in (root, root.absolute(), root.resolve()))
    given: dict[str, str] = {}
    unknown = []
    for line, written, label in _rows(path):
        plain = _plain(written.strip())
        spellings = [written, *(plain.removeprefix(prefix) for prefix in prefixes)]
        name = next((images[each] for each in spellings if each in images), None)
        if name is None:
            unknown.append(written)
        elif given.setdefault(name, label) != label:
            raise ValueError(
                f"{path}, line {line}: {name} is already {given[name]}; keep one label"
            )
    if not given and not unknown:
        raise ValueError(f"{path} has no row with a label")
    if not given:
        raise ValueError(
            f"{path} labels no image in {root}; paths are relative to it, as in {names[0]!r}"
        )
    if unknown:
        message = f"{len(unknown):,} paths in {path} are no readable image, such as {unknown[0]!r}"
        print(f"warning: {message}", file=sys.stderr)
    return given


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Line, path and label of each row that has a label."""
    text = _text(path)
    if separator := re.match(r"sep=(.)\r?\n", text):  # Excel's hint
        text = "\n" + text[separator.end() :]
    heading = re.split(r"[\r\n]", text.lstrip(), maxsplit=1)[0]
    delimiter = max(",;\t", key=heading.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = (row for row in reader if "".join(row).strip())
    try:
        columns = [cell.strip().lower() for cell in next(rows, [])]
        if (columns.count("path"), columns.count("label")) != (1, 1):
            raise ValueError(f"{path} must begin with the line path,label, not {heading[:80]!r}")
        for row in rows:
            where = f"{path}, line {reader.line_num}"
            if "".join(row[len(columns) :]).strip():
                raise ValueError(
                    f"{where} has too many cells; quote a name that holds {delimiter!r}"
                )
            cells = dict(zip(columns, row, strict=False))
            if label := unicodedata.normalize("NFC", cells.get("label", "").strip()):
                yield reader.line_num, cells.get("path", ""), label
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num} is not valid CSV: {error}") from error


def _text(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no file {path}; give the labels as a CSV, or `{FOLDERS}`"
        )
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(
            f"{path} is larger than {LARGEST_FILE // 2**20} MiB; is it a list of labels?"
        )
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error


def _plain(path: str) -> str:
    """Windows writes backslashes, and macOS takes accents apart."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
