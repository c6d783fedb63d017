"""Chooses the number of clusters without labels, and nests coarser and finer levels with them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.sparse import csr_array

from clustering.arrays import Array, as_tensor, largest_first
from clustering.clusterer import Clusterer
from clustering.feature_graph import FeatureGraph, PointGraph
from clustering.kmeans import fit_kmeans
from clustering.neighbours.graph import NeighbourGraph
from clustering.neighbours.search import Indices, Points, progress_bar
from clustering.space import distinct_sample, unit

SAMPLE, MOST_CLUSTERS, FEWEST_MEMBERS = 5000, 500, 6
WEAK_SCORE = 0.12
GROWTH = 1.13  # from one number tried to the next
ALWAYS_TRIED, PATIENCE = 40, 4  # past the first, it stops at this many times the best number
GAPS_TRIED, WIDEST_GAP = 3, 1.5  # a wider one counts no more, or tight little groups would win
# A score is raised by the number to the power `LEAN`, since too many clusters cost a person a few
# more names, and too few cost many corrections.
LEAN, POWER = 0.15, 20
RATE_FLOOR = 0.03  # a mode that fades more slowly than this is as good as a separate piece
REACH, MOST_JUDGES = 0.1, 2500  # modularity counts links to a tenth of so many images
OTHER_LEVEL = 1.4  # another level has this many times more or fewer clusters
FACTORS = 2, 4  # the nested levels have this many times more clusters, and fewer


@dataclass
class CountChoice:
    """The scores of the numbers of clusters that were tried, and the one that was chosen."""

    clusters: int
    scores: dict[int, float]  # of each number tried

    @property
    def levels(self) -> list[int]:
        """The next best numbers that are clearly coarser or finer, best first."""
        taken = [self.clusters]
        for count in sorted(self.scores, key=self.scores.__getitem__, reverse=True):
            if all(max(count / kept, kept / count) >= OTHER_LEVEL for kept in taken):
                taken.append(count)
        return taken[1:4]

    @property
    def reason(self) -> str:
        """A few sentences that explain the choice to the user."""
        best = self.clusters
        text = (
            f"Of {min(self.scores)} to {max(self.scores)} clusters, {best} are set well apart, "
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
        return CountChoice(fewest, {fewest: 0.0})
    graph = FeatureGraph(rows)
    most = max(fewest, min(MOST_CLUSTERS, len(rows) // FEWEST_MEMBERS))
    directions = unit(graph.principal)
    judges = np.random.default_rng(0).permutation(len(rows))[:MOST_JUDGES]
    links, denser = _far_reaching(graph.points[judges]), PointGraph(graph.points, 3 * graph.links)

    def score(count: int) -> float:
        """Multiply modularity, silhouette and spectral gap, since each alone errs.

        The first two lean towards many clusters or few, and the gap errs at random. So it is
        the mean of two graphs' gaps.
        """
        members = graph.better(graph.cut(count, seed, restarts=2), graph.compact(count, seed, 2))
        linked = max(0, modularity(links, members[judges]))
        apart = linked**2 * max(0, silhouette(directions, members))
        gap = math.sqrt(_gaps(graph, count)[-1] * _gaps(denser, count)[-1])
        return apart * min(gap, WIDEST_GAP)

    scores: dict[int, float] = {}
    counts = list(_ladder(fewest, most))
    for count in progress_bar("Choosing the number of clusters", progress, iterable=counts):
        if count > ALWAYS_TRIED and scores and count > PATIENCE * middle_count(scores):
            break
        scores[count] = score(count)
    widest = fewest + np.argsort(-_gaps(graph, max(scores))[fewest - 1 :])[:GAPS_TRIED]
    scores |= {count: score(count) for count in widest.tolist() if count not in scores}
    return CountChoice(middle_count(scores), dict(sorted(scores.items())))


def middle_count(scores: dict[int, float], lean: float = LEAN) -> int:
    """Choose the median of the numbers, each weighed by a high power of its score.

    That is the best number if it stands out. Among many that score alike, the best changes with
    the seed, and the median does not.
    """
    counts = np.array(sorted(scores))
    leaning = np.array([scores[count] for count in counts]) * counts**lean
    if len(counts) == 1 or not leaning.any():
        return int(counts[0])
    weights = (leaning / leaning.max()) ** POWER * np.gradient(np.log(counts))
    return int(counts[np.searchsorted(weights.cumsum(), weights.sum() / 2)])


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


def _gaps(graph: PointGraph, most: int) -> Points:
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


def levels_around(points: Points, clusters: Indices) -> dict[int, Indices]:
    """Build coarser and finer levels of clusters around the given ones.

    Args:
        points: (N, D), of length 1.
        clusters: Each point's cluster, (N,).

    Returns:
        Each point's cluster at each level, (N,), by the level's number of clusters, coarsest first.
    """
    members = np.unique(clusters, return_inverse=True)[1]
    found = [*_merged(points, members), *_split(points, members)]
    levels = {int(level.max()) + 1: largest_first(level) for level in found}
    return dict(sorted((levels | {int(members.max()) + 1: clusters}).items()))


def _merged(points: Points, members: Indices) -> list[Indices]:
    """Make the coarser levels, by average linkage of the clusters' centres."""
    centres = np.zeros((members.max() + 1, points.shape[1]))
    np.add.at(centres, members, points)
    if len(centres) < 3:
        return []
    counts = {max(2, len(centres) // factor) for factor in FACTORS}
    tree = linkage(unit(centres), "average")
    return [cut_tree(tree, count)[members, 0] for count in counts]


def _split(points: Points, members: Indices) -> list[Indices]:
    """Make the finer levels by bisecting K-means, always where the squared error falls most."""

    def best_cut(inside: Indices) -> tuple[float, Indices]:
        if len(inside) < 2 * FEWEST_MEMBERS:
            return 0, inside
        halves = fit_kmeans(points[inside], 2, restarts=2, seed=0)
        moved = inside[halves.labels_ == 1]
        gain = len(inside) * points[inside].var(0).sum() - halves.inertia_
        return (gain if 0 < len(moved) < len(inside) else 0), moved

    members, count, levels = members.copy(), int(members.max()) + 1, []
    cuts = [best_cut(np.flatnonzero(members == cluster)) for cluster in range(count)]
    for factor in FACTORS:
        while len(cuts) < min(factor * count, 2 * MOST_CLUSTERS):
            widest = max(range(len(cuts)), key=lambda cluster: cuts[cluster][0])
            gain, moved = cuts[widest]
            if gain <= 0:
                break
            members[moved] = len(cuts)
            cuts[widest] = best_cut(np.flatnonzero(members == widest))
            cuts.append(best_cut(moved))
        levels.append(members.copy())
    return levels
