"""The connected components of the nearest-neighbour graph, as a baseline that learns nothing."""

from dataclasses import dataclass

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from clustering.arrays import largest_first
from clustering.clusterer import Clusterer
from clustering.neighbours.graph import NeighbourGraph
from clustering.neighbours.search import Indices
from clustering.ranges import AtLeastOne

FAR = 1e30  # the distance to a cluster that has no image
DISTANCES_AT_ONCE = 2**22


@dataclass(eq=False, repr=False)
class GraphComponents(Clusterer):
    """Takes the graph's largest components as clusters. Any other image joins the nearest.

    Args:
        clusters: The number of clusters.
        normalise: Scale each image's features to length 1 first.
        pca: Then keep at most this many principal components.
        links: Two images are linked if each is among the other's nearest. Of all numbers of
            nearest up to this, the one is taken that makes the smallest cluster largest.
    """

    kind = "graph"
    links: AtLeastOne[int] = 12

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        graph = NeighbourGraph.among(features.cpu().numpy(), self.links)
        counts = range(graph.others.shape[1], 0, -1)
        candidates = (_components(graph.nearest(count)) for count in counts)
        components = max(candidates, key=lambda members: (members == self.clusters - 1).sum())
        kept = torch.from_numpy(components < self.clusters)
        members = torch.from_numpy(components)[kept].to(features.device)
        return {"points": features[kept], "members": members}

    def _affinities(self, features: Tensor) -> Tensor:
        """Return minus the distance to each cluster's nearest training image."""
        points, members = self.fitted["points"], self.fitted["members"]
        nearest = features.new_full((len(features), self.clusters), FAR)
        step = max(1, DISTANCES_AT_ONCE // len(points))
        for rows, out in zip(features.split(step), nearest.split(step), strict=True):
            out.scatter_reduce_(1, members.expand(len(rows), -1), torch.cdist(rows, points), "amin")
        return -nearest

    def _confidence(self, affinities: Tensor) -> Tensor:
        nearest, second = affinities.topk(2).values.neg().clamp_min(1 / FAR).T
        return 1 - nearest / second


def _components(graph: NeighbourGraph) -> Indices:
    """Number each image's connected component under mutual links, largest first."""
    return largest_first(connected_components(graph.mutual().matrix(), directed=False)[1])
