"""A folder's labels, from its class folders or a CSV. They only name and score clusters."""

import csv
import io
import posixpath
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datamodules.files.listing import EXTENSIONS, Skipped

FOLDERS = "folders"
LARGEST_FILE, MOST_CLASSES = 2**29, 2000
UNLABELLED = -1
PATH_COLUMNS = (
    *("path", "file", "filename", "filepath"),
    *("image", "imagename", "imagefile", "imagepath", "img"),
)
LABEL_COLUMNS = "label", "labels", "class", "classname", "category"
TITLE_LINES, LONGEST_HEADER = 100, 100_000
LIKE_A_FORMULA = re.compile(r"""(?![+-]\d*\.?\d+$)["']*[=+\-@\uff1d\uff0b\uff0d\uff20]""")
UNDECODABLE = re.compile(r"[\ud800-\udfff]")  # bytes of a name, which a browser replaces
UNCLOSED = 'opens a quote that it does not close; close or remove the "'


class _Header(NamedTuple):
    line: int
    delimiter: str
    width: int
    path: int  # the places of the two columns
    label: int


def read_labels(
    source: str | None, root: Path, names: Sequence[str], skipped: Sequence[Skipped] = ()
) -> tuple[NDArray[np.int64], list[str]]:
    """Each image's class, and the names of the classes."""
    if source is None:
        return np.full(len(names), UNLABELLED), []
    reasons = dict(skipped)
    if source == FOLDERS:
        given = {name: name.split("/")[0] for name in [*names, *reasons] if "/" in name}
        if not given:
            raise ValueError(f"labelling by {FOLDERS} needs a folder for each class in {root}")
    else:
        given = _from_table(Path(source).expanduser(), root, [*names, *reasons])
    if given.keys() <= reasons.keys():
        first = min(given)
        raise ValueError(
            f"only files that cannot be read have labels ({first!r} is {reasons[first]}); "
            "label others, or give no labels"
        )
    given = {name: label for name, label in given.items() if name not in reasons}
    classes = sorted(set(given.values()), key=lambda label: (not label.isdigit(), label.zfill(20)))
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"the labels name {len(classes):,} classes; {MOST_CLASSES:,} is the most")
    numbers = {label: number for number, label in enumerate(classes)}
    labels = [numbers[given[name]] if name in given else UNLABELLED for name in names]
    return np.array(labels, np.int64), classes


def read_answers(
    path: Path, root: Path, names: Sequence[str], skipped: Sequence[Skipped] = ()
) -> dict[int, str]:
    """The class of each answered image, by its place in `names`. No row is passed over."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}; give the answers as a CSV")
    places, reasons = {name: place for place, name in enumerate(names)}, dict(skipped)
    answers: dict[int, str] = {}
    lines: dict[int, int] = {}
    for line, written, name, label in _matched_rows(path, root, [*names, *reasons]):
        if name is None or name in reasons:
            fault = reasons.get(name or "", f"no image in {root}")
            raise ValueError(f"{path}, line {line}: {written!r} is {fault}; mend or remove the row")
        if answers.setdefault(place := places[name], label) != label:
            raise ValueError(
                f"{path}, line {line}: {name} is {label}, but line {lines[place]} says "
                f"{answers[place]}; keep one answer"
            )
        lines.setdefault(place, line)
    if not answers:
        raise ValueError(f"{path} has no row with a label")
    if (classes := len(set(answers.values()))) > MOST_CLASSES:
        raise ValueError(f"{path} names {classes:,} classes; {MOST_CLASSES:,} is the most")
    return answers


def as_cell(label: str) -> str:
    """A spreadsheet takes it for text, and reading a table gives the label back."""
    return f"'{label}" if LIKE_A_FORMULA.match(label) else label


def _matched_rows(
    path: Path, root: Path, names: Sequence[str]
) -> Iterator[tuple[int, str, str | None, str]]:
    """Line, path as written, the image that it means if any, and label."""
    images = {UNDECODABLE.sub("\ufffd", _plain(name)): name for name in names}
    images |= {name: name for name in names}
    prefixes = "", *(f"{_plain(str(each))}/" for each in (root, root.absolute(), root.resolve()))
    for line, written, label in _rows(path):
        plain = _plain(written.strip())
        spellings = [written, written.removeprefix("./")]
        spellings += (plain.removeprefix(prefix) for prefix in prefixes)
        name = next((images[each] for each in spellings if each in images), None)
        yield line, written, name, label.removeprefix("'") if LIKE_A_FORMULA.match(label) else label


def _from_table(path: Path, root: Path, names: Sequence[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    unknown = []
    for line, written, name, label in _matched_rows(path, root, names):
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
    lines = io.StringIO(_text(path) + "\n").readlines()  # an open quote then always holds a "\n"
    header = _header(path, lines)
    for line, row in _records(path, lines, header):
        if "".join(row[header.width :]).strip():
            raise ValueError(
                f"{path}, line {line} has too many cells; "
                f"quote a name that holds {header.delimiter!r}"
            )
        cells = dict(enumerate(row))
        if label := unicodedata.normalize("NFC", cells.get(header.label, "").strip()):
            yield line, cells.get(header.path, ""), label


def _header(path: Path, lines: list[str]) -> _Header:
    """The first line that names both columns; a title may stand above it."""
    for number, line in enumerate(lines[:TITLE_LINES], 1):
        for delimiter in ",;\t":
            cells = next(
                csv.reader([line[:LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True), []
            )
            names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in cells]
            paths, labels = (_places(names, usual) for usual in (PATH_COLUMNS, LABEL_COLUMNS))
            if not paths or not labels:
                continue
            for places, name in (paths, "path"), (labels, "label"):
                if len(places) > 1:
                    rivals = " and ".join(repr(cells[place]) for place in places)
                    raise ValueError(
                        f"{path}, line {number} has the columns {rivals}; name just one {name}"
                    )
            return _Header(number, delimiter, len(cells), paths[0], labels[0])
    heading = next((line.strip() for line in lines if line.strip()), "")
    raise ValueError(f"{path} must begin with the line path,label, not {heading[:80]!r}")


def _places(names: list[str], usual: tuple[str, ...]) -> list[int]:
    """The first of the `usual` names outranks the others."""
    wanted = usual[:1] if usual[0] in names else usual
    return [place for place, name in enumerate(names) if name in wanted]


def _records(path: Path, lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with the line that it starts on."""
    reader = csv.reader(lines[header.line :], delimiter=header.delimiter, skipinitialspace=True)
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
    """A cell may run over several lines, but it is closed, and holds no other image's row."""
    try:
        list(csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    named = (cell for place, cell in enumerate(row) if place in (header.path, header.label))
    later = (line.split(header.delimiter) for line in lines[1:])
    paths = (cells[header.path] for cells in later if len(cells) > max(header.path, header.label))
    return any("\n" in cell and header.delimiter in cell for cell in named) or any(
        Path(each.strip('" \n')).suffix.lower() in EXTENSIONS for each in paths
    )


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
