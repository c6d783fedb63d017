"""Coarser and finer clusters, nested with the chosen ones."""

import warnings

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from clustering.arrays import largest_first
from clustering.count import FEWEST_MEMBERS, MOST_CLUSTERS
from clustering.neighbours.search import Indices, Points
from clustering.space import unit

FACTORS = 2, 4  # times as many clusters, and as few


def levels_around(points: Points, clusters: Indices) -> dict[int, Indices]:
    """Each point's cluster at each level, by the level's number of clusters, coarsest first."""
    members = np.unique(clusters, return_inverse=True)[1]
    found = [*_merged(points, members), *_split(points, members)]
    levels = {int(each.max()) + 1: largest_first(each) for each in found}
    return dict(sorted((levels | {int(members.max()) + 1: clusters}).items()))


def _merged(points: Points, members: Indices) -> list[Indices]:
    """By average linkage of the clusters' centres."""
    centres = np.zeros((members.max() + 1, points.shape[1]))
    np.add.at(centres, members, points)
    if len(centres) < 3:
        return []
    counts = {max(2, len(centres) // factor) for factor in FACTORS}
    tree = linkage(unit(centres), "average")
    return [cut_tree(tree, count)[members, 0] for count in counts]


def _split(points: Points, members: Indices) -> list[Indices]:
    """By bisecting K-means: each time, the cut that lowers the squared error most is made."""

    def best_cut(inside: Indices) -> tuple[float, Indices]:
        if len(inside) < 2 * FEWEST_MEMBERS:
            return 0, inside
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            halves = KMeans(2, n_init=2, random_state=0).fit(points[inside])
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
