"""Projects features on the directions in which an image differs least from its neighbours.

Light, pose and background change from one neighbour to the next, and the class seldom does. This
is slow feature analysis (Wiskott and Sejnowski 2002), with neighbours in place of time.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd

from clustering.neighbours.search import Indices, Points, nearest_others

COMPONENTS, DIRECTIONS, FEWEST_DIRECTIONS = 192, 48, 12
NEIGHBOURS = 10
SHRINKAGE = 0.5  # of the neighbours' scatter towards a sphere
ROWS_AT_ONCE = 2048


@dataclass
class Space:
    """A projection of features, first on principal axes and then on slowly varying ones."""

    mean: Points  # (D,)
    axes: Points  # (D + 1, P), the principal ones
    offset: Points  # (P,)
    slow: Points  # (P, S)
    lifts: Points  # (2,); see `_on_sphere`

    @classmethod
    def fit(cls, features: Points) -> "Space":
        """Find the axes from (N, D) features."""
        mean = features.mean(0)
        first_lift = _lift(features - mean)
        centred = _on_sphere(features - mean, first_lift)
        middle = centred.mean(0)
        centred -= middle
        count = min(COMPONENTS, max(len(features) // 4, FEWEST_DIRECTIONS), *centred.shape)
        axes = randomized_svd(centred, count, n_iter=4, random_state=0)[2].T
        principal = centred @ axes
        slow = _slow_directions(principal)
        lifts = np.array([first_lift, _lift(principal @ slow)], np.float32)
        return cls(mean, axes, middle @ axes, slow, lifts)

    @classmethod
    def of(cls, arrays: dict[str, NDArray]) -> "Space":
        """Build a space again from its stored arrays."""
        return cls(*(arrays[field.name] for field in fields(cls)))

    def principal(self, features: Points) -> Points:
        """Project (N, D) features on the principal axes: (N, P)."""

        def project(rows: slice) -> Points:
            return _on_sphere(features[rows] - self.mean, self.lifts[0]) @ self.axes - self.offset

        return by_blocks(len(features), project)

    def slowest(self, principal: Points) -> Points:
        """Project principal components on the slow directions, as points of length 1."""
        return _on_sphere(principal @ self.slow, self.lifts[1])

    def place(self, features: Points) -> Points:
        """Project (N, D) features on the slow directions, as points of length 1."""
        return self.slowest(self.principal(features))


def by_blocks(count: int, compute: Callable[[slice], Points]) -> Points:
    """Join `compute` of each block of `count` rows, so that only one block's work is held."""
    first = compute(slice(ROWS_AT_ONCE))
    whole = np.empty((count, *first.shape[1:]), first.dtype)
    for start in range(0, count, ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        whole[rows] = compute(rows) if start else first
    return whole


def unit(rows: Points) -> Points:
    """Scale each row to length 1."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-20)


def distinct_sample(features: Points, size: int, seed: int) -> Indices:
    """Draw the sorted indices of up to `size` distinct rows. Copies would fill a neighbourhood."""
    first: dict[bytes, int] = {}
    for place in np.random.default_rng(seed).permutation(len(features)).tolist():
        first.setdefault(features[place].tobytes(), place)
        if len(first) == size:
            break
    return np.sort(np.fromiter(first.values(), np.int64))


def _slow_directions(points: Points) -> Points:
    count, width = points.shape
    within = np.zeros((width, width))
    for others in nearest_others(unit(points), min(NEIGHBOURS, max(count // 8, 1), count - 1)).T:
        steps = points - points[others]
        within += steps.T @ steps
    within /= np.trace(within) / width or 1
    within = (1 - SHRINKAGE) * within + SHRINKAGE * np.eye(width)
    kept = min(DIRECTIONS, max(count // 8, FEWEST_DIRECTIONS))
    return eigh((points.T @ points).astype(float), within)[1][:, -kept:].astype(np.float32)


def _on_sphere(centred: Points, lift: float) -> Points:
    """Scale centred points to length 1, since only the direction of a network's features counts.

    A few dimensions have too few directions to tell groups apart, so the points are first lifted
    along one more axis. With many dimensions, that lift is next to nothing.
    """
    return unit(np.pad(centred, [(0, 0), (0, 1)], constant_values=lift))


def _lift(centred: Points) -> float:
    return 2 * float(centred.std()) / centred.shape[1] ** 0.5 or 1.0
