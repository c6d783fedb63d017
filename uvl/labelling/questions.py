"""Which images are most worth an answer: those that stand for many that no answer is near."""

import heapq
from collections.abc import Collection

import numpy as np

from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Indices, Points
from clustering.space import unit

QUESTIONS, SAMPLE, LARGEST_SAMPLE = 500, 4000, 12_000


def choose_questions(graph: FeatureGraph, answered: Collection[int]) -> list[int]:
    """The pictures to ask about, best first."""
    return cover(unit(graph.step @ graph.points), QUESTIONS, answered)


def cover(
    places: Points, count: int, taken: Collection[int] = (), among: Indices | None = None
) -> list[int]:
    """Choose the `count` points that cover all the others best, and list the best first.

    This is greedy facility location (Nemhauser, Wolsey and Fisher 1978). Each point is worth its
    likeness to the nearest one taken, and the next choice adds most to that sum.
    """
    order = np.random.default_rng(0).permutation(np.arange(len(places)) if among is None else among)
    sample = order[: min(max(SAMPLE, 2 * count), LARGEST_SAMPLE)]
    likeness = places[sample] @ places[sample].T
    covered = np.zeros(len(sample), np.float32)
    for block in np.array_split(np.fromiter(taken, int), 1 + len(taken) // SAMPLE):
        covered = np.maximum(covered, (places[block] @ places[sample].T).max(0, initial=0))

    # A gain only falls, so a stale one bounds it, and few are computed again (Minoux 1978).
    heap = [(-np.inf, row) for row, image in enumerate(sample.tolist()) if image not in taken]
    chosen: list[int] = []
    while heap and len(chosen) < count:
        _, row = heapq.heappop(heap)
        gain = float(np.maximum(likeness[row] - covered, 0).sum())
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, row))
        else:
            chosen.append(int(sample[row]))
            covered = np.maximum(covered, likeness[row])
    others = [image for image in order[len(sample) :].tolist() if image not in taken]
    return (chosen + others)[:count]
