"""Classes for new images, by the vote of their nearest neighbours among the fitted ones."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from clustering.diffusion import nearest_voters
from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import Space, by_blocks
from uvl.labelling.classes import classes_of
from uvl.records import NO_CLASS, Classes

MOST_VOTERS = 20_000  # besides the answered pictures


@dataclass
class NeighbourClassifier:
    """A sample of the fitted pictures, with their classes."""

    space: Space
    points: Points
    names: list[str]
    numbers: Indices
    probabilities: Points

    @classmethod
    def of(cls, graph: FeatureGraph, classes: Classes, answered: Collection[int]) -> Self:
        sample = np.random.default_rng(0).permutation(len(graph))[:MOST_VOTERS]
        kept = np.union1d(sample, np.fromiter(answered, np.int64))
        numbers, probabilities = classes.numbers[kept], classes.probabilities[kept]
        return cls(graph.space, graph.points[kept], classes.names, numbers, probabilities)

    def predict(self, features: Points) -> Classes:
        """Average the neighbours' probabilities. An image among unlabelled ones gets no class."""
        votes = np.c_[self.probabilities, self.numbers == NO_CLASS]

        def mean_votes(rows: slice) -> Points:
            voters, weights = nearest_voters(self.points, self.space.place(features[rows]))
            return np.einsum("nv,nvc->nc", weights, votes[voters])

        shares = by_blocks(len(features), mean_votes).astype(np.float32)
        winners = shares.argmax(1)
        numbers = np.where(winners == len(self.names), NO_CLASS, winners)
        return classes_of(self.names, numbers, shares[:, :-1])
