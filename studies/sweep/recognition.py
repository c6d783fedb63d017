"""Tells whether a finished run with no record of its data was scored on the data in hand."""

import csv
import math

import numpy as np
import torch

from clustering.scores import agreement
from datamodules.images import Splits
from uvl.results.model import Model
from uvl.training.runs import record as results
from uvl.training.runs.folder import RunFolder

MOST_PREDICTED = 1000
LEAST_ALIKE = 0.98  # another device may move an image that lies between two clusters


def was_scored_on(folder: RunFolder, splits: Splits) -> bool:
    """The sizes must agree, the labels give its score, and the images get its clusters again."""
    record, test = results.read(folder), splits.test
    if [record[f"n_{name}"] for name in splits._fields] != [len(split) for split in splits]:
        return False
    with folder.test_clusters.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        clusters = np.array([int(row["cluster"]) for row in csv.DictReader(file)])
    order = np.arange(len(test)) if test.names is None else np.argsort(test.names)  # the file's

    labels, then = test.labels[order], record["evaluations"][record["clusterer"]].get("ari")
    if (labelled := labels >= 0).any() != (then is not None):
        return False
    if then is not None:
        now = agreement(torch.tensor(clusters[labelled]), torch.tensor(labels[labelled]))
        if not math.isclose(now, then, abs_tol=1e-6):
            return False

    model = Model.open(folder.path)
    run, sample = model.require_network(), slice(None, None, math.ceil(len(test) / MOST_PREDICTED))
    images = np.asarray(test.images[order[sample]])
    if images.shape[1:] != tuple(run.preparation.shape):
        return False
    again, *_ = model.clusterer.judge(run.method.embed_all(images))
    return bool((again.cpu().numpy() == clusters[sample]).mean() >= LEAST_ALIKE)
