"""K-means, fitted by scikit-learn."""

import warnings

import numpy as np
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from clustering.clusterer import Clusterer
from clustering.neighbours.search import Points
from clustering.ranges import AtLeastOne

LARGE_ROWS, LARGE_PAIRS = 100_000, 10_000_000  # a large fit has more images, and images x clusters
SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER, RESTARTED_CLUSTERS, PASSES = 20_000, 20, 1000, 5


class KMeans(Clusterer):
    kind = "kmeans"

    def __init__(
        self,
        clusters: int = 10,
        normalise: bool = False,
        pca: int | None = None,
        restarts: AtLeastOne[int] = 10,
        iterations: AtLeastOne[int] = 300,
    ) -> None:
        """
        Args:
            clusters: The number of clusters.
            normalise: Scale each image's features to length 1 first.
            pca: Then keep at most this many principal components.
            restarts: Fits from different starts; the one of least inertia is kept.
            iterations: The most iterations of a fit.
        """
        super().__init__(clusters, normalise, pca)
        self.restarts, self.iterations = restarts, iterations

    def _confidence(self, affinities: Tensor) -> Tensor:
        """1 at a centre, and 0 halfway between the two nearest."""
        nearest, second = affinities.topk(2).values.neg().clamp_min(1e-30).T
        return 1 - nearest / second

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        points = features.cpu().numpy()
        large = len(points) > LARGE_ROWS and len(points) * self.clusters > LARGE_PAIRS
        # Too few distinct points is a collapse, which the evaluation reports in its own words.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if large:
                centres = self._by_batches(points, seed)
            else:
                centres = self._by_lloyd(points, self.restarts, seed)
        return {"centres": features.new_tensor(centres)}

    def _by_lloyd(self, points: Points, restarts: int, seed: int) -> Points:
        model = cluster.KMeans(
            self.clusters, n_init=restarts, max_iter=self.iterations, random_state=seed
        )
        return model.fit(points).cluster_centers_

    def _by_batches(self, points: Points, seed: int) -> Points:
        """A fit of a sample, refined by mini-batches of all points (Sculley 2010)."""
        size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * self.clusters)
        sample = points[np.random.default_rng(seed).permutation(len(points))[:size]]
        # Among many clusters, a start's good and bad luck even out.
        restarts = min(self.restarts, max(1, RESTARTED_CLUSTERS // self.clusters))
        model = cluster.MiniBatchKMeans(
            self.clusters,
            init=self._by_lloyd(sample, restarts, seed),
            max_iter=min(self.iterations, PASSES),
            batch_size=size,
            max_no_improvement=None,
            reassignment_ratio=0,  # it would give up the small clusters
            compute_labels=False,
            random_state=seed,
        )
        return model.fit(points).cluster_centers_

    def _affinities(self, features: Tensor) -> Tensor:
        centres = self.fitted["centres"]
        origin = centres.mean(0)  # products around a distant origin would lose the differences
        features, centres = features - origin, centres - origin
        return 2 * features @ centres.T - centres.square().sum(1) - features.square().sum(1, True)
