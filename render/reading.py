"""Reads a mesh file, with its materials and textures, as coloured triangles."""

import io
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from trimesh.visual.color import to_float, to_rgba
from trimesh.visual.material import PBRMaterial

from render.sources import MeshFile
from render.triangles import PLAIN, Material, Triangles
from render.wavefront import LIBRARY, plain_mtl, plain_obj

LARGEST_FILE = 512 * 2**20
LARGEST_TEXTURE = 1024  # pixels a side; larger ones are shrunk


class TextureWarning(UserWarning):
    """A mesh is rendered without a texture or a material file that it names."""


def read_mesh(name: str, file: MeshFile) -> list[Triangles]:
    """One item for each material."""
    label = f"the mesh {name} ({file.path.name})"
    if file.path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{label} is larger than {LARGEST_FILE >> 20} MiB; simplify it")
    assets = _Assets(file)
    try:
        stream, kind = io.BytesIO(assets.mesh_bytes()), file.path.suffix[1:].lower()
        scene = trimesh.load_scene(stream, kind, assets, process=False)
        pieces = list(_pieces(scene))
    except Exception as error:  # trimesh's parsers raise whatever they stumble on
        raise ValueError(f"{label} cannot be read ({error}); export it again") from error
    if not all(np.isfinite(piece.corners).all() for piece in pieces):
        raise ValueError(f"{label} has a vertex that is not a number; export it again")
    if not any(piece.area_normals.any() for piece in pieces):
        raise ValueError(f"{label} has no faces; remove it, or export it again")
    if not any(piece.material.colour[3] for piece in pieces):
        raise ValueError(f"{label} is wholly transparent; check `d` in its materials")
    for asset in assets.lacking:
        message = f"{label} names {asset}, which is missing or unreadable; it is drawn without"
        warnings.warn(message, TextureWarning, stacklevel=2)
    return pieces


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


class _Assets(trimesh.resolvers.FilePathResolver):
    """Hands trimesh a mesh's files. Its own resolver drops ShapeNet's `../images/...`."""

    def __init__(self, mesh: MeshFile) -> None:
        super().__init__(str(mesh.path))
        self.mesh, self.files = mesh, sorted(p for p in mesh.folder.rglob("*") if p.is_file())
        self.libraries: list[str] = []
        self.lacking: dict[str, None] = {}

    def mesh_bytes(self) -> bytes:
        path = self.mesh.path
        if path.suffix.lower() == ".obj":
            text, self.libraries = plain_obj(_text(path))
            return text.encode()
        return _text(path).encode() if path.suffix.lower() == ".off" else path.read_bytes()

    def get(self, name: str) -> bytes:
        if name == LIBRARY:
            return "\n".join(self._library(each) for each in self.libraries).encode()
        try:
            with Image.open(path := self._find(name)) as image:
                image.load()
            return path.read_bytes()
        except (OSError, Image.DecompressionBombError):
            self.lacking[name] = None
            raise

    def _library(self, name: str) -> str:
        try:
            return plain_mtl(_text(self._find(name)))
        except (OSError, IndexError):
            self.lacking[name] = None
            return ""

    def _find(self, name: str) -> Path:
        """As named, or else by its last part: exporters write their own machine's paths."""
        name = name.strip().strip('"').replace("\\", "/")
        exact = Path(os.path.normpath(self.mesh.path.parent / name))
        if exact.is_relative_to(self.mesh.root) and exact.is_file():
            return exact
        last = re.compile(r"(?:^|[/\s])(?=([^/]+)$)")  # a space may end an option, like `-s 1 1`
        for ending in last.findall(name.lower()):
            if found := [path for path in self.files if path.name.lower() == ending]:
                return found[0]
        raise FileNotFoundError(name)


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
        elif visual.kind == "face":
            colours = np.repeat(visual.face_colors[:, None], 3, axis=1) / 255
            yield Triangles(corners, Material(), colours=colours)
        elif visual.kind == "texture":
            mapped = visual.uv is not None and len(visual.uv) == len(mesh.vertices)
            material = _material(visual.material, mapped)
            uv = None if material.texture is None else visual.uv[mesh.faces][..., :2]
            tints = visual.vertex_attributes.get("color")  # glTF has them beside a material
            tints = None if tints is None else to_rgba(to_float(tints))[mesh.faces] / 255
            yield Triangles(corners, material, uv, tints)
        else:
            yield Triangles(corners, PLAIN)


def _material(source: Any, mapped: bool) -> Material:
    """Without coordinates to map it by, a texture is dropped."""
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
    texture = None
    if image and mapped:
        if image.mode.startswith("I;16"):  # `convert` would clip it to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGB" if opaque else "RGBA").convert("RGBA")
        image.thumbnail((LARGEST_TEXTURE, LARGEST_TEXTURE))
        texture = np.asarray(image)
    return Material((*colour[:3].tolist(), 1.0 if opaque else float(colour[3])), texture)
