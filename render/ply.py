"""Reads PLY, with its textures and the colours of its vertices and faces."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from render.assets import Assets
from render.ply_elements import Element, read_elements
from render.polygons import Triangulation, painted, triangulate, unit_colours
from render.triangles import PLAIN, Floats, Material, Triangles

UNTEXTURED = Material((0.4, 0.4, 0.4, 1.0))  # trimesh's grey, which an OBJ without one gets too
RGB = ("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")
UV = ("texture_u", "texture_v"), ("u", "v"), ("s", "t"), ("texture_s", "texture_t")


def read_ply(content: bytes, assets: Assets) -> Iterator[Triangles]:
    elements, comments = read_elements(content)
    vertex, face = elements.get("vertex", {}), elements.get("face", {})
    points = _columns(vertex, ("x", "y", "z"))
    lists = [face[name] for name in ("vertex_indices", "vertex_index") if name in face]
    lists += (each for each in face.values() if each.size_kind is not None)
    if points is None or not lists:
        return
    cut = triangulate(lists[0].sizes, lists[0].values.astype(np.int64), len(points))
    uv = _texture_coordinates(vertex, face, cut, lists[0].sizes)
    whole = painted(
        points, cut, _colours(vertex), _colours(face), PLAIN if uv is None else UNTEXTURED
    )

    key = "texturefile"
    names = [each[len(key) :].strip() for each in comments if each.lower().startswith(key)]
    if uv is None or not names:
        yield whole
        return
    numbers = np.zeros(len(uv), np.int64)
    if "texnumber" in face:  # MeshLab's, for several textures
        numbers = face["texnumber"].values[cut.polygons]
    for number in np.unique(numbers):
        own = numbers == number
        texture = assets.texture(names[number]) if 0 <= number < len(names) else None
        if texture is not None:
            yield Triangles(whole.corners[own], Material(texture=texture), uv[own])
        else:
            colours = None if whole.colours is None else whole.colours[own]
            yield replace(whole, corners=whole.corners[own], colours=colours)


def _texture_coordinates(
    vertex: Element, face: Element, cut: Triangulation, sizes: np.ndarray
) -> Floats | None:
    """Each face's own, which some faces may lack, or else the vertices'."""
    if (listed := face.get("texcoord")) and listed.sizes.any():
        mapped = listed.sizes == 2 * sizes
        uv = np.zeros((sizes.sum(), 2))
        uv[np.repeat(mapped, sizes)] = listed.values[np.repeat(mapped, listed.sizes)].reshape(-1, 2)
        return uv[cut.corners]
    shared = _columns(vertex, *UV)
    return None if shared is None else shared.astype(np.float64)[cut.vertices]


def _colours(element: Element) -> Floats | None:
    values = _columns(element, *((*names, "alpha") for names in RGB), *RGB)
    return None if values is None or not len(values) else unit_colours(values)


def _columns(element: Element, *spellings: tuple[str, ...]) -> np.ndarray | None:
    for names in spellings:
        if element.keys() >= set(names):
            return np.column_stack([element[name].values for name in names])
    return None
