"""Measures how far a run's estimated rotations lie from the renderer's.

A learned volume has axes of its own, and may be its mesh's mirror image, so each is aligned once.
A mesh's symmetries come from its surface, and never from the estimates.
"""

import csv
from itertools import permutations, product
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from trimesh import Trimesh
from trimesh.sample import sample_surface

from lightning_modules.volumes.shapes import ENTRIES, ROTATIONS
from render.folder import DatasetFolder
from render.surfaces import Surface
from render.triangles import Floats

POINTS, TRIED, CANDIDATES = 200_000, 1000, 40
SAME_PLACE, SHARE = 0.03, 95  # a symmetry brings this percentile of points so near the surface
DEPTH_REVERSED = np.diag([1.0, 1, -1])
SIGNED_PERMUTATIONS = np.array(
    [np.diag(signs)[list(order)] for order in permutations(range(3))
     for signs in product((1.0, -1), repeat=3)]
)  # fmt: skip


def symmetries(surfaces: list[Surface]) -> Floats:
    """Return a mesh's symmetries, (S, 3, 3): mirrorings and quarter turns about principal axes."""
    corners = np.concatenate([part.attributes["positions"][part.faces] for part in surfaces])
    mesh = Trimesh(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))
    points = sample_surface(mesh, POINTS, seed=0)[0]
    points = points - points.mean(0)
    axes, surface = np.linalg.eigh(np.cov(points.T))[1], KDTree(points)
    moves = axes @ SIGNED_PERMUTATIONS @ axes.T
    gaps = [
        surface.query(points[:TRIED] @ move.T, distance_upper_bound=SAME_PLACE) for move in moves
    ]
    return moves[[np.isfinite(gap).mean() >= SHARE / 100 for gap, _ in gaps]]


def median_error(run: Path, data: DatasetFolder, of_meshes: list[Floats]) -> float:
    """Return the median error of a run's rotations over the test views, in degrees.

    `of_meshes` has each mesh's symmetries. A view outside its mesh's main cluster counts as 180.
    """
    with (run / ROTATIONS).open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    clusters = np.array([int(row["cluster"]) for row in rows])
    found = np.array([[float(row[entry]) for entry in ENTRIES] for row in rows]).reshape(-1, 3, 3)
    labels, true = (data.map("test", kind) for kind in ("labels", "rotations"))
    errors = np.full(len(rows), 180.0)
    for label, moves in enumerate(of_meshes):
        own = (labels == label) & (clusters == np.bincount(clusters[labels == label]).argmax())
        errors[own] = aligned_errors(found[own], true[own].astype(float), moves)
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
