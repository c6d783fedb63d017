"""The neighbour graph of a folder's features. Clusters are cut from it, and labels spread on it."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from clustering.arrays import largest_first
from clustering.cover import cover
from clustering.kmeans import fit_kmeans
from clustering.neighbours.graph import NeighbourGraph, slowest_modes
from clustering.neighbours.search import Indices, Points, nearest_others
from clustering.space import Space, by_blocks, distinct_sample, unit

SAMPLE, LINKS, REPRESENTATIVES = 10_000, 30, 500
DAMPING = 3.0  # the first mode that the clusters do not need shrinks by e to this power
RESTARTS, RESTARTED_CLUSTERS = 8, 400
WEAKEST, DIFFUSION_STEPS = 0.01, 10
TOLERANCE, FEW_LINKS = 1.25, 0.01  # a factor on the share of links that is severed, and a share


class PointGraph:
    """The neighbour graph of (N, D) points of length 1. Each part is computed on first use."""

    def __init__(self, points: Points, links: int, progress: bool = False) -> None:
        self.points, self.links, self.progress = points, links, progress
        self._rates, self._modes = np.empty(0, np.float32), points[:, :0]

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def neighbours(self) -> Indices:
        """Each point's nearest others, (N, links), nearest first."""
        # Among few images, all the links would reach into other classes.
        links = min(self.links, max(len(self) // 8, 2), len(self) - 1)
        return nearest_others(self.points, links, self.progress)

    @cached_property
    def graph(self) -> csr_array:
        """The weights of the links, as a symmetric (N, N) matrix."""
        return NeighbourGraph(self.points, self.neighbours).by_rank()

    @cached_property
    def step(self) -> csr_array:
        """The transition matrix of a random walk. `step @ values` averages over neighbours."""
        return diags_array(1 / self.graph.sum(1)) @ self.graph

    @cached_property
    def smoothed(self) -> Points:
        """The mean end of a two-step walk from each point, scaled to length 1."""
        return unit(self.step @ (self.step @ self.points))

    @cached_property
    def representatives(self) -> Indices:
        """Points that stand for all the others. Any first few of them do so too."""
        return np.array(cover(unit(self.step @ self.points), REPRESENTATIVES))

    def diffuse(self, values: Points, share: float) -> Points:
        """Spread (N, K) values over the graph. `share` of each comes from the neighbours."""
        mixed = values
        for _ in range(DIFFUSION_STEPS):
            mixed = (1 - share) * values + share * (self.step @ mixed)
        return mixed.astype(np.float32, copy=False)

    def rates(self, clusters: int) -> Points:
        """Return how fast each slow mode fades, for as many modes as `clusters` need."""
        wanted = min(2 * clusters + 20, clusters + 100, len(self))
        if len(self._rates) < wanted:  # with some in hand, for the next larger number
            self._rates, self._modes = slowest_modes(self.graph, max(wanted, 2 * len(self._rates)))
        return self._rates[:wanted]

    def cut(
        self, clusters: int, seed: int, damping: float = DAMPING, restarts: int = RESTARTS
    ) -> Indices:
        """Cluster the points by K-means on the graph's diffusion map."""
        if len(self) <= clusters:
            return np.arange(len(self))
        rates = self.rates(clusters)
        left = np.exp(-damping * rates / max(rates[clusters], 1e-4))
        return _kmeans(unit(self._modes[:, : len(rates)] * left), clusters, seed, restarts)

    def compact(self, clusters: int, seed: int, restarts: int = RESTARTS) -> Indices:
        """Cluster the points by K-means on their smoothed places.

        Many views of one object fill each other's links, so the graph is in more pieces than
        there are classes, and knows nothing of which belong together. Their distances do.
        """
        if len(self) <= clusters:
            return np.arange(len(self))
        return _kmeans(self.smoothed, clusters, seed, restarts)

    def better(self, cut: Indices, compact: Indices, tolerance: float = TOLERANCE) -> Indices:
        """Choose between two clusterings: `compact`, unless it severs clearly more links.

        K-means does sever more when it halves a large class.
        """
        severed = [max(1 - self.support(members).mean(), 1e-9) for members in (cut, compact)]
        return cut if severed[1] > tolerance * severed[0] + FEW_LINKS else compact

    def support(self, members: Indices) -> Points:
        """Compute the share of each image's links that stay in its cluster."""
        links = self.graph.tocoo()
        inside = links.data * (members[links.row] == members[links.col])
        return np.bincount(links.row, inside, len(members)) / self.graph.sum(1).clip(1e-9)

    def strength(self, members: Indices) -> Points:
        """Score each image in (0, 1], highest in the middle of its cluster."""
        centres = np.zeros((members.max() + 1, self.points.shape[1]), np.float32)
        np.add.at(centres, members, self.points)
        closeness = (1 + (self.points * unit(centres)[members]).sum(1)) / 2
        return (self.support(members) * closeness).clip(WEAKEST, 1).astype(np.float32)


class FeatureGraph(PointGraph):
    """The neighbour graph of features, built in their slowly varying `Space`."""

    def __init__(
        self,
        features: Points,
        links: int = LINKS,
        sample: int = SAMPLE,
        progress: bool = False,
        known: tuple[Space, Indices] | None = None,
    ) -> None:
        """Fit the space and project the features. The links are found on first use.

        Args:
            features: (N, D). They are read a block at a time, and not kept.
            links: The most neighbours of an image.
            sample: How many images decide the space in which neighbours are sought.
            progress: Show a bar if the search takes long.
            known: The `space` and the `neighbours` of an earlier graph of these features.
        """
        if known:
            self.space, self.neighbours = known
        else:
            self.space = Space.fit(features[distinct_sample(features, sample, seed=0)])
        self.principal = self.space.principal(features)
        super().__init__(self.space.slowest(self.principal), links, progress)

    @cached_property
    def detailed(self) -> Points:
        """Smoothed points of length 1 that also keep the directions which `points` drop.

        A classifier that learns from a person's answers may need those.
        """
        joined = by_blocks(
            len(self), lambda rows: unit(np.hstack([self.points[rows], unit(self.principal[rows])]))
        )
        return by_blocks(len(self), lambda rows: unit(joined[rows] + self.step[rows] @ joined))


def _kmeans(places: Points, clusters: int, seed: int, restarts: int) -> Indices:
    restarts = min(restarts, max(1, RESTARTED_CLUSTERS // clusters))
    return largest_first(fit_kmeans(places, clusters, restarts, seed).labels_)
