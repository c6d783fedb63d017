"""Kernel ridge regression from answers to classes, each class against the rest."""

import numpy as np
from scipy.special import softmax

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks

RIDGE, MOST_FITTED = 0.03, 4000
SHARPNESS, NEIGHBOURS_SHARE = 8.0, 0.4


class Classifier:
    def __init__(self, graph: FeatureGraph, prior: Points, answered: Indices, classes: Indices):
        """It learns what the answers add to `prior`, (N, classes), which may be all 0."""
        self.graph, self.prior, self.answered, self.classes = graph, prior, answered, classes
        self.kept = np.sort(np.random.default_rng(0).permutation(len(answered))[:MOST_FITTED])
        self.known = graph.detailed[answered[self.kept]]
        self.targets = np.eye(prior.shape[1], dtype=np.float32)[classes[self.kept]]
        self.inverse = np.linalg.inv(self._kernel(self.known) + RIDGE * np.eye(len(self.known)))
        self.weights = (self.inverse @ (self.targets - prior[answered[self.kept]])).astype("f")
        self.unheard_of = ~(self.targets.any(0) | prior.any(0))

    def probabilities(self) -> Points:
        """(N, classes), shared among neighbours."""
        if not len(self.answered):
            return self.prior

        def own(rows: slice) -> Points:
            return self._soft(
                self.prior[rows] + self._kernel(self.graph.detailed[rows]) @ self.weights
            )

        found = by_blocks(len(self.graph), own)
        found[self.answered] = 0
        found[self.answered, self.classes] = 1
        return self.graph.diffuse(found, NEIGHBOURS_SHARE)

    def held_out(self) -> Points:
        """For each of the answers `kept`, the probabilities that the others give its image."""
        return self._soft(self.targets - self.weights / np.diag(self.inverse)[:, None])

    def _kernel(self, rows: Points) -> Points:
        return np.exp(rows @ self.known.T - 1)

    def _soft(self, scores: Points) -> Points:
        return softmax(np.where(self.unheard_of, -np.inf, SHARPNESS * scores), 1).astype("f")
