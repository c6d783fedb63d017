"""A mesh as it is read or built: loose triangles, grouped by material."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Material:
    colour: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)  # linear RGBA; it multiplies the texture
    texture: NDArray[np.uint8] | None = None  # (H, W, 4)

    @property
    def transparent(self) -> bool:
        holes = self.texture is not None and bool((self.texture[..., 3] < 255).any())
        return holes or self.colour[3] < 1


PLAIN = Material((0.35, 0.35, 0.35, 1.0))


@dataclass(frozen=True)
class Triangles:
    """The faces of a mesh that share one material."""

    corners: Floats  # (F, 3, 3)
    material: Material
    uv: Floats | None = None  # (F, 3, 2)
    colours: Floats | None = None  # (F, 3, 4)


def area_normals(corners: Floats) -> Floats:
    """Return each face's normal, whose length is twice the face's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
