"""Given labels that the other images' labels speak against."""

from typing import NamedTuple

import numpy as np

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points

RIDGE, NEIGHBOURS_SHARE = 0.3, 0.5
LEAST_SCORE = 0.4


class Suspects(NamedTuple):
    """The likeliest mistake first."""

    images: Indices
    suggested: Indices
    scores: Points  # 0.5 if the suggestion is as likely as the label, and 1 if it is certain


def find_suspects(graph: FeatureGraph, pictures: Indices, labels: Indices) -> Suspects:
    """Each image is judged without its own label: by its neighbours, and by ridge regression."""
    images = np.flatnonzero(labels >= 0)
    given, rows = labels[images], pictures[images]
    if len(np.unique(given)) < 2:
        return Suspects(images[:0], images[:0], np.zeros(0, np.float32))
    targets = np.eye(given.max() + 1, dtype=np.float32)[given]
    points = np.c_[graph.detailed[rows], np.ones(len(rows), np.float32)]
    gram = points.T @ points + RIDGE * np.eye(points.shape[1])
    solved = points @ np.linalg.inv(gram).astype(np.float32)
    leverage = (solved * points).sum(1, keepdims=True)
    fitted = (solved @ (points.T @ targets) - leverage * targets) / (1 - leverage)

    of_pictures = np.zeros((len(graph), targets.shape[1]), np.float32)
    np.add.at(of_pictures, rows, targets)
    votes = (graph.step @ of_pictures)[rows] + of_pictures[rows] - targets  # and identical images'
    votes /= votes.sum(1, keepdims=True).clip(1e-9)
    support = ((1 - NEIGHBOURS_SHARE) * fitted + NEIGHBOURS_SHARE * votes).clip(0, 1)
    own = (support * targets).sum(1)
    support[targets > 0] = -1
    scores = (1 + support.max(1) - own) / 2
    order = np.argsort(-scores, kind="stable")[: (scores >= LEAST_SCORE).sum()]
    return Suspects(images[order], support.argmax(1)[order], scores[order])
