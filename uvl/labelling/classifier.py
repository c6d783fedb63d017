"""Kernel ridge regression from answers to classes, each class against the rest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks

RIDGE = 0.03
MOST_FITTED = 4000
SHARPNESS, NEIGHBOURS_SHARE = 8.0, 0.4


class Examples(NamedTuple):
    """The answered pictures, their classes, and whether each was a question."""

    images: Indices
    classes: Indices
    asked: NDArray[np.bool_]

    def take(self, which: NDArray[Any]) -> "Examples":
        return Examples(*(column[which] for column in self))


class Classifier:
    """Learns what the examples add to a `prior`, (N, classes), which may be all 0."""

    def __init__(self, graph: FeatureGraph, prior: Points, examples: Examples) -> None:
        self.graph, self.prior, self.examples = graph, prior, examples
        kept = np.sort(np.random.default_rng(0).permutation(len(examples.images))[:MOST_FITTED])
        self.fitted = images, classes, _ = examples.take(kept)
        self.known = graph.detailed[images]
        self.targets = np.eye(prior.shape[1], dtype=np.float32)[classes]
        self.inverse = np.linalg.inv(self._kernel(self.known) + RIDGE * np.eye(len(images)))
        self.weights = (self.inverse @ (self.targets - prior[images])).astype("f")
        self.unheard_of = ~(self.targets.any(0) | prior.any(0))

    def probabilities(self) -> Points:
        """Each picture's class probabilities, (N, classes), smoothed over its neighbours."""
        answered, classes, _ = self.examples
        if not len(answered):
            shares = self.prior + np.float32(1e-9)
            return shares / shares.sum(1, keepdims=True)

        def own(rows: slice) -> Points:
            return self._soft(
                self.prior[rows] + self._kernel(self.graph.detailed[rows]) @ self.weights
            )

        found = by_blocks(len(self.graph), own)
        found[answered] = 0
        found[answered, classes] = 1
        return self.graph.diffuse(found, NEIGHBOURS_SHARE)

    def held_out(self) -> Points:
        """The leave-one-out probabilities of the examples in `fitted`."""
        return self._soft(self.targets - self.weights / np.diag(self.inverse)[:, None])

    def _kernel(self, rows: Points) -> Points:
        return np.exp(rows @ self.known.T - 1)

    def _soft(self, scores: Points) -> Points:
        return softmax(np.where(self.unheard_of, -np.inf, SHARPNESS * scores), 1).astype("f")
