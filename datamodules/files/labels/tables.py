"""Tables of labels, as spreadsheets, editors, the page and Label Studio save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from datamodules.files.listing import EXTENSIONS, has_image_extension

LARGEST_FILE = 2**29
PATH_COLUMNS = (
    *("path", "file", "filename", "filepath"),
    *("image", "imagename", "imagefile", "imagepath", "img"),
)
LABEL_COLUMNS = "label", "labels", "class", "classname", "category", "choice"
TITLE_LINES, LONGEST_HEADER = 100, 100_000
LIKE_A_FORMULA = re.compile(r"""(?![+-]\d*\.?\d+$)["']*[=+\-@\uff1d\uff0b\uff0d\uff20]""")
# What follows an image's extension, or a delimiter, in a cell that should hold only a path.
AFTER_A_PATH = re.compile(rf"(({'|'.join(map(re.escape, EXTENSIONS))})[^\w./]|[,;\t|]).*\w", re.I)
UNCLOSED = 'opens a quote that it does not close; close or remove the "'

_reader = partial(csv.reader, skipinitialspace=True)


class Row(NamedTuple):
    """A row of a table that has a label or an action."""

    where: str  # in the file, for a message
    path: str  # as written
    label: str
    identity: str  # of the picture, if the page or our tasks for Label Studio gave it
    action: str = ""  # if it is no plain answer; see docs/formats.md
    was: str = ""  # the name of a class that is renamed
    time: str = ""  # these two are in the page's log alone
    author: str = ""


class _Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]  # in lower case, without spaces and dashes
    path: int  # the places of these two columns
    label: int

    def is_image_row(self, line: str) -> bool:
        cells = line.split(self.delimiter)
        whole = len(cells) > max(self.path, self.label)
        return whole and has_image_extension(cells[self.path].strip('" \n'))


def as_cell(label: str) -> str:
    """Escape a label that a spreadsheet would take for a formula. `read_rows` undoes it."""
    return f"'{label}" if LIKE_A_FORMULA.match(label) else label


def read_rows(path: Path) -> list[Row]:
    """Read the rows that have a label or an action, from a CSV or from Label Studio's JSON."""
    if not path.is_file():
        fault = f"{path} is a folder" if path.is_dir() else f"there is no file {path}"
        raise FileNotFoundError(
            f"{fault}; give a CSV with the columns path and label or, if each class has a folder "
            "among the images, just the word `folders`"
        )
    parse = _annotations if path.suffix.lower() == ".json" else rows_in
    if not (rows := list(parse(path, read_text(path, LARGEST_FILE)))):
        raise ValueError(f"{path} has no row with a label")
    return rows


