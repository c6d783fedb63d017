"""The studies' CSV files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from uvl.tables import as_text, write_table
from uvl.training.runs.folder import replacing

FORMAT_VERSION = 1
NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
Row = Mapping[str, object]


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """The file appears whole or not at all."""
    versioned = [{**row, "format_version": FORMAT_VERSION} for row in rows]
    header = list(dict.fromkeys(key for row in versioned for key in row))
    with replacing(path) as staged:
        write_table(staged, header, ([_cell(row.get(key)) for key in header] for row in versioned))


def _cell(value: object) -> object:
    return as_text(value) if isinstance(value, str) and not NUMBER.fullmatch(value) else value
