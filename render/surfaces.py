"""Makes loose triangles ready to draw: upright, in the unit ball, two-sided and smoothly lit.

ShapeNet gives most faces a twin of opposite winding, often of another material, and other meshes
have faces wound the wrong way. So back faces are culled, and every face whose back could show gets
a twin unless it has one. Then no two faces fight for a pixel, and none vanishes.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from trimesh.geometry import align_vectors
from trimesh.grouping import unique_rows

from render.triangles import Floats, Indices, Material, Triangles, area_normals

CREASE_DEGREES = 35
SAME_PLACE_DIGITS = 5
CORNERS_AT_ONCE = 4096


@dataclass(frozen=True)
class Surface:
    """The triangles of one material, with shared vertices, as pyrender takes them."""

    faces: Indices  # (F, 3)
    attributes: dict[str, NDArray[np.float32]]  # for each vertex, by pyrender's names
    material: Material


def prepare(pieces: list[Triangles], up: str) -> list[Surface]:
    """Turn a mesh's triangles into surfaces, with its axis `up` along +y."""
    corners = _upright_in_unit_ball(np.concatenate([piece.corners for piece in pieces]), up)
    points = unique_rows(corners.reshape(-1, 3), SAME_PLACE_DIGITS)[1].reshape(-1, 3)
    sizes = [len(piece.corners) for piece in pieces]
    see_through = np.repeat([piece.material.transparent for piece in pieces], sizes)
    faces, windings = _visible_sides(points, corners, see_through)
    corners, points = corners[faces[:, None], windings], points[faces[:, None], windings]
    normals = _smooth_normals(points, corners)

    surfaces = []
    for piece, size, stop in zip(pieces, sizes, np.cumsum(sizes), strict=True):
        own = (stop - size <= faces) & (faces < stop)
        attributes = {"positions": corners[own], "normals": normals[own]}
        for name, values in ("texcoord_0", piece.uv), ("color_0", piece.colours):
            if values is not None:
                attributes[name] = values[faces[own, None] - (stop - size), windings[own]]
        if own.any():
            surfaces.append(_sharing_vertices(attributes, piece.material))
    return sorted(surfaces, key=lambda surface: surface.material.transparent)  # glass goes last


def fingerprint(pieces: list[Triangles]) -> str:
    """Hash a mesh's shape, colours and textures."""
    digest = hashlib.sha256()
    for piece in pieces:
        material = piece.material
        for part in piece.corners, piece.uv, piece.colours, material.colour, material.texture:
            digest.update(b"" if part is None else np.asarray(part, np.float32).tobytes())
    return digest.hexdigest()


def _upright_in_unit_ball(corners: Floats, up: str) -> Floats:
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if up.startswith("-") else 1)
    corners = corners @ align_vectors(axis, [0, 1, 0])[:3, :3].T
    corners -= (corners.min((0, 1)) + corners.max((0, 1))) / 2
    return corners / np.linalg.norm(corners, axis=2).max()


def _visible_sides(
    points: Indices, corners: Floats, see_through: NDArray[np.bool_]
) -> tuple[Indices, Indices]:
    """List each side to draw, once, as its face and the order of that face's corners."""
    solid = np.flatnonzero(area_normals(corners).any(1))
    hidden = _on_closed_shells(points[solid], corners[solid], see_through[solid])
    faces = np.concatenate([solid, solid[~hidden]])
    windings = np.where(np.arange(len(faces))[:, None] < len(solid), [0, 1, 2], [0, 2, 1])
    sides = points[faces[:, None], windings]
    from_lowest = np.take_along_axis(sides, (sides.argmin(1)[:, None] + [0, 1, 2]) % 3, axis=1)
    first = np.sort(np.unique(from_lowest, axis=0, return_index=True)[1])
    return faces[first], windings[first]


def _on_closed_shells(
    points: Indices, corners: Floats, see_through: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Mark the faces whose backs never show: those of opaque, closed shells wound outwards."""
    starts, ends, count = points.ravel(), np.roll(points, -1, axis=1).ravel(), points.max() + 1
    edges = sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    shells, shell_of_point = sparse.csgraph.connected_components(edges, directed=False)
    shell = shell_of_point[points[:, 0]]
    flawed = ((edges[starts, ends] != 1) | (edges[ends, starts] != 1)).reshape(-1, 3).any(1)
    volumes = np.bincount(shell, np.linalg.det(corners), shells)
    return ((volumes > 0) & (np.bincount(shell, flawed | see_through, shells) == 0))[shell]


def _smooth_normals(points: Indices, corners: Floats) -> Floats:
    """Give each corner the mean normal of the faces that meet there without a crease."""
    weighted = area_normals(corners)
    unit = weighted / np.linalg.norm(weighted, axis=1, keepdims=True)
    point, face = points.ravel(), np.arange(points.size) // 3
    faces_at = sparse.csr_array((np.ones(points.size), (point, face)))
    sums = []
    for start in range(0, points.size, CORNERS_AT_ONCE):
        met = faces_at[point[start : start + CORNERS_AT_ONCE]].tocoo()
        cosines = (unit[face[start + met.row]] * unit[met.col]).sum(1)
        met.data = (cosines > np.cos(np.radians(CREASE_DEGREES))).astype(float)
        sums.append(met @ weighted)
    normals = np.concatenate(sums)
    return (normals / np.linalg.norm(normals, axis=1, keepdims=True)).reshape(-1, 3, 3)


def _sharing_vertices(attributes: dict[str, Floats], material: Material) -> Surface:
    flat = {name: values.reshape(-1, values.shape[2]) for name, values in attributes.items()}
    first, faces = unique_rows(np.hstack(list(flat.values())), SAME_PLACE_DIGITS, keep_order=True)
    shared = {name: values[first].astype(np.float32) for name, values in flat.items()}
    return Surface(faces.reshape(-1, 3), shared, material)
