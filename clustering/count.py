"""Choosing the number of clusters without labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from clustering.arrays import Array, as_tensor
from clustering.clusterer import Clusterer
from clustering.feature_graph import SAMPLE, FeatureGraph
from clustering.neighbours.search import PROGRESS_DELAY, Indices, Points
from clustering.space import distinct_sample, silhouette, unit

MOST_CLUSTERS, FEWEST_MEMBERS = 500, 6
WEAK_SCORE = 0.12
GROWTH = 1.13  # from one number tried to the next
ALWAYS_TRIED, PATIENCE = 40, 4  # past the first, it stops at this many times the best number
WIDEST_GAPS = 3
RATE_FLOOR = 0.03  # a mode that fades more slowly than this is as good as a separate piece
OTHER_LEVEL = 1.4  # another level has this many times more or fewer clusters


@dataclass
class CountChoice:
    scores: dict[int, float]  # of each number tried

    @property
    def clusters(self) -> int:
        return max(self.scores, key=self.scores.__getitem__)

    @property
    def levels(self) -> list[int]:
        """The next best numbers that are clearly coarser or finer, best first."""
        taken: list[int] = []
        for count in sorted(self.scores, key=self.scores.__getitem__, reverse=True):
            if all(max(count / each, each / count) >= OTHER_LEVEL for each in taken):
                taken.append(count)
        return taken[1:4]

    @property
    def reason(self) -> str:
        best = self.clusters
        text = (
            f"Of {min(self.scores)} to {max(self.scores)} clusters, {best} are set apart best, "
            f"with a score of {self.scores[best]:.2f}."
        )
        if self.scores[best] < WEAK_SCORE:
            text += " That is weak, so the images may be of one kind, or of no clear number."
        elif best >= MOST_CLUSTERS:
            text += " No more were tried; give --clusters a larger number to compare."
        if levels := ", ".join(f"{each} ({self.scores[each]:.2f})" for each in self.levels):
            text += f" The next best levels are {levels}."
        return text


def choose_count(
    clusterer: Clusterer, features: Array, seed: int, fewest: int = 2, progress: bool = False
) -> CountChoice:
    """Compare cuts of a sample's neighbour graph, scaled and projected as `clusterer` does."""
    rows = as_tensor(features).float().cpu().numpy()
    rows = clusterer.fit_preparation(rows[distinct_sample(rows, SAMPLE, seed)])
    if len(rows) <= fewest:
        return CountChoice({fewest: 0.0})
    graph = FeatureGraph(rows)
    most = max(fewest, min(MOST_CLUSTERS, len(rows) // FEWEST_MEMBERS))
    directions = unit(graph.principal)

    def score(count: int) -> float:
        """Each factor alone errs: the first two towards many or few, the third at random."""
        members = graph.better(graph.cut(count, seed, restarts=2), graph.compact(count, seed, 2))
        apart = max(0, modularity(graph, members)) ** 2 * max(0, silhouette(directions, members))
        return apart * float(_gaps(graph, count)[-1])

    scores: dict[int, float] = {}
    counts, title = list(_ladder(fewest, most)), "Choosing the number of clusters"
    for count in tqdm(counts, title, leave=False, delay=PROGRESS_DELAY, disable=not progress):
        if count > ALWAYS_TRIED and scores and count > PATIENCE * CountChoice(scores).clusters:
            break
        scores[count] = score(count)
    widest = fewest + np.argsort(-_gaps(graph, max(scores))[fewest - 1 :])[:WIDEST_GAPS]
    scores |= {count: score(count) for count in widest.tolist() if count not in scores}
    return CountChoice(dict(sorted(scores.items())))


def modularity(graph: FeatureGraph, members: Indices) -> float:
    """The share of links within clusters, less that of a random graph (Newman and Girvan 2004)."""
    shares = graph.graph.sum(1) / graph.graph.sum()
    return float(shares @ graph.support(members) - np.square(np.bincount(members, shares)).sum())


def _gaps(graph: FeatureGraph, most: int) -> Points:
    """For 1 to `most` clusters: how much faster the next mode fades than the last that they use."""
    rates = graph.rates(most)[: most + 1] + RATE_FLOOR
    return rates[1:] / rates[:-1]


def _ladder(count: int, most: int) -> Iterator[int]:
    while count < most:
        yield count
        count = max(count + 1, math.floor(count * GROWTH))
    yield most
