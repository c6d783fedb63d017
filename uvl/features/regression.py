"""Estimates one network's features from another's, by Gaussian process regression."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from clustering.neighbours.search import Points
from clustering.space import unit

WIDTH, NOISE = 0.7, 0.15  # half or twice of either explains nearly as much


class Prediction(NamedTuple):
    features: Points
    variances: Points  # of each row's error, as a share of the prior's


class Regression:
    """Learns from pictures that have both `inputs`, (N, S), and `targets`, (N, L)."""

    def __init__(self, inputs: Points, targets: Points) -> None:
        self.centre, self.mean = inputs.mean(0), targets.mean(0)
        self.known, identity = unit(inputs - self.centre), np.eye(len(inputs), dtype=np.float32)
        factor = cholesky(self._kernel(inputs) + NOISE * identity, lower=True)
        self.whitening = solve_triangular(factor, identity, lower=True)
        self.weights = self.whitening.T @ (self.whitening @ (targets - self.mean))

    def predict(self, inputs: Points) -> Prediction:
        kernel = self._kernel(inputs)
        explained = np.square(kernel @ self.whitening.T).sum(1)
        return Prediction(self.mean + kernel @ self.weights, 1 + NOISE - explained)

    def errors(self) -> Prediction:
        """How far each target lies from what all the other pictures predict for it."""
        variances = 1 / np.square(self.whitening).sum(0)
        return Prediction(self.weights * variances[:, None], variances)

    def _kernel(self, inputs: Points) -> Points:
        return np.exp((unit(inputs - self.centre) @ self.known.T - 1) / WIDTH)
