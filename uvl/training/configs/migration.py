"""Stored configs name classes where release 0.1.0 had them."""

import sys
from pathlib import Path

MOVED = {
    "callbacks.evaluation_settings.EvaluationSettings": "uvl.callbacks",
    "callbacks.progress.Progress": "uvl.training.progress",
    "callbacks.rank_state.RankState": "uvl.training.checkpoints.rank_state",
    "callbacks.tf32.TF32": "uvl.training.devices.tf32",
    "datamodules.serving.Serving": "datamodules.batches.serving",
    "experiment.checkpoints.AtomicCheckpoints": "uvl.training.checkpoints.files",
    "experiment.lightning_internals.EndsCurves": "uvl.training.lightning_internals",
    "experiment.metrics_file.MetricsFile": "uvl.training.runs.metrics_file",
    "experiment.saving.LastCheckpoint": "uvl.training.checkpoints.saving",
    "neighbours.pairing.Neighbours": "clustering.neighbours.pairing",
}


def current_class_path(stored: str) -> str:
    """A project's own module of the old name is meant as it stands."""
    if stored not in MOVED:
        return stored
    *module, name = stored.split(".")
    is_theirs = any(Path(place, *module).with_suffix(".py").is_file() for place in sys.path)
    return stored if is_theirs else f"{MOVED[stored]}.{name}"
