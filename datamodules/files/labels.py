"""A folder's labels, from its class folders or a CSV. They only name and score clusters."""

import csv
import io
import posixpath
import re
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datamodules.files import label_studio
from datamodules.files.listing import EXTENSIONS, Skipped

FOLDERS = "folders"
LARGEST_FILE, MOST_CLASSES = 2**29, 2000
UNLABELLED = -1
PATH_COLUMNS = (
    *("path", "file", "filename", "filepath"),
    *("image", "imagename", "imagefile", "imagepath", "img"),
)
LABEL_COLUMNS = "label", "labels", "class", "classname", "category", "choice"
FURTHER_COLUMNS = "identity", "action", "was"
TITLE_LINES, LONGEST_HEADER = 100, 100_000
LIKE_A_FORMULA = re.compile(r"""(?![+-]\d*\.?\d+$)["']*[=+\-@\uff1d\uff0b\uff0d\uff20]""")
SPLIT = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|pred)(set)?(?![a-z])", re.I
)
UNDECODABLE = re.compile(r"[\ud800-\udfff]")  # bytes of a name, which a browser replaces
FULL_WIDTH, FULL_STOP = re.compile(r"[\uff01-\uff5e]"), re.compile(r"(?<=\w)\.$")
UNCLOSED = 'opens a quote that it does not close; close or remove the "'


class Row(NamedTuple):
    where: str  # in the file, for a message
    path: str  # as written
    label: str
    identity: str  # of the picture, if the report or our tasks for Label Studio gave it
    action: str = ""  # if it is no plain answer; see docs/formats.md
    was: str = ""  # the name of a class that is renamed


class _Header(NamedTuple):
    line: int
    delimiter: str
    width: int
    path: int  # the places of the columns
    label: int
    further: tuple[int, ...]  # of FURTHER_COLUMNS, or -1


def read_labels(
    source: str | None, root: Path, names: Sequence[str], skipped: Sequence[Skipped] = ()
) -> tuple[NDArray[np.int64], list[str]]:
    """Each image's class, and the names of the classes."""
    if source is None:
        return np.full(len(names), UNLABELLED), []
    reasons = dict(skipped)
    if source == FOLDERS:
        given = _by_folder([*names, *reasons])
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


def class_key(label: str) -> str:
    """The same for labels that differ in case, spacing, the width of letters, or a final full stop.

    A single letter keeps its case, since `a` and `A` may be the very classes.
    """
    visible = "".join(each for each in label if unicodedata.category(each) != "Cf")
    narrow = FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), visible)
    words = FULL_STOP.sub("", " ".join(unicodedata.normalize("NFC", narrow).split()))
    return words.casefold() if len(words) > 1 else words


def one_spelling(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Each label's class. Those that differ only in how they were typed take the first spelling."""
    known = dict.fromkeys(known)
    spellings, classes = {class_key(each): each for each in reversed(known)}, {}
    for label in dict.fromkeys(labels):
        tidy = " ".join(label.split())
        classes[label] = label if label in known else spellings.setdefault(class_key(label), tidy)
        if classes[label] != tidy:
            warnings.warn(f"{label!r} is taken for the class {classes[label]!r}", stacklevel=1)
    return classes


def as_cell(label: str) -> str:
    """A spreadsheet takes it for text, and reading a table gives the label back."""
    return f"'{label}" if LIKE_A_FORMULA.match(label) else label


def name_finder(root: Path, names: Sequence[str]) -> Callable[[str], str | None]:
    """Gives the image that a path means, however a person or a tool has written it."""
    images = {UNDECODABLE.sub("\ufffd", _plain(name)): name for name in names}
    images |= {name: name for name in names}
    prefixes = "", *(f"{_plain(str(each))}/" for each in (root, root.absolute(), root.resolve()))

    def find(written: str) -> str | None:
        plain = _plain(written.strip())
        spellings = [written, written.removeprefix("./")]
        spellings += (plain.removeprefix(prefix) for prefix in prefixes)
        spellings += map(_plain, label_studio.paths_meant(written))
        return next((images[each] for each in spellings if each in images), None)

    return find


def read_rows(path: Path) -> list[Row]:
    """Those that have a label or an action, from a CSV or from Label Studio's JSON."""
    text = _text(path)
    if path.suffix.lower() == ".json":
        rows = [Row(*each) for each in label_studio.annotations(path, text)]
    else:
        rows = list(_rows(path, text))
    if not rows:
        raise ValueError(f"{path} has no row with a label")
    return rows


def _by_folder(names: Sequence[str]) -> dict[str, str]:
    """The top folder, below any that only split the images, as `train` and `test` do."""
    folders = {name: name.split("/")[:-1] for name in names}
    while True:
        tops = {each[0] for each in folders.values() if each}
        splits = set(filter(SPLIT.search, tops))
        nested = any(len(each) > 1 and each[0] in splits for each in folders.values())
        if not nested or len(splits) < min(2, len(tops)):  # `train` alone may be a class
            return {name: each[0] for name, each in folders.items() if each}
        folders = {name: each[each[0] in splits :] for name, each in folders.items() if each}


def _from_table(path: Path, root: Path, names: Sequence[str]) -> dict[str, str]:
    rows = [row for row in read_rows(path) if row.label and not row.was]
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
        message = f"{len(unknown):,} paths in {path} are no readable image, such as {unknown[0]!r}"
        print(f"warning: {message}", file=sys.stderr)
    return given


def _rows(path: Path, text: str) -> Iterator[Row]:
    lines = io.StringIO(text + "\n").readlines()  # an open quote then always holds a "\n"
    header = _header(path, lines)
    for line, row in _records(path, lines, header):
        if "".join(row[header.width :]).strip():
            raise ValueError(
                f"{path}, line {line} has too many cells; "
                f"quote a name that holds {header.delimiter!r}"
            )
        cells = dict(enumerate(row))
        identity, action, was = (cells.get(place, "").strip() for place in header.further)
        if (label := _from_cell(cells.get(header.label, ""))) or action:
            path_cell = cells.get(header.path, "")
            yield Row(f"line {line}", path_cell, label, identity, action, _from_cell(was))


def _from_cell(cell: str) -> str:
    label = unicodedata.normalize("NFC", cell.strip())
    return label.removeprefix("'") if LIKE_A_FORMULA.match(label) else label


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
            ours = FURTHER_COLUMNS if "was" in names else FURTHER_COLUMNS[:1]  # `action` is common
            further = tuple(
                names.index(each) if each in names and each in ours else -1
                for each in FURTHER_COLUMNS
            )
            return _Header(number, delimiter, len(cells), paths[0], labels[0], further)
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
