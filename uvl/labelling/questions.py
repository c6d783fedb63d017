"""Which images are most worth an answer: those that stand for many whose class is in doubt."""

import heapq
from collections.abc import Collection

import numpy as np

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import unit

QUESTIONS, SAMPLE, LARGEST_SAMPLE = 500, 4000, 12_000
REACH = 0.25  # of an answer to a doubtful picture, in cosines


def choose_questions(
    graph: FeatureGraph, confidence: Points, answered: Collection[int], among: Indices
) -> list[int]:
    """The pictures to ask about, best first. `confidence` is NaN for one that has no label."""
    places = unit(graph.step @ graph.points)
    if np.isnan(confidence[among]).mean() > 0.5 if len(among) else True:
        return cover(places, QUESTIONS, answered, among)
    doubts = 1 - np.nan_to_num(confidence)
    sample = among[np.argsort(-doubts[among], kind="stable")[:SAMPLE]]
    likeness = np.exp((graph.points[sample] @ graph.points[sample].T - 1) / REACH) * doubts[sample]
    return sample[_greedily(likeness, np.zeros(len(sample), np.float32), QUESTIONS)].tolist()


def cover(
    places: Points, count: int, taken: Collection[int] = (), among: Indices | None = None
) -> list[int]:
    """Choose the `count` points that cover all the others best, and list the best first."""
    order = np.random.default_rng(0).permutation(np.arange(len(places)) if among is None else among)
    order = order[~np.isin(order, list(taken))]
    sample = order[: min(max(SAMPLE, 2 * count), LARGEST_SAMPLE)]
    covered = np.zeros(len(sample), np.float32)
    for block in np.array_split(np.fromiter(taken, int), 1 + len(taken) // SAMPLE):
        covered = np.maximum(covered, (places[block] @ places[sample].T).max(0, initial=0))
    chosen = sample[_greedily(places[sample] @ places[sample].T, covered, count)]
    return [*chosen.tolist(), *order[len(sample) :].tolist()][:count]


def _greedily(worth: Points, covered: Points, count: int) -> Indices:
    """Choose rows of `worth` by greedy facility location (Nemhauser, Wolsey and Fisher 1978).

    Each column counts with its best chosen row, and the next choice adds most to that sum.
    """
    # A gain only falls, so a stale one bounds it, and few are computed again (Minoux 1978).
    heap = [(-np.inf, row) for row in range(len(worth))]
    chosen: list[int] = []
    while heap and len(chosen) < count:
        _, row = heapq.heappop(heap)
        gain = float(np.maximum(worth[row] - covered, 0).sum())
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, row))
        else:
            chosen.append(row)
            covered = np.maximum(covered, worth[row])
    return np.array(chosen, int)
