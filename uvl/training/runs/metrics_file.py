"""Writes and reads `metrics.csv`. Lightning's CSV logger would delete it when a run resumes."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from uvl.training.runs.folder import replacing


def read_curves(path: Path) -> dict[str, list[tuple[int, float]]]:
    """Return each column's steps and values. A run with no logger has none."""
    curves: dict[str, list[tuple[int, float]]] = {}
    for row in _read_table(path)[1]:
        step = int(row.pop("step"))
        for name, value in row.items():
            if value:
                curves.setdefault(name, []).append((step, float(value)))
    return {name: sorted(points, key=lambda point: point[0]) for name, points in curves.items()}


def _read_table(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    """Return the columns and the rows, without a last line that a full disk cut short."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")[:-1] if path.exists() else []
        table = csv.DictReader(lines, restval="")
        return list(table.fieldnames or []), [_checked(row) for row in table]
    except (ValueError, csv.Error) as error:
        raise ValueError(
            f"{path} is not as the run wrote it ({error}); restore it, or delete it"
        ) from error


def _checked(row: dict[Any, Any]) -> dict[str, str]:
    if "step" not in row:
        raise ValueError("it has no column `step`")
    if None in row:
        raise ValueError("a line has more cells than the header")
    int(row["step"])
    for cell in filter(None, row.values()):
        float(cell)
    return row


class MetricsFile(Logger):
    """A logger that appends rows to a CSV file, and adds columns as they appear."""

    name = "metrics"
    version = ""

    def __init__(self, path: Path, first_step: int) -> None:
        """Log to `path`, dropping its rows from `first_step` on, which a resumed run repeats."""
        super().__init__()
        self.path, self.first_step = path, first_step
        self.columns: list[str] = []

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {"step": step, **metrics}
        if not row.keys() <= set(self.columns):
            self._add_columns(list(row))
        with self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self.columns).writerow(row)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Do nothing, since `config.yaml` holds the settings."""

    def _add_columns(self, names: list[str]) -> None:
        columns, rows = _read_table(self.path)
        rows = [row for row in rows if self.columns or int(row["step"]) < self.first_step]
        self.columns = list(dict.fromkeys([*columns, *names]))
        with replacing(self.path) as staged, staged.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.columns)
            writer.writeheader()
            writer.writerows(rows)
