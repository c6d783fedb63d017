"""Measures how unlike the fitted images a new image is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clustering.neighbours.search import Points, nearest
from clustering.space import ROWS_AT_ONCE, distinct_sample, unit

MOST_IMAGES, MOST_VALUES, FEWEST_IMAGES = 5000, 2**22, 200
NEIGHBOURS = 5
FAMILIAR_SHARE = 0.99  # of the images that it saw


@dataclass
class Novelty:
    """A sample of the features that a run saw, and the distance from them that is still usual."""

    mean: Points
    directions: NDArray[np.float16]  # (N, D), from the mean
    limit: Points  # one number: the distance that is still usual

    @classmethod
    def of(cls, features: Points) -> "Novelty":
        """Take the sample from (N, D) features."""
        size = np.clip(MOST_VALUES // features.shape[1], FEWEST_IMAGES, MOST_IMAGES)
        sample = features[distinct_sample(features, size, seed=0)]
        mean = sample.mean(0)
        directions = unit(sample - mean)
        usual = _distances(directions, directions, skipped=min(1, len(sample) - 1))
        limit = np.quantile(usual, FAMILIAR_SHARE).clip(1e-2)
        return cls(mean, directions.astype(np.float16), limit)

    def unfamiliarity(self, features: Points) -> Points:
        """Score (N, D) features. Above 1, an image is further out than 99% of the sample."""
        known, starts = self.directions.astype(np.float32), range(0, len(features), ROWS_AT_ONCE)
        blocks = (unit(features[start : start + ROWS_AT_ONCE] - self.mean) for start in starts)
        return np.concatenate([_distances(known, block) for block in blocks]) / self.limit


def _distances(known: Points, queries: Points, skipped: int = 0) -> Points:
    neighbours = nearest(known, queries, min(NEIGHBOURS + skipped, len(known)))[:, skipped:]
    return np.mean([np.linalg.norm(known[column] - queries, axis=1) for column in neighbours.T], 0)
