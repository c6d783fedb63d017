"""K-means, fitted by scikit-learn."""

import warnings

from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from clustering.clusterer import Clusterer


class KMeans(Clusterer):
    kind = "kmeans"

    def __init__(
        self,
        clusters: int = 10,
        normalise: bool = False,
        pca: int | None = None,
        restarts: int = 10,
        iterations: int = 300,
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
        if min(restarts, iterations) < 1:
            raise ValueError("restarts and iterations must be at least 1")
        self.restarts, self.iterations = restarts, iterations

    def _confidence(self, affinities: Tensor) -> Tensor:
        """1 at a centre, and 0 halfway between the two nearest."""
        nearest, second = affinities.topk(2).values.neg().clamp_min(1e-30).T
        return 1 - nearest / second

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        model = cluster.KMeans(
            self.clusters, n_init=self.restarts, max_iter=self.iterations, random_state=seed
        )
        # Too few distinct points is a collapse, which the evaluation reports in its own words.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(features.cpu().numpy())
        return {"centres": features.new_tensor(model.cluster_centers_)}

    def _affinities(self, features: Tensor) -> Tensor:
        centres = self.fitted["centres"]
        origin = centres.mean(0)  # products around a distant origin would lose the differences
        features, centres = features - origin, centres - origin
        return 2 * features @ centres.T - centres.square().sum(1) - features.square().sum(1, True)
