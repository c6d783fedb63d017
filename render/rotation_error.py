"""Measures how far estimated rotations lie from the renderer's.

A learned volume has axes of its own, and may be its mesh's mirror image, so each is aligned once.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CANDIDATES = 40
DEPTH_REVERSED = np.diag([1.0, 1, -1])
Floats = NDArray[np.floating]


def median_error(
    clusters: NDArray[np.int64],
    found: Floats,
    labels: NDArray[np.int64],
    true: Floats,
    of_meshes: Sequence[Floats],
) -> float:
    """Return the median error of some views' rotations, in degrees.

    `of_meshes` has each mesh's symmetries. A view outside its mesh's main cluster counts as 180.
    """
    errors = np.full(len(labels), 180.0)
    for label in np.unique(labels):
        own = (labels == label) & (clusters == np.bincount(clusters[labels == label]).argmax())
        errors[own] = aligned_errors(
            found[own].astype(float), true[own].astype(float), of_meshes[label]
        )
    return float(np.median(errors))


def aligned_errors(found: Floats, true: Floats, moves: Floats) -> Floats:
    """Return the errors of one shape's views, under the alignment that most of them agree on."""
    # What each view says the alignment is. A mirrored shape has its outline from the far side.
    says = np.stack([true.mT @ found, true.mT @ DEPTH_REVERSED @ found], 1)
    says = (moves[:, None, None] @ says).transpose(1, 0, 2, 3, 4).reshape(len(found), -1, 3, 3)

    def nearest(alignment: Floats) -> tuple[Floats, Floats]:
        same_hand = np.linalg.det(says) * np.linalg.det(alignment) > 0
        cosines = np.where(same_hand, ((says * alignment).sum((2, 3)) - 1) / 2, -1)
        degrees = np.degrees(np.arccos(cosines.max(1).clip(-1, 1)))
        return degrees, says[np.arange(len(says)), cosines.argmax(1)]

    tried = map(nearest, says[:CANDIDATES, :2].reshape(-1, 3, 3))
    degrees, chosen = min(tried, key=lambda fit: float(np.median(fit[0])))
    left, _, right = np.linalg.svd(chosen[degrees <= 2.5 * np.median(degrees)].sum(0))
    return nearest(left @ right)[0]
