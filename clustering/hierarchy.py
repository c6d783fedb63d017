"""Coarser and finer clusters, nested with the chosen ones."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage

from clustering.arrays import largest_first
from clustering.count import FEWEST_MEMBERS, MOST_CLUSTERS
from clustering.kmeans import fit_kmeans
from clustering.neighbours.search import Indices, Points
from clustering.space import unit

FACTORS = 2, 4  # times as many clusters, and as few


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
