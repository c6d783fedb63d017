"""Writes and reads `metrics.csv`. Lightning's CSV logger would delete it when a run resumes."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from uvl.training.run_files.folder import replacing


def read_curves(path: Path) -> dict[str, list[tuple[int, float]]]:
    """Return each column's steps and values. A run with no logger has none."""
    curves: dict[str, list[tuple[int, float]]] = {}
    try:
        for row in _table(path):
            step = int(row.pop("step"))
            for name in filter(row.get, row):
                curves.setdefault(name, []).append((step, float(row[name])))
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise ValueError(f"{path} is not as the run wrote it; restore it, or delete it") from error
    return {name: sorted(points, key=lambda point: point[0]) for name, points in curves.items()}


def _table(path: Path) -> csv.DictReader:
    """Read the rows, without a last line that a full disk cut short."""
    lines = path.read_text("utf-8-sig").split("\n")[:-1] if path.exists() else []
    return csv.DictReader(lines, restval="")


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
        table = _table(self.path)
        rows = [row for row in table if self.columns or int(row["step"]) < self.first_step]
        self.columns = list(dict.fromkeys([*(table.fieldnames or []), *names]))
        with replacing(self.path) as staged, staged.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.columns)
            writer.writeheader()
            writer.writerows(rows)
