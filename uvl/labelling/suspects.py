"""Finds the given labels that the other images speak against."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import unit
from uvl.labelling.answers import present_answers
from uvl.labelling.given import labels_of_images
from uvl.records import Fit, Suspect

RIDGE, SHARPNESS = 1.0, 6.0
LEAST_SCORE, LEAST_USUAL = 0.9, 0.05


def suspect_labels(fit: Fit, graph: FeatureGraph) -> list[Suspect]:
    """List the given labels that may be wrong. One that a person has answered is settled."""
    pictures, answers = fit.images.pictures, present_answers(fit).given
    labels = {i: answers.get(pictures[i], label) for i, label in labels_of_images(fit).items()}
    suspects = find_suspects(graph, pictures, labels)
    return [suspect for suspect in suspects if pictures[suspect.image] not in answers]


def find_suspects(
    graph: FeatureGraph, pictures: Indices, labels: Mapping[int, str]
) -> list[Suspect]:
    """Rank images' labels by leave-one-out ridge regression, averaged with their neighbours.

    The likeliest mistake is first. Its score, from 0.9 to 1, is how little speaks for the label.
    """
    images, names = list(labels), sorted(set(labels.values()))
    if len(names) < 2:
        return []
    given, rows = np.searchsorted(names, list(labels.values())), pictures[images]
    targets = np.eye(len(names), dtype=np.float32)[given]
    points = np.c_[unit(graph.principal[rows]), np.ones(len(rows), np.float32)]
    solved = points @ np.linalg.inv(points.T @ points + RIDGE * np.eye(points.shape[1])).astype("f")
    leverage = (solved * points).sum(1, keepdims=True)
    held_out = (solved @ (points.T @ targets) - leverage * targets) / (1 - leverage)
    own = softmax(SHARPNESS * _by_the_class(held_out, targets), 1)

    of_pictures = np.zeros((len(graph), len(names)), np.float32)
    of_pictures[rows] = own
    support = own * (_by_the_class((graph.step @ of_pictures)[rows], targets) + 1e-6)
    support /= support.sum(1, keepdims=True)
    scores, rivals = 1 - (support * targets).sum(1), (support - targets).argmax(1)
    order = np.argsort(-scores, kind="stable")[: (scores >= LEAST_SCORE).sum()]
    return [Suspect(images[i], names[given[i]], names[rivals[i]], float(scores[i])) for i in order]


def _by_the_class(scores: Points, targets: Points) -> Points:
    """Scale each class's scores by what its own images get, which is little if it is rare."""
    usual = (scores * targets).sum(0) / targets.sum(0)
    return scores * (np.median(usual) / usual.clip(LEAST_USUAL)).clip(1)
