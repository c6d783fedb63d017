"""Reads a mesh file, with its materials and textures, as coloured triangles."""

import io
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import trimesh
from trimesh.visual.color import to_float, to_rgba
from trimesh.visual.material import PBRMaterial

from render.formats.assets import LARGEST_FILE, Assets, Unsupported, read_text, texture_pixels
from render.formats.gltf import load_gltf
from render.formats.ply import read_ply
from render.formats.polygons import read_draco, read_off, stl_colours
from render.formats.wavefront import plain_obj
from render.sources import MeshFile
from render.triangles import PLAIN, Material, Triangles, area_normals


class TextureWarning(UserWarning):
    """A mesh is rendered without a texture or a material file that it names."""


def read_mesh(name: str, file: MeshFile) -> list[Triangles]:
    """Return a mesh's triangles, with an item for each material. Refuse one that shows nothing."""
    label = f"the mesh {name} ({file.path.name})"
    if file.path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{label} is larger than {LARGEST_FILE >> 20} MiB; simplify it")
    assets = Assets(file)
    try:
        pieces = [piece for piece in _read(assets) if len(piece.corners)]
    except Unsupported as reason:
        raise ValueError(f"{label} {reason}") from None
    except Exception as error:  # a parser raises whatever it stumbles on
        raise ValueError(f"{label} cannot be read ({error}); export it again") from error
    if not all(np.isfinite(piece.corners).all() for piece in pieces):
        raise ValueError(f"{label} has a vertex that is not a number; export it again")
    if not any(area_normals(piece.corners).any() for piece in pieces):
        raise ValueError(f"{label} has no faces; remove it, or export it again")
    if not any(piece.material.colour[3] for piece in pieces):
        raise ValueError(f"{label} is wholly transparent; check `d` in its materials")
    for asset in assets.lacking:
        message = f"{label} names {asset}, which is missing or unreadable; it is drawn without"
        warnings.warn(message, TextureWarning, stacklevel=2)
    return pieces


def _read(assets: Assets) -> Iterable[Triangles]:
    path = assets.mesh.path
    match path.suffix.lower():
        case ".obj":
            text, assets.libraries = plain_obj(read_text(path))
            file = io.BytesIO(text.encode())
            return _pieces(trimesh.load_scene(file, "obj", assets, process=False))
        case ".ply":
            return read_ply(path.read_bytes(), assets)
        case ".off":
            return [read_off(read_text(path))]
        case ".drc":
            return [read_draco(path.read_bytes())]
        case ".stl":
            return _read_stl(path.read_bytes())
        case _:
            return _pieces(load_gltf(path.read_bytes(), assets))


def _read_stl(content: bytes) -> Iterable[Triangles]:
    scene = trimesh.load_scene(io.BytesIO(content), "stl", process=False)
    for mesh in scene.geometry.values():  # a binary file has one, with each face's spare bytes
        packed = mesh.face_attributes.get("stl")
        if packed is not None and (colours := stl_colours(content, packed)) is not None:
            return [Triangles(mesh.triangles, Material(), colours=colours)]
    return _pieces(scene)


def _pieces(scene: trimesh.Scene) -> Iterator[Triangles]:
    for node in sorted(scene.graph.nodes_geometry, key=str):
        placement, key = scene.graph[node]
        mesh = scene.geometry[key]
        if not isinstance(mesh, trimesh.Trimesh) or not len(mesh.faces):
            continue
        visual: Any = mesh.visual
        corners = trimesh.transform_points(mesh.vertices, placement)[mesh.faces]
        if visual.kind == "vertex":
            yield Triangles(corners, Material(), colours=visual.vertex_colors[mesh.faces] / 255)
        elif visual.kind == "texture":
            mapped = visual.uv is not None and len(visual.uv) == len(mesh.vertices)
            material = _material(visual.material, mapped)
            uv = None if material.texture is None else visual.uv[mesh.faces][..., :2]
            tints = visual.vertex_attributes.get("color")  # glTF has them beside a material
            own = mesh.vertex_attributes.get("color")  # and an OBJ has them here
            if material.texture is None and own is not None and (own != 1).any():
                tints = own
                material = material if "kd" in visual.material.kwargs else Material()
            tints = None if tints is None else to_rgba(to_float(tints))[mesh.faces] / 255
            yield Triangles(corners, material, uv, tints)
        else:
            yield Triangles(corners, PLAIN)


def _material(source: Any, mapped: bool) -> Material:
    """Convert trimesh's material. A texture is dropped if no coordinates map it."""
    if isinstance(source, PBRMaterial):
        factor = source.baseColorFactor
        colour = np.ones(4) if factor is None else factor / 255
        image, opaque = source.baseColorTexture, source.alphaMode in (None, "OPAQUE")
    else:
        # trimesh makes up a tiny texture for a mesh that has coordinates but no material.
        image = source.image if source.image and "file_path" in source.image.info else None
        # Exporters write any Kd beside a texture, black too, and viewers ignore it.
        colour = np.ones(4) if image and mapped else source.diffuse / 255
        colour[3], opaque = float(source.kwargs.get("d", [1])[-1]), False
    texture = texture_pixels(image, opaque) if image and mapped else None
    return Material((*colour[:3].tolist(), 1.0 if opaque else float(colour[3])), texture)