def read_text(path: Path, most_bytes: int) -> str:
    """Read a user's text file, unless it is too large or not UTF-8."""
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{path} is larger than {most_bytes // 2**20} MiB; is it the right file?")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8, or CSV UTF-8") from error


def column_name(heading: str) -> str:
    """Reduce a column's heading to its letters, so that `File name` is `filename`."""
    return re.sub(r"[\s_-]", "", heading.lower())


def rows_in(path: Path, text: str) -> Iterator[Row]:
    """Yield a CSV's rows. Those that may hold an answer but cannot be read are refused together."""
    lines = io.StringIO(text + "\n").readlines()  # an open quote then always holds a "\n"
    header = _header(path, lines)
    above = enumerate(lines[: header.line - 1], 1)
    faults = [
        (number, "is above the heading") for number, line in above if header.is_image_row(line)
    ]
    for number, cells in _records(path, lines, header):
        row = _row(number, cells, header)
        if fault := _fault(row, cells, header):
            faults.append((number, fault))
        elif row.label or row.action:
            yield row
    if faults:
        shown = [f"line {n} {fault}: {lines[n - 1].strip()[:80]!r}" for n, fault in faults[:5]]
        more = f"; and {len(faults) - 5:,} more" if faults[5:] else ""
        raise ValueError(
            f"{path}, {'; '.join(shown)}{more}. Give each row the columns of line {header.line}, "
            f"parted by {header.delimiter!r}, and quote a name that holds one"
        )


def _row(number: int, cells: list[str], header: _Header) -> Row:
    named, placed = dict(zip(header.columns, cells, strict=False)), dict(enumerate(cells))
    # Label Studio has a `path` only for our tasks. Other tools' tables have an `action` too.
    path = placed.get(header.path) or named.get("image", "")
    action = named.get("action", "").strip() if "was" in header.columns else ""
    label, was = _from_cell(placed.get(header.label, "")), _from_cell(named.get("was", ""))
    row = Row(f"line {number}", path, label, named.get("identity", "").strip(), action, was)
    if {"was", "end"} <= {*header.columns}:
        return row._replace(
            time=named.get("time", "").strip(), author=_from_cell(named.get("author", ""))
        )
    return row


def _fault(row: Row, cells: list[str], header: _Header) -> str | None:
    """Say why a row's answer would be lost or misread, if it would."""
    filled = [place for place, cell in enumerate(cells) if cell.strip()]
    if not filled:
        return None
    answered = row.label or row.action
    if filled[-1] >= len(header.columns) or not (answered or header.columns[filled[-1]]):
        return "has too many cells"
    if answered:
        return None if row.path.strip() or row.identity or row.action else "has no path"
    if len(cells) <= header.label and filled != [header.path]:
        return "has too few cells"
    if AFTER_A_PATH.search(row.path) and not has_image_extension(row.path.strip()):
        return "has more than a path in one cell"
    return None


def _from_cell(cell: str) -> str:
    label = unicodedata.normalize("NFC", cell.strip())
    return label.removeprefix("'") if LIKE_A_FORMULA.match(label) else label


def _header(path: Path, lines: list[str]) -> _Header:
    """Find the first line that names both columns. A title may stand above it."""
    for number, line in enumerate(lines[:TITLE_LINES], 1):
        for delimiter in ",;\t":
            cells = next(_reader([line[:LONGEST_HEADER]], delimiter=delimiter), [])
            names = list(map(column_name, cells))
            paths, labels = (_places(names, usual) for usual in (PATH_COLUMNS, LABEL_COLUMNS))
            if len(paths) == len(labels) == 1:
                return _Header(number, delimiter, names, paths[0], labels[0])
            if paths and labels:
                places, name = (paths, "path") if len(paths) > 1 else (labels, "label")
                both = " and ".join(repr(cells[place]) for place in places)
                raise ValueError(f"{path}, line {number} has columns {both}; name just one {name}")
    heading = next((line.strip() for line in lines if line.strip()), "")
    raise ValueError(f"{path} must begin with the line path,label, not {heading[:80]!r}")


def _places(names: list[str], usual: tuple[str, ...]) -> list[int]:
    """Find the columns with one of the `usual` names, of which the first outranks the others."""
    wanted = usual[:1] if usual[0] in names else usual
    return [place for place, name in enumerate(names) if name in wanted]


def _records(path: Path, lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each row below the header, with the line that it starts on."""
    reader = _reader(lines[header.line :], delimiter=header.delimiter)
    start = header.line
    try:
        for row in reader:
            end = header.line + reader.line_num
            if any("\n" in cell for cell in row) and _swallows(lines[start:end], row, header):
                raise csv.Error
            yield start + 1, row
            start = end
    except csv.Error as error:
        one_line = error.args and header.line + reader.line_num == start + 1
        fault = f"is not valid CSV: {error}" if one_line else UNCLOSED
        raise ValueError(f"{path}, line {start + 1} {fault}") from error


def _swallows(lines: list[str], row: list[str], header: _Header) -> bool:
    """Tell whether a cell of several lines is left open, or has taken in another image's row."""
    try:
        list(_reader(lines, delimiter=header.delimiter, strict=True))
    except csv.Error:
        return True
    named = (cell for place, cell in enumerate(row) if place in (header.path, header.label))
    parted = any("\n" in cell and header.delimiter in cell for cell in named)
    return parted or any(map(header.is_image_row, lines[1:]))


def _annotations(path: Path, text: str) -> Iterator[Row]:
    """Yield a row for each choice that a person made, from Label Studio's JSON."""
    try:
        for number, task in enumerate(json.loads(text), 1):
            data, where = task.get("data", task), f"task {task.get('id', number)}"
            for choice in _choices(task):
                image = data.get("path") or data["image"]
                yield Row(where, image, choice.strip(), data.get("identity", ""))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is no export of an image classification from Label Studio; "
            "give its JSON or CSV, or a CSV with the columns path and label"
        ) from error


def _choices(task: dict[str, Any]) -> list[str]:
    if "data" not in task:  # the form JSON-MIN
        given = task.get("label", task.get("choice", {}))
        return [given] if isinstance(given, str) else given.get("choices", [])
    made = (note for note in task.get("annotations", []) if not note.get("was_cancelled"))
    values = (result["value"] for note in made for result in note["result"])
    return [choice for value in values for choice in value.get("choices", [])]
