"""Scores a finished run on its own test images after they are moved. Nothing is fitted again."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from clustering.protocol import Embedded
from datamodules.moved_digits import TEST_SEED, MovedDigits, moved
from studies.sweep.configs import saved_config
from studies.sweep.data import data_flags, load_data
from uvl.store.model import read_model
from uvl.training.isolation import flushing_denormals
from uvl.training.run_files.folder import RunFolder

Angle = float | None  # None stands for the random warp of the moved digits' test set


def moved_accuracies(
    folder: RunFolder, angles: Sequence[Angle], root: Path | None = None
) -> dict[Angle, float]:
    """Give the run's headline accuracy at each angle. Its data may have moved to `root`."""
    model = read_model(folder.path)
    method = model.require_network().method
    data = load_data(data_flags(saved_config(folder) | ({"data.root": str(root)} if root else {})))
    test = data.load_unmoved().test if isinstance(data, MovedDigits) else data.splits.test
    # Any other run takes images of its own size, so those are moved within their frame.
    room = {} if isinstance(data, MovedDigits) else {"room": 0}
    accuracies = {}
    for angle in angles:
        with flushing_denormals():
            features = method.embed_all(moved(np.asarray(test.images), TEST_SEED, angle, **room))
        scores = model.clusters.score(Embedded(features, torch.tensor(test.labels))).scores
        accuracies[angle] = scores[f"{model.record['assignment']}_accuracy"]
    return accuracies
