"""Brings what earlier releases stored up to date as it is read. No other file knows of them."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from uvl.training.run_files.folder import RunFolder

MOVED = {
    "callbacks.evaluation_settings.EvaluationSettings": "uvl.callbacks.EvaluationSettings",
    "callbacks.progress.Progress": "uvl.training.screen.Progress",
    "callbacks.rank_state.RankState": "uvl.training.checkpoints.saving.RankState",
    "callbacks.tf32.TF32": "uvl.training.devices.choice.TF32",
    "datamodules.serving.Serving": "datamodules.batches.callbacks.PairMiner",
    "datamodules.batches.serving.Serving": "datamodules.batches.callbacks.PairMiner",
    "experiment.checkpoints.AtomicCheckpoints": "uvl.training.checkpoints.files.AtomicCheckpoints",
    "experiment.lightning_internals.EndsCurves": "uvl.training.lightning_internals.EndsCurves",
    "experiment.metrics_file.MetricsFile": "uvl.training.run_files.metrics_file.MetricsFile",
    "experiment.saving.LastCheckpoint": "uvl.training.checkpoints.saving.LastCheckpoint",
    "neighbours.pairing.Neighbours": "clustering.neighbours.pairing.Neighbours",
    "uvl.training.progress.Progress": "uvl.training.screen.Progress",
}


def current_class_path(stored: str) -> str:
    """Return where a config's class is now, unless the user has a module of the old name."""
    if stored not in MOVED:
        return stored
    module = stored.split(".")[:-1]
    is_theirs = any(Path(place, *module).with_suffix(".py").is_file() for place in sys.path)
    return stored if is_theirs else MOVED[stored]


def current_arguments(kind: type, stored: dict[str, Any]) -> dict[str, Any]:
    """Return a finished run's arguments. In release 0.1.0, `Pretrained` resized nothing."""
    return {"side": None} | stored if kind.__name__ == "Pretrained" else stored


def current_rank_state(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a rank's saved state. Release 0.1.0 kept the pairs in the method's memory."""
    return stored if "pairs" in stored else stored | {"pairs": stored["memory"].get("partners")}


def trained_pixel_rules(path: Path, checkpoint: dict[str, Any], data_class: str) -> dict[str, Any]:
    """Return the `levels` and `edition` that a checkpoint was trained with, if its data had any.

    Before they were saved, a folder's images were scaled by their type, under the first edition.
    """
    rules = {"levels": checkpoint.get("levels", "type"), "edition": checkpoint.get("edition", 1)}
    if "levels" in checkpoint:
        return rules if checkpoint["levels"] else {}
    of_such_data = data_class.rpartition(".")[2] in checkpoint
    config = RunFolder(path.absolute().parent.parent).config
    if not of_such_data and config.is_file():  # a run that trains nothing saves no data's state
        of_such_data = yaml.safe_load(config.read_bytes())["data"]["class_path"] == data_class
    return rules if of_such_data else {}


def recorded_pretrained(
    folder: RunFolder, record: dict[str, Any], identity: Any, digest: Callable[[], str]
) -> Any:
    """Return the identity of a result's pretrained network, to compare with today's `identity`.

    Older results recorded none. For them, the `digest` of today's weights decides.
    """
    if "pretrained" in record:
        return record["pretrained"]
    if identity and not folder.checkpoint.exists() and digest() != record["digests"]["weights"]:
        if "repository" not in identity:
            return None
        # The digest also changes when a library renames the weights.
        warnings.warn(f"{identity['repository']} may have changed since sorting", stacklevel=1)
    return identity
