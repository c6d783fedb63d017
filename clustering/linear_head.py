"""Clusters that a method has learned itself, as a linear layer on its features."""

from torch import Tensor
from torch.nn import functional as F

from clustering.arrays import on_cuda_or_host
from clustering.clusterer import Clusterer
from clustering.kmeans import KMeans


class LinearHead(Clusterer):
    """A clusterer whose affinities are a linear layer's logits.

    Without weights it stands for a method that has no clusters yet, and `fit` runs K-means.
    """

    kind = "own"
    _is_kmeans = False

    def __init__(self, clusters: int = 10) -> None:
        super().__init__(clusters)

    @classmethod
    def with_weights(cls, weight: Tensor, bias: Tensor) -> "LinearHead":
        """Build a fitted head from a copy of `weight`, (clusters, D), and `bias`, (clusters,)."""
        head = cls(len(weight))
        weight, bias = (on_cuda_or_host(part.detach()).float().clone() for part in (weight, bias))
        head.fitted = {"weight": weight, "bias": bias}
        return head

    @classmethod
    def nearest_of(cls, centres: Tensor) -> "LinearHead":
        """Build the head that picks the nearest of `centres`, (clusters, D).

        Its logits are minus the squared distances, but for a term that all centres share.
        """
        return cls.with_weights(2 * centres, -centres.square().sum(1))

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        if self.fitted and not self._is_kmeans:  # training has fitted it
            return self.fitted
        self._is_kmeans = True
        kmeans = KMeans(self.clusters).fit(features, seed=seed)
        return self.nearest_of(kmeans.fitted["centres"]).fitted

    def _affinities(self, features: Tensor) -> Tensor:
        return F.linear(features, self.fitted["weight"], self.fitted["bias"])
