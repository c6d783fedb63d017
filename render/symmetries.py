"""Finds a mesh's symmetries from its surface, so that a rotation's error can forgive them."""

from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree
from trimesh import Trimesh
from trimesh.sample import sample_surface

from render.surfaces import Surface
from render.triangles import Floats

POINTS, TRIED = 50_000, 500
SAME_PLACE, SHARE = 0.03, 95  # a symmetry brings this percentile of points so near the surface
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
