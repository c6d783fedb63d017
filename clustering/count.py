"""Chooses the number of clusters without labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from clustering.arrays import Array, as_tensor
from clustering.clusterer import Clusterer
from clustering.feature_graph import SAMPLE, FeatureGraph
from clustering.neighbours.graph import NeighbourGraph
from clustering.neighbours.search import Indices, Points, progress_bar
from clustering.space import distinct_sample, unit

MOST_CLUSTERS, FEWEST_MEMBERS = 500, 6
WEAK_SCORE = 0.12
GROWTH = 1.13  # from one number tried to the next
ALWAYS_TRIED, PATIENCE = 40, 4  # past the first, it stops at this many times the best number
GAPS_TRIED, WIDEST_GAP = 3, 1.5  # a wider one counts no more, or tight little groups would win
MANY_OBJECTS, FEWEST_OBJECTS, GAP_OF_OBJECTS = 30, 4, 3.0  # in a folder, in a class, and their gap
RATE_FLOOR = 0.03  # a mode that fades more slowly than this is as good as a separate piece
REACH, MOST_JUDGES = 0.1, 2500  # modularity counts links to a tenth of so many images
OTHER_LEVEL = 1.4  # another level has this many times more or fewer clusters


@dataclass
class CountChoice:
    """The scores of the numbers of clusters that were tried, and the choice that they make."""

    scores: dict[int, float]  # of each number tried

    @property
    def clusters(self) -> int:
        """The number with the best score."""
        return max(self.scores, key=self.scores.__getitem__)

    @property
    def levels(self) -> list[int]:
        """The next best numbers that are clearly coarser or finer, best first."""
        taken: list[int] = []
        for count in sorted(self.scores, key=self.scores.__getitem__, reverse=True):
            if all(max(count / kept, kept / count) >= OTHER_LEVEL for kept in taken):
                taken.append(count)
        return taken[1:4]

    @property
    def reason(self) -> str:
        """A few sentences that explain the choice to the user."""
        best = self.clusters
        text = (
            f"Of {min(self.scores)} to {max(self.scores)} clusters, {best} are set apart best, "
            f"with a score of {self.scores[best]:.2f}."
        )
        if self.scores[best] < WEAK_SCORE:
            text += " That is weak, so the images may be of one kind, or of no clear number."
        elif best >= MOST_CLUSTERS:
            text += " No more were tried; give --clusters a larger number to compare."
        if levels := ", ".join(f"{count} ({self.scores[count]:.2f})" for count in self.levels):
            text += f" The next best levels are {levels}."
        return text


def choose_count(
    clusterer: Clusterer, features: Array, seed: int, fewest: int = 2, progress: bool = False
) -> CountChoice:
    """Choose the number of clusters, by comparing cuts of a sample's neighbour graph.

    Args:
        clusterer: Its `normalise` and `pca` prepare the features.
        features: (N, D).
        seed: Decides the sample and the starts of K-means.
        fewest: The smallest number to try.
        progress: Show a bar if it takes long.
    """
    rows = as_tensor(features).float().cpu().numpy()
    rows = clusterer.fit_preparation(rows[distinct_sample(rows, SAMPLE, seed)])
    if len(rows) <= fewest:
        return CountChoice({fewest: 0.0})
    graph = FeatureGraph(rows)
    most = max(fewest, min(MOST_CLUSTERS, len(rows) // FEWEST_MEMBERS))
    directions = unit(graph.principal)
    judges = np.random.default_rng(0).permutation(len(rows))[:MOST_JUDGES]
    links = _far_reaching(graph.points[judges])

    def score(count: int) -> float:
        """Multiply modularity, silhouette and spectral gap, since each alone errs.

        The first two lean towards many clusters or few, and the gap errs at random.
        """
        members = graph.better(graph.cut(count, seed, restarts=2), graph.compact(count, seed, 2))
        linked = max(0, modularity(links, members[judges]))
        apart = linked**2 * max(0, silhouette(directions, members))
        return apart * min(float(_gaps(graph, count)[-1]), WIDEST_GAP)

    scores: dict[int, float] = {}
    counts = list(_ladder(fewest, most))
    for count in progress_bar("Choosing the number of clusters", progress, iterable=counts):
        if count > ALWAYS_TRIED and scores and count > PATIENCE * CountChoice(scores).clusters:
            break
        scores[count] = score(count)
    widest = fewest + np.argsort(-_gaps(graph, max(scores))[fewest - 1 :])[:GAPS_TRIED]
    scores |= {count: score(count) for count in widest.tolist() if count not in scores}
    best = CountChoice(scores).clusters
    if best >= MANY_OBJECTS and _gaps(graph, best)[-1] > GAP_OF_OBJECTS:
        scores = _favouring_classes(scores, best)
    return CountChoice(dict(sorted(scores.items())))


def _favouring_classes(scores: dict[int, float], objects: int) -> dict[int, float]:
    """Prefer a coarser level when the best one is many separate objects of a few classes.

    The scores of fine levels are lowered to just under the best coarse one, unless that is weak.
    """
    coarse = {count: score for count, score in scores.items() if FEWEST_OBJECTS * count <= objects}
    if (best := max(coarse.values(), default=0)) < WEAK_SCORE:
        return scores
    return {count: score * 0.9 * best / scores[objects] for count, score in scores.items()} | coarse


def modularity(links: csr_array, members: Indices) -> float:
    """Compute the share of links within clusters, less that expected by chance.

    This is the modularity of Newman and Girvan (2004).
    """
    ends, shares = links.tocoo(), links.sum(1) / links.sum()
    inside = ends.data @ (members[ends.row] == members[ends.col]) / links.sum()
    return float(inside - np.square(np.bincount(members, shares)).sum())


def _far_reaching(points: Points) -> csr_array:
    """Build a graph whose links reach past the views of one object, to the rest of its class."""
    graph = NeighbourGraph.among(points, max(FEWEST_MEMBERS, round(REACH * len(points))))
    ranks = np.arange(2, graph.others.shape[1] + 2, dtype=np.float32)
    one_way = graph.matrix(np.tile(1 / ranks, (len(points), 1)))
    return one_way + one_way.T


def silhouette(directions: Points, members: Indices) -> float:
    """Compute the mean silhouette by cosine distance, in time linear in the points.

    scikit-learn's compares all pairs. The mean distance to a cluster needs only that cluster's sum.
    """
    _, members, sizes = np.unique(members, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    sums = np.zeros((len(sizes), directions.shape[1]), np.float32)
    np.add.at(sums, members, directions)
    totals, own = sizes - directions @ sums.T, (np.arange(len(members)), members)
    within = totals[own] / (sizes[members] - 1).clip(1)
    totals[own] = np.inf
    beside = (totals / sizes).min(1)
    widths = (beside - within) / np.maximum(within, beside).clip(1e-9)
    return float((widths * (sizes[members] > 1)).mean())


def _gaps(graph: FeatureGraph, most: int) -> Points:
    """Compute the spectral gap for 1 to `most` clusters.

    A gap is how many times faster the next mode fades than the last one that the clusters use.
    """
    rates = graph.rates(most)[: most + 1] + RATE_FLOOR
    return rates[1:] / rates[:-1]


def _ladder(count: int, most: int) -> Iterator[int]:
    """Yield the numbers of clusters to try, from `count` to `most`, in growing steps."""
    while count < most:
        yield count
        count = max(count + 1, math.floor(count * GROWTH))
    yield most
