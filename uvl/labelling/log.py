"""The log of a sorted folder: each step that a person took on the page, with its time and author.

A step is one or more rows of a table of answers, and its last row is marked. So a step that a kill
cut short is known as such. An undo is a step too, and the file only grows.
"""

import codecs
import csv
import heapq
import io
import os
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from datamodules.files.labels import Row, as_cell
from datamodules.files.labels.tables import LARGEST_FILE, rows_in
from uvl.messages import readable
from uvl.tables import as_text

LOG = "actions.csv"
HEADER = b"path,label,identity,action,was,time,author,end\n"
# The actions of rows, besides the decisions on findings. See docs/formats.md.
ANSWER, CONFIRM, CHECK, SETTLE = ANSWERS = "", "confirm", "check", "settle"
REMOVE, GROUP, UNGROUP = "remove", "group", "ungroup"
LIST, RENAME, DISCARD, KEY = "list", "rename", "discard", "key"
EXPORT, SIDE, UNDO, REDO = "export", "side", "undo", "redo"

_HEADING = re.compile(rb"\W*".join([b"", *HEADER.strip().split(b",")]), re.IGNORECASE)
_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+Z")
_AUTHOR = rb'"?[,;\t] *("([^"]|"")*"|[^",;\t\n]*)[,;\t] *'
_UP_TO_AN_END = re.compile(rb'(?s).*%b%b("end"|end)[ \t]*(\r?\n|\r|\Z)' % (_TIME.pattern, _AUTHOR))
_OWN_FILE = "put them into a file of their own, and give that as --answers"


class Entry(NamedTuple):
    """A row of a step."""

    action: str
    label: str = ""
    identity: str = ""
    path: str = ""  # for a reader; the identity decides
    was: str = ""


class Step(NamedTuple):
    """What a person did at one time. No other step of that author has the same time."""

    time: str
    author: str
    entries: Sequence[Entry]

    @property
    def action(self) -> str:
        return self.entries[0].action

    @property
    def name(self) -> str:
        return f"{self.time} {self.author}"


class Log:
    """The steps in a file, which need not exist yet. Only one `Log` may append to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = _finished_part(path) if path.exists() else b""
        self._size, self.steps = len(content), _steps(path, content) if content else []

    def append(self, author: str, entries: Sequence[Entry]) -> Step:
        """Add a step. It is on the disk when this returns."""
        step = Step(datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), author, entries)
        content = _as_rows(step)
        with self.path.open("a+b") as file:
            file.truncate(self._size)  # of a step that was cut short, and so never shown
            file.seek(max(self._size - 1, 0))
            content = {b"": HEADER, b"\n": b""}.get(file.read(1), b"\n") + content
            file.write(content)
            file.flush()
            os.fsync(file)
        self._size += len(content)
        self.steps = [*self.steps, step]
        return step


def is_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_HEADING.match(file.read(4 * len(HEADER))))


def merged(logs: Iterable[Log]) -> list[Step]:
    """The steps of several logs by their times. Those that copies of one log share count once."""
    steps = heapq.merge(*(log.steps for log in logs), key=lambda step: step.time)
    return list({step.name: step for step in steps}.values())


def standing(steps: Sequence[Step]) -> list[Step]:
    """The steps that hold: all but undoing, redoing, and what stays undone."""
    turns = (step for step in steps if step.action in (UNDO, REDO))
    last = {(step.entries[0].was, step.author): step.action for step in turns}
    deeds = (step for step in steps if step.action not in (UNDO, REDO))
    return [step for step in deeds if last.get((step.time, step.author)) != UNDO]


def to_undo_and_redo(steps: Sequence[Step], author: str) -> tuple[Step | None, Step | None]:
    """The steps that an author's undo would take back, and that a redo would bring back."""
    done, undone = list[Step](), list[Step]()
    for step in steps:
        if step.author != author or step.action == EXPORT:
            continue
        if step.action == UNDO and done:
            undone.append(done.pop())
        elif step.action == REDO and undone:
            done.append(undone.pop())
        elif step.action not in (UNDO, REDO):
            done.append(step)
            undone.clear()
    return done[-1] if done else None, undone[-1] if undone else None


def _as_rows(step: Step) -> bytes:
    text, author = io.StringIO(), as_cell(step.author)
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for number, (action, label, identity, path, was) in enumerate(step.entries, 1):
        said = as_text(readable(path, 4096)), as_cell(label), identity, action, as_cell(was)
        writer.writerow([*said, step.time, author, "end" * (number == len(step.entries))])
    return text.getvalue().encode(errors="replace")


def _finished_part(path: Path) -> bytes:
    """Read a log up to the end of its last whole step."""
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(
            f"{path} is larger than {LARGEST_FILE // 2**20} MiB; is it the right file?"
        )
    if HEADER.startswith(content := path.read_bytes()):
        return b""
    if not _HEADING.match(content):
        raise ValueError(f"{path} is no log of the page; move it out of the folder")
    finished = _UP_TO_AN_END.match(content)
    *whole_lines, _ = content[finished.end() if finished else content.find(b"\n") :].split(b"\n")
    if any(line.strip(b" ,;\t\r") and not _TIME.search(line) for line in whole_lines):
        raise ValueError(f"{path} ends in rows that the page did not write; {_OWN_FILE}")
    return finished[0] if finished else b""


def _steps(path: Path, content: bytes) -> list[Step]:
    try:
        rows = list(rows_in(path, codecs.decode(content, "utf-8-sig")))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8, or CSV UTF-8") from error
    if foreign := next((row for row in rows if not row.time), None):
        raise ValueError(f"{path}, {foreign.where} and any like it have no time; {_OWN_FILE}")

    def entry(row: Row) -> Entry:
        return Entry(row.action, row.label, row.identity, row.path.removeprefix("./"), row.was)

    runs = groupby(rows, lambda row: (row.time, row.author))
    return [Step(time, author, list(map(entry, run))) for (time, author), run in runs]
