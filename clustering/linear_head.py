"""Clusters that a method has learned itself, as a linear layer on its features."""

from torch import Tensor, nn
from torch.nn import functional as F

from clustering.clusterer import Clusterer
from clustering.placement import on_cuda_or_host


class LinearHead(Clusterer):
    kind = "own"

    def __init__(self, clusters: int) -> None:
        super().__init__(clusters)

    @classmethod
    def of(cls, layer: nn.Linear) -> "LinearHead":
        head = cls(layer.out_features)
        head.fitted = {
            name: on_cuda_or_host(each.detach()).float().clone()
            for name, each in layer.named_parameters()
        }
        return head

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        return self.fitted  # training has fitted it

    def _affinities(self, features: Tensor) -> Tensor:
        return F.linear(features, self.fitted["weight"], self.fitted["bias"])
