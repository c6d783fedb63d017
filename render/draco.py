"""Meshes compressed by Draco, whose decoder is an extra."""

import importlib
from typing import Any

import numpy as np

from render.assets import Unsupported
from render.polygons import painted, triangulate, unit_colours
from render.triangles import Triangles


def draco_decoder() -> Any:
    try:
        return importlib.import_module("DracoPy")
    except ImportError:
        raise Unsupported("is compressed with Draco; run pip install DracoPy") from None


def read_draco(content: bytes) -> Triangles:
    """A `.drc` file. trimesh decodes what lies within glTF."""
    mesh = draco_decoder().decode(content)
    faces = np.asarray(getattr(mesh, "faces", []), np.int64).reshape(-1, 3)
    cut = triangulate(np.full(len(faces), 3), faces.ravel(), len(mesh.points))
    colours = None if mesh.colors is None else unit_colours(mesh.colors)
    return painted(mesh.points, cut, colours, None)
