"""`metrics.csv`. Lightning's own CSV logger would delete it when a run continues."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from experiment.run_folder import replacing


def read_curves(path: Path) -> dict[str, list[tuple[int, float]]]:
    """Each column's steps and values. A run with no logger has none."""
    curves: dict[str, list[tuple[int, float]]] = {}
    for row in csv.DictReader(path.read_text("utf-8").splitlines() if path.exists() else []):
        step = int(row.pop("step"))
        for name, value in row.items():
            if value:
                curves.setdefault(name, []).append((step, float(value)))
    return curves


class MetricsFile(Logger):
    name = "metrics"
    version = ""

    def __init__(self, path: Path, first_step: int) -> None:
        """Rows from `first_step` on are dropped, since a continued run writes them again."""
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
        """They are in `config.yaml`."""

    def _add_columns(self, names: list[str]) -> None:
        text = self.path.read_text("utf-8") if self.path.exists() else ""
        lines = text.split("\n")[:-1]  # without a row that a full disk cut short
        reader = csv.DictReader(lines)
        rows = [row for row in reader if self.columns or int(row["step"]) < self.first_step]
        self.columns = list(dict.fromkeys([*(reader.fieldnames or []), *names]))
        with replacing(self.path) as staged, staged.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.columns)
            writer.writeheader()
            writer.writerows(rows)
