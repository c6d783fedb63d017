"""A mixture of Gaussians, fitted by `clustering.em`."""

import math
import warnings
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from sklearn.cluster import AgglomerativeClustering
from torch import Tensor

from clustering import em
from clustering.clusterer import Clusterer
from clustering.kmeans import KMeans
from clustering.neighbours.graph import NeighbourGraph
from clustering.ranges import AtLeastOne, Range

LARGEST_COVARIANCES = 2**25  # numbers in all components together
START_ITERATIONS = 15

PATCH_LINKS, PATCH_SAMPLE = 5, 20_000


@dataclass(eq=False, repr=False)
class GMM(Clusterer):
    """A mixture of Gaussians. An image's cluster is its most likely component.

    Args:
        clusters: The number of components.
        normalise: Scale each image's features to length 1 first.
        pca: Then keep at most this many principal components.
        covariance: The form of each component's covariance.
        regularisation: Added to every variance, as a share of the features' mean variance.
        iterations: The most iterations of EM.
        tolerance: EM stops when the mean log-likelihood changes by less.
        restarts: Restarts of the K-means that EM starts from.
        start: What EM starts from: K-means, or patches of the nearest-neighbour graph.
    """

    kind = "gmm"
    clusters: int = 130
    covariance: Literal["full", "diagonal"] = "full"
    regularisation: Annotated[float, Range("be at least 1e-9", 1e-9)] = 1e-3
    iterations: AtLeastOne[int] = 50
    tolerance: float = 1e-3
    restarts: AtLeastOne[int] = 1
    start: Literal["kmeans", "patches"] = "kmeans"

    def check(self, images: int, width: int) -> None:
        super().check(images, width)
        most = math.isqrt(LARGEST_COVARIANCES // self.clusters)
        if self.covariance == "full" and min(width, self.pca or width) > most:
            raise ValueError(
                f"{self.clusters} full covariances of {width} features need too much memory; "
                f"set pca to {most} or less, or covariance to diagonal"
            )

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        ridge = self.regularisation * (float(features.var(0).mean()) or 1)
        full = self.covariance == "full"
        mixture = em.from_clusters(*self._first_clusters(features, seed), full, ridge)
        before = -math.inf
        for _ in range(self.iterations):
            mixture, likelihood = em.step(features, mixture, ridge)
            if abs(likelihood - before) < self.tolerance:
                break
            before = likelihood
        return vars(mixture)

    def _first_clusters(self, features: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the start of EM: features, the cluster of each, and a point near each cluster."""
        if self.start == "patches":
            sample, patches = grow_patches(features, self.clusters, seed)
            return sample, patches, sample.mean(0).expand(self.clusters, -1)
        kmeans = KMeans(self.clusters, restarts=self.restarts, iterations=START_ITERATIONS)
        kmeans.fit(features, seed=seed)
        return features, kmeans.labels_, kmeans.fitted["centres"]

    def _affinities(self, features: Tensor) -> Tensor:
        mixture = em.Mixture(*(self.fitted[name] for name in ("weights", "means", "covariances")))
        return em.log_joint_of(mixture)(features)


def grow_patches(features: Tensor, clusters: int, seed: int) -> tuple[Tensor, Tensor]:
    """Cluster a random sample along its neighbour graph; return the sample and its clusters.

    K-means cuts straight across thin sheets that lie close together, such as the views of two
    chairs, and EM seldom parts them again. Ward's merges between neighbours stay on one sheet.
    """
    order = torch.randperm(len(features), generator=torch.Generator().manual_seed(seed))
    sample = features[order[: max(PATCH_SAMPLE, clusters)]]
    points = sample.cpu().numpy()
    graph = NeighbourGraph.among(points, PATCH_LINKS).matrix()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the number of connected components")  # as we hope
        patches = AgglomerativeClustering(clusters, connectivity=graph).fit_predict(points)
    return sample, torch.from_numpy(patches).to(features.device)
