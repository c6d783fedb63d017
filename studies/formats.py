"""Writes tables as CSV, Markdown and LaTeX, in all of which a user's text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from uvl.messages import readable
from uvl.tables import as_text, write_table
from uvl.training.run_files.folder import replacing

FORMAT_VERSION = 1  # of the CSV files
NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
MARKUP = re.compile(r"[\\`*\[\]<|&~$]|(?<![^\W_])_|_(?![^\W_])")  # `_` within a word is plain
LATEX_TEXT = str.maketrans({
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$",
})  # fmt: skip

Row = Mapping[str, object]  # a table's cells, by their columns' titles


def write_text(path: Path, text: str) -> None:
    """Write a text file, which appears whole or not at all."""
    with replacing(path) as staged:
        staged.write_text(f"{text}\n", encoding="utf-8")


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Write a CSV file with a column for every key of the rows. It appears whole or not at all."""
    versioned = [{**row, "format_version": FORMAT_VERSION} for row in rows]
    header, *lines = _lines(versioned)
    with replacing(path) as staged:
        write_table(staged, header, ([_cell(value) for value in line] for line in lines))


def escaped(text: str) -> str:
    """Escape all that Markdown would take for markup."""
    return MARKUP.sub(r"\\\g<0>", readable(text, longest=1000))


def markdown_table(rows: Sequence[Row]) -> str:
    """Lay out rows as Markdown, padded to read well in a terminal too."""
    lines = [[escaped(str(cell)) for cell in line] for line in _lines(rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def latex_table(rows: Sequence[Row], caption: str, numbers: int) -> str:
    """Lay out rows for `booktabs`. The last `numbers` columns align right."""
    first, *others = map(_latex_line, _lines(rows))
    columns = "l" * (len(rows[0]) - numbers) + "r" * numbers
    lines = [
        r"% It needs \usepackage{booktabs}.",
        *(r"\begin{table}", r"  \centering", rf"  \caption{{{caption}}}"),
        *(rf"  \begin{{tabular}}{{{columns}}}", r"    \toprule", first, r"    \midrule", *others),
        *(r"    \bottomrule", r"  \end{tabular}", r"\end{table}"),
    ]
    return "\n".join(lines)


def _lines(rows: Sequence[Row]) -> list[list]:
    """Return a header with every key of the rows, and then each row's cells."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    return [header, *([row.get(key, "") for key in header] for row in rows)]


def _cell(value: object) -> object:
    return as_text(value) if isinstance(value, str) and not NUMBER.fullmatch(value) else value


def _latex_line(cells: Sequence[str]) -> str:
    texts = (readable(cell, longest=1000).translate(LATEX_TEXT) for cell in cells)
    return f"    {' & '.join(texts)} " + r"\\"
