"""K-means, fitted by scikit-learn."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from clustering.clusterer import Clusterer
from clustering.neighbours.search import Points
from clustering.ranges import AtLeastOne

LARGE_ROWS, LARGE_PAIRS = 100_000, 10_000_000  # a large fit has more images, and images x clusters
SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER, RESTARTED_CLUSTERS, PASSES = 20_000, 20, 1000, 5


@dataclass(eq=False, repr=False)
class KMeans(Clusterer):
    """K-means. A large fit starts from a sample, and is refined by mini-batches.

    Args:
        clusters: The number of clusters.
        normalise: Scale each image's features to length 1 first.
        pca: Then keep at most this many principal components.
        restarts: Fits from different starts; the one of least inertia is kept.
        iterations: The most iterations of a fit.
    """

    kind = "kmeans"
    restarts: AtLeastOne[int] = 10
    iterations: AtLeastOne[int] = 300

    def _confidence(self, affinities: Tensor) -> Tensor:
        """Return 1 at a centre, falling to 0 halfway between the two nearest centres."""
        nearest, second = affinities.topk(2).values.neg().clamp_min(1e-30).T
        return 1 - nearest / second

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        points = features.cpu().numpy()
        if len(points) > LARGE_ROWS and len(points) * self.clusters > LARGE_PAIRS:
            model = self._by_batches(points, seed)
        else:
            model = fit_kmeans(points, self.clusters, self.restarts, seed, self.iterations)
        return {"centres": features.new_tensor(model.cluster_centers_)}

    def _by_batches(self, points: Points, seed: int) -> cluster.MiniBatchKMeans:
        """Fit a sample, and refine that by mini-batches of all points (Sculley 2010)."""
        size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * self.clusters)
        sample = points[np.random.default_rng(seed).permutation(len(points))[:size]]
        # Among many clusters, a start's good and bad luck even out.
        restarts = min(self.restarts, max(1, RESTARTED_CLUSTERS // self.clusters))
        start = fit_kmeans(sample, self.clusters, restarts, seed, self.iterations)
        return cluster.MiniBatchKMeans(
            self.clusters,
            init=start.cluster_centers_,
            max_iter=min(self.iterations, PASSES),
            batch_size=size,
            max_no_improvement=None,
            reassignment_ratio=0,  # it would give up the small clusters
            compute_labels=False,
            random_state=seed,
        ).fit(points)

    def _affinities(self, features: Tensor) -> Tensor:
        centres = self.fitted["centres"]
        origin = centres.mean(0)  # products around a distant origin would lose the differences
        features, centres = features - origin, centres - origin
        return 2 * features @ centres.T - centres.square().sum(1) - features.square().sum(1, True)


def fit_kmeans(
    points: Points, clusters: int, restarts: int, seed: int, iterations: int = 300
) -> cluster.KMeans:
    """Fit scikit-learn's K-means to (N, D) points."""
    model = cluster.KMeans(clusters, n_init=restarts, max_iter=iterations, random_state=seed)
    # Too few distinct points is a collapse, which the evaluation reports in its own words.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(points)
