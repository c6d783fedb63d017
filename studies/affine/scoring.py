"""Scores a finished run on its own test images after they are moved. Nothing is fitted again."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from clustering.protocol import Embedded
from datamodules.images import ImageDataModule
from datamodules.moved_digits import TEST_SEED, MovedDigits, moved
from studies.sweep.configs import saved_config
from studies.sweep.data import data_flags, load_data, was_scored_on
from uvl.store.model import read_model
from uvl.training.isolation import flushing_denormals
from uvl.training.run_files.folder import RunFolder

Angle = float | None  # None stands for the random warp of the moved digits' test set


def own_data(folder: RunFolder, places: Mapping[str, str]) -> ImageDataModule:
    """Find the data that a run was scored on: where it was then, or else in `places`, by flag."""
    saved, fault = saved_config(folder), ""
    for config in saved, saved | {key: places[key] for key in places if key in saved}:
        try:
            data = load_data(data_flags(config))
            if was_scored_on(folder, data.splits):
                return data
            fault = f"{config['data.root']} has other images or labels than it was scored on"
        except FileNotFoundError as missing:
            fault = str(missing).splitlines()[0].rstrip(".")
    raise ValueError(
        f"{folder.path} cannot be scored: {fault}.\n"
        "If its data has moved, give --data.root, and --data.labels for a file of labels."
    )


def moved_accuracies(
    folder: RunFolder, data: ImageDataModule, angles: Sequence[Angle]
) -> dict[Angle, float]:
    """Give the run's headline accuracy on the test images of `data`, at each angle."""
    model = read_model(folder.path)
    method = model.require_network().method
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
