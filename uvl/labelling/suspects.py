"""Given labels that the other images' labels speak against."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import unit
from uvl.labelling.answers import present_answers
from uvl.labelling.given import corrected_labels
from uvl.records import NO_CLASS, Fit, Suspect

RIDGE, SHARPNESS = 1.0, 6.0
LEAST_SCORE = 0.5


class Suspects(NamedTuple):
    """The images whose labels may be wrong, the likeliest mistake first."""

    images: Indices
    suggested: Indices
    scores: Points  # from 0.5 to 1: how little speaks for the label


def suspect_labels(fit: Fit, graph: FeatureGraph) -> list[Suspect]:
    """List the given labels that may be wrong. One that a person has answered is settled."""
    labels, pictures = corrected_labels(fit), fit.images.pictures
    names, answered = sorted(set(labels.values())), present_answers(fit).given
    number_of = {name: number for number, name in enumerate(names)}
    numbers = np.array([number_of.get(labels.get(row, ""), NO_CLASS) for row in pictures])
    found = zip(
        *(column.tolist() for column in find_suspects(graph, pictures, numbers)), strict=True
    )
    return [
        Suspect(image, labels[pictures[image]], names[suggested], score)
        for image, suggested, score in found
        if pictures[image] not in answered
    ]


def find_suspects(graph: FeatureGraph, pictures: Indices, labels: Indices) -> Suspects:
    """Rank the images' labels by leave-one-out ridge regression, averaged with their neighbours."""
    images = np.flatnonzero(labels >= 0)
    given, rows = labels[images], pictures[images]
    if len(np.unique(given)) < 2:
        return Suspects(images[:0], images[:0], np.zeros(0, np.float32))
    targets = np.eye(given.max() + 1, dtype=np.float32)[given]
    points = np.c_[unit(graph.principal[rows]), np.ones(len(rows), np.float32)]
    solved = points @ np.linalg.inv(points.T @ points + RIDGE * np.eye(points.shape[1])).astype("f")
    leverage = (solved * points).sum(1, keepdims=True)
    own = softmax(
        SHARPNESS * (solved @ (points.T @ targets) - leverage * targets) / (1 - leverage), 1
    )

    of_pictures = np.zeros((len(graph), targets.shape[1]), np.float32)
    of_pictures[rows] = own
    support = own * ((graph.step @ of_pictures)[rows] + 1e-6)
    support /= support.sum(1, keepdims=True)
    scores = 1 - (support * targets).sum(1)
    order = np.argsort(-scores, kind="stable")[: (scores >= LEAST_SCORE).sum()]
    return Suspects(images[order], (support - targets)[order].argmax(1), scores[order])
