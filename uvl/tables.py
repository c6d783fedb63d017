"""CSV files whose file names stay text in a spreadsheet."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

LIKE_A_FORMULA = re.compile(r"""[\s"']*[=+\-@\uff1d\uff0b\uff0d\uff20]|\s""")
OTHER_SEPARATORS = re.compile(r"[;\t\r]")


def as_text(name: str) -> str:
    """The same relative path, in a form that no spreadsheet takes for a formula."""
    return f"./{name}" if LIKE_A_FORMULA.match(name) else name


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in UTF-8. A file name that is not UTF-8 keeps its bytes."""
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        plain = csv.writer(file, lineterminator="\n")
        quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        plain.writerow(header)
        for row in rows:
            # In some languages a spreadsheet splits at semicolons too.
            splits = any(OTHER_SEPARATORS.search(str(cell)) for cell in row)
            (quoting if splits else plain).writerow(row)


def write_columns(path: Path, columns: Mapping[str, Any]) -> None:
    """Write lists and arrays as columns. Fractions get four places, and NaN an empty cell."""

    def cells(column: Any) -> Sequence[object]:
        if not isinstance(column, np.ndarray):
            return column
        if column.dtype.kind != "f":
            return column.tolist()
        return ["" if math.isnan(value) else round(value, 4) for value in column.tolist()]

    write_table(path, list(columns), zip(*map(cells, columns.values()), strict=True))
