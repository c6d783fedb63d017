"""Nearest neighbours by Euclidean distance, with faiss: exact for few points, approximate for many.

The same points always give the same neighbours, and no global random state is read or moved.
"""

import functools
import math
import os
import sys
import warnings
from types import ModuleType
from typing import Any

import numpy as np
import torch  # before faiss: in the other order, PyTorch itself crashes on macOS
from numpy.typing import NDArray
from tqdm import tqdm

Points = NDArray[np.float32]
Indices = NDArray[np.int64]

EXACT_UP_TO = 20_000
RECALL, RECALL_SAMPLE = 0.995, 2000
MOST_COMPARED = 32_000  # with each point, in cells of mean size; it keeps the time near linear
CELLS_PER_ROOT, POINTS_TO_PLACE_A_CELL, ROUNDS = 3, 24, 6
VISITS_AT_ONCE, PAIRS_AT_ONCE = 2**22, 2**18
PROGRESS_DELAY = 2  # seconds before a bar is shown

# The OpenBLAS in faiss's wheels takes a processor newer than itself for one without AVX.
BLAS_KERNELS = {"AVX2": "Haswell", "AVX512": "SkylakeX"}
BLAS_SETTING = "OPENBLAS_CORETYPE"


def nearest(points: Points, queries: Points, count: int) -> Indices:
    """Find the `count` nearest points to each query exactly: (Q, count), nearest first."""
    return load_faiss().knn(queries, points, count)[1]


def nearest_others(points: Points, count: int, progress: bool = False) -> Indices:
    """Find the `count` nearest other points to each point: (N, count), nearest first.

    Past `EXACT_UP_TO` points, about `RECALL` of the true neighbours are found, or a warning says
    how many.
    """
    if not 0 <= count < len(points):
        raise ValueError(f"{len(points)} points cannot each have {count} neighbours")
    points = np.ascontiguousarray(points, np.float32)
    if not np.isfinite([points.min(), points.max()]).all():
        raise ValueError("the points to search hold NaN or infinity")
    if len(points) <= EXACT_UP_TO or count == 0:
        centred = points - points.mean(0)  # products around a distant origin lose the differences
        found = nearest(centred, centred, count + 1)
    else:
        found = _Cells(points).search(count + 1, progress)
    own = found == np.arange(len(points))[:, None]
    own[:, -1] |= ~own.any(1)  # its copies have crowded it out
    return found[~own].reshape(len(points), count)


def squared_distances(points: Points, queries: Points, found: Indices) -> Points:
    """Measure each query's squared distance to the points that were found for it: (Q, count)."""
    return np.stack([np.square(points[column] - queries).sum(1) for column in found.T], 1)


def progress_bar(title: str, shown: bool, **options: Any) -> tqdm:
    """Make a bar that appears only if the work takes long, and is cleared when it ends."""
    return tqdm(desc=title, leave=False, delay=PROGRESS_DELAY, disable=not shown, **options)


class _Cells:
    """An inverted file: K-means parts the points into cells, and a query visits the nearest few.

    faiss's `IndexIVFFlat` scans cells for one query at a time. Here every point is a query, so a
    cell meets all of its visitors in one matrix product, which is several times as fast.
    """

    def __init__(self, points: Points) -> None:
        cells = int(CELLS_PER_ROOT * math.sqrt(len(points)))
        kmeans = load_faiss().Kmeans(
            points.shape[1],
            cells,
            niter=ROUNDS,
            min_points_per_centroid=1,
            max_points_per_centroid=POINTS_TO_PLACE_A_CELL,
        )
        kmeans.train(points)
        self.points, self.centres = points, kmeans.centroids
        self.homes = nearest(self.centres, points, 1)[:, 0]
        self.members = _places_of_each(self.homes, cells)

    def search(self, count: int, progress: bool) -> Indices:
        visits = self._visits_needed(count)
        found = np.empty((len(self.points), count), np.int64)
        step = max(1, VISITS_AT_ONCE // visits)
        total = len(found) * visits
        with progress_bar("Finding neighbours", progress, total=total, unit_scale=True) as bar:
            for start in range(0, len(found), step):
                rows = slice(start, start + step)
                found[rows] = self._visit(self.points[rows], visits, count, bar)
        if len(short := np.flatnonzero(found[:, -1] < 0)):  # their cells held too few
            found[short] = nearest(self.points, self.points[short], count)
        return found

    def _visits_needed(self, count: int) -> int:
        """Estimate from a sample how many cells hold `RECALL` of a point's true neighbours."""
        sample = self.points[np.random.default_rng(0).permutation(len(self.points))[:RECALL_SAMPLE]]
        wanted = self.homes[nearest(self.points, sample, count)[:, 1:]]
        turns = nearest(self.centres, sample, len(self.centres)).argsort(1)
        needed = 1 + np.take_along_axis(turns, wanted, axis=1)
        most = max(1, MOST_COMPARED * len(self.centres) // len(self.points))
        visits = min(most, int(np.quantile(needed, RECALL, method="higher")))
        if (recall := (needed <= visits).mean()) < RECALL - 0.01:
            warnings.warn(
                f"The search finds only about {recall:.0%} of the nearest neighbours, since the "
                "points vary in very many ways; fewer dimensions would help.",
                stacklevel=4,
            )
        return visits

    def _visit(self, queries: Points, visits: int, count: int, bar: tqdm) -> Indices:
        faiss = load_faiss()
        best = faiss.ResultHeap(len(queries), count)
        visited = _places_of_each(nearest(self.centres, queries, visits).ravel(), len(self.centres))
        for centre, members, places in zip(self.centres, self.members, visited, strict=True):
            bar.update(len(places))
            if not len(members):
                continue
            known, step = self.points[members] - centre, max(1, PAIRS_AT_ONCE // len(members))
            for start in range(0, len(places), step):
                visitors = places[start : start + step] // visits
                distances = faiss.pairwise_distances(queries[visitors] - centre, known)
                best.add_result_subset(visitors, distances, members)
        best.finalize()
        return best.I


def _places_of_each(values: Indices, count: int) -> list[Indices]:
    """List the positions in `values` of each number from 0 to `count` - 1."""
    order = values.astype(np.min_scalar_type(count)).argsort(kind="stable")  # by radix, if small
    return np.split(order, np.bincount(values, minlength=count).cumsum()[:-1])


@functools.cache
def load_faiss() -> ModuleType:
    """Import faiss. Its wheels bring their own OpenMP and BLAS, and both need care."""
    on_macos = sys.platform == "darwin"
    if on_macos:  # a second OpenMP aborts unless it is allowed, and crashes if it starts threads
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    kernels = BLAS_KERNELS.get(torch.backends.cpu.get_cpu_capability())
    ours = {BLAS_SETTING: kernels} if kernels and BLAS_SETTING not in os.environ else {}
    os.environ.update(ours)
    try:
        import faiss
    finally:
        for name in ours:
            del os.environ[name]
    if on_macos:
        faiss.omp_set_num_threads(1)
    return faiss
