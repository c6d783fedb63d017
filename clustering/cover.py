"""Chooses a few points that stand for all the others."""

import heapq

import numpy as np

from clustering.neighbours.search import Indices, Points

SAMPLE, LARGEST_SAMPLE = 4000, 12_000


def cover(places: Points, count: int, among: Indices | None = None) -> list[int]:
    """Choose the `count` points that cover all the others best, and list the best first."""
    order = np.random.default_rng(0).permutation(np.arange(len(places)) if among is None else among)
    sample = order[: min(max(SAMPLE, 2 * count), LARGEST_SAMPLE)]
    chosen = sample[locate_facilities(places[sample] @ places[sample].T, count)]
    return [*chosen.tolist(), *order[len(sample) :].tolist()][:count]


def locate_facilities(worth: Points, count: int) -> Indices:
    """Choose rows of `worth` by greedy facility location (Nemhauser, Wolsey and Fisher 1978).

    Each column counts with its best chosen row, and the next choice adds most to that sum.
    """
    # A gain only falls, so a stale one bounds it, and few are computed again (Minoux 1978).
    heap = [(-np.inf, row) for row in range(len(worth))]
    covered = np.zeros(len(worth), np.float32)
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
