"""Polygons of any number of corners, as PLY and OFF hold them, cut into coloured triangles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from trimesh.geometry import triangulate_quads
from trimesh.visual.color import to_rgba

from render.triangles import PLAIN, Floats, Material, Triangles

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Triangulation:
    corners: Indices  # (F, 3), places among all the polygons' corners
    vertices: Indices  # (F, 3)
    polygons: Indices  # (F,)


def triangulate(sizes: Indices, indices: Indices, vertex_count: int) -> Triangulation:
    """`indices` holds the vertices of one polygon after another, and `sizes` how many each has."""
    if len(indices) != sizes.sum():
        raise ValueError("a face lacks some of its vertices")
    if len(indices) and not 0 <= indices.min() <= indices.max() < vertex_count:
        raise ValueError("a face names a vertex that is not there")
    places = np.arange(len(indices))
    alike = len(np.unique(sizes)) == 1
    rings = places.reshape(len(sizes), -1) if alike else np.split(places, np.cumsum(sizes))
    corners = triangulate_quads(rings).reshape(-1, 3)
    polygons = np.repeat(np.arange(len(sizes)), sizes)[corners[:, 0]]
    return Triangulation(corners, indices[corners], polygons)


def painted(
    points: np.ndarray,
    cut: Triangulation,
    vertex_colours: Floats | None,
    face_colours: Floats | None,
    unpainted: Material = PLAIN,
) -> Triangles:
    """Of both kinds of colour, the vertices' are taken, unless they are all one: a default."""
    corners = points.astype(np.float64)[cut.vertices]
    if vertex_colours is not None and (face_colours is None or np.ptp(vertex_colours, 0).any()):
        return Triangles(corners, Material(), colours=vertex_colours[cut.vertices])
    if face_colours is not None:
        colours = np.repeat(face_colours[cut.polygons, None], 3, axis=1)
        return Triangles(corners, Material(), colours=colours)
    return Triangles(corners, unpainted)


def unit_colours(values: np.ndarray) -> Floats:
    """RGBA in [0, 1], from RGB or RGBA. Files have floats both up to 1 and up to 255."""
    if values.dtype.kind == "f":
        full = 255 if values.max(initial=0) > 1.5 else 1
    else:
        full = 65535 if values.max(initial=0) > 255 else 255
    colours = to_rgba(values / full) / 255
    if not colours[:, 3].any():  # scanners leave it at zero
        colours[:, 3] = 1
    return colours
