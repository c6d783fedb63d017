"""K-means on a diffusion map (Coifman and Lafon 2006) of the neighbour graph.

Images are near in that map if random walks from them end in the same places. So a cluster may be
large or small, round or drawn out, as long as few links leave it. Where the graph is no guide,
K-means on the smoothed features takes its place.
"""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from clustering.clusterer import Clusterer
from clustering.feature_graph import DAMPING, LINKS, SAMPLE, FeatureGraph, PointGraph
from clustering.neighbours.search import Indices, Points, nearest, squared_distances
from clustering.ranges import AtLeastOne
from clustering.space import Space, distinct_sample

FEWEST_SAMPLED, USUAL_PER_CLUSTER, FEWEST_PER_CLUSTER = 3000, 300, 30
VOTERS = 10
DAMPINGS = DAMPING / 1.5, DAMPING, DAMPING * 1.5


@dataclass(eq=False, repr=False)
class Diffusion(Clusterer):
    """Cuts the neighbour graph of a sample. Any other image joins its nearest in that sample.

    Args:
        clusters: The number of clusters.
        normalise: Scale each image's features to length 1 first.
        pca: Then keep at most this many principal components.
        links: How many neighbours each image has in the graph. Half and twice as many are
            tried too, and the cut is kept that agrees most with the others.
    """

    kind = "diffusion"
    links: AtLeastOne[int] = LINKS

    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        rows = features.cpu().numpy()
        # With many more images to a cluster, links are so short that a class falls into its styles.
        size = min(SAMPLE, max(FEWEST_SAMPLED, USUAL_PER_CLUSTER * self.clusters))
        rows = rows[distinct_sample(rows, max(size, FEWEST_PER_CLUSTER * self.clusters), seed)]
        graph = FeatureGraph(rows, self.links, sample=len(rows))
        cuts = usual_cut(graph, self.clusters, seed), graph.compact(self.clusters, seed)
        return _voters(graph, graph.better(*cuts), features.device)

    def follow(self, features: Points, members: Indices) -> None:
        """Adopt the given clusters of (N, D) features, so that other images can join them."""
        rows = self.fit_preparation(self._validated(features, fitting=True))
        sample = distinct_sample(rows, max(SAMPLE, FEWEST_PER_CLUSTER * self.clusters), seed=0)
        graph = FeatureGraph(rows[sample], self.links)
        self.fitted |= _voters(graph, members[sample], torch.device("cpu"))

    def _affinities(self, features: Tensor) -> Tensor:
        fitted = {name: tensor.cpu().numpy() for name, tensor in self.fitted.items()}
        places = Space.of(fitted).place(features.cpu().numpy())
        voters, weights = nearest_voters(fitted["points"], places)
        votes = np.zeros((len(places), self.clusters), np.float32)
        cells = np.arange(len(places))[:, None], fitted["members"][voters]
        np.add.at(votes, cells, weights * fitted["strength"][voters])
        return features.new_tensor(votes)

    def _confidence(self, affinities: Tensor) -> Tensor:
        best, second = affinities.topk(2).values.T
        return (best - second).clamp(0, 1)


def usual_cut(graph: FeatureGraph, clusters: int, seed: int) -> Indices:
    """Cut the graph under nine settings, and return the cut that agrees most with the rest.

    Any one setting now and then splits a class and joins two others, but most do not.
    """
    sparser = PointGraph(graph.points, max(1, graph.links // 2))
    graphs = sparser, graph, PointGraph(graph.points, 2 * graph.links)
    cuts = [linked.cut(clusters, seed, damping) for linked in graphs for damping in DAMPINGS]
    return max(cuts, key=lambda cut: sum(adjusted_rand_score(cut, other) for other in cuts))


def _voters(graph: FeatureGraph, members: Indices, device: torch.device) -> dict[str, Tensor]:
    """Collect what prediction needs: the space, and each point with its cluster and strength."""
    arrays = vars(graph.space) | {"points": graph.points, "members": members}
    arrays["strength"] = graph.strength(members)
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


def nearest_voters(points: Points, places: Points) -> tuple[Indices, Points]:
    """Find each place's nearest points, and their shares of a vote, both (N, voters).

    A point that lies at the very place has the whole vote.
    """
    voters = nearest(points, places, min(VOTERS, len(points)))
    weights = 1 / (squared_distances(points, places, voters) + 1e-9)
    return voters, weights / weights.sum(1, keepdims=True)
