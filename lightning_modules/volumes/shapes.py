"""Shows a volume to people, as a mesh and as pictures. All of it runs on the CPU."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, zoom
from scipy.spatial import ConvexHull
from torch import Tensor
from torch.nn import functional as F

SURFACE = 0.3  # the opacity of a cell
FRAMES, SIDE, ELEVATION = 24, 64, math.radians(20)
LAMP = -0.4, 0.6, 0.7
VERTICES_A_PIXEL = 1.7  # along a line
UPRIGHT = 0.3  # the length of the cameras' mean upward direction, if there is such a thing
FLAT = math.cos(math.radians(8))
SHAPES = "shapes"  # in a run's folder


class Shape:
    """The surface of a volume.

    Args:
        density: (z, y, x).
        paint: It gives the colours, (N, C), of points, (N, 3).
        up: The mean of its cameras' upward directions.
    """

    def __init__(
        self, density: Tensor, paint: Callable[[Tensor], Tensor], up: Tensor, perspective: float
    ) -> None:
        self.density, self.paint, self.perspective, self._up = density, paint, perspective, up
        self._vertices: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def mesh(self) -> Any:
        """Build a `trimesh` mesh with a colour at each vertex."""
        from trimesh import Trimesh

        points, faces, _ = surface(self.density)
        colours = self.paint(torch.tensor(points.copy()).float()).expand(-1, 3)
        return Trimesh(points, faces, vertex_colors=(255 * colours).round().byte().numpy())

    def camera(self, azimuth: float, elevation: float) -> Tensor:
        """Give the rotation of an upright camera at these angles, in radians."""
        up = self.up
        first = F.normalize(torch.linalg.cross(up, torch.eye(3)[up.abs().argmin()]), dim=0)
        across = math.cos(azimuth) * first + math.sin(azimuth) * torch.linalg.cross(up, first)
        towards = math.cos(elevation) * torch.linalg.cross(across, up) + math.sin(elevation) * up
        return torch.stack([across, torch.linalg.cross(towards, across), towards])

    def draw(self, camera: Tensor, side: int = SIDE) -> Tensor:
        """Draw it on black: (C, side, side). Its vertices lie closer than the pixels."""
        points, normals, colours = self._vertices_for(side)
        x, y, z = camera @ points.T
        scale = 1 / (1 - self.perspective * z)
        row, column = (
            ((axis * scale + 1) * side / 2).long().clamp(0, side - 1) for axis in (-y, x)
        )
        nearest_wins = ((z + 2) * 1000).long() * len(z) + torch.arange(len(z))
        seen = torch.full([side * side], -1).scatter_reduce(
            0, row * side + column, nearest_wins, "amax"
        )
        light = 0.5 + 0.5 * (normals @ camera.T @ torch.tensor(LAMP)).clamp(0, 1)
        return ((colours.T * light)[:, seen % len(z)] * (seen >= 0)).view(-1, side, side)

    def turning(self) -> Tensor:
        """Draw it as it turns: (FRAMES, C, SIDE, SIDE)."""
        angles = (-frame * 2 * math.pi / FRAMES for frame in range(FRAMES))
        return torch.stack([self.draw(self.camera(angle, ELEVATION)) for angle in angles])

    @cached_property
    def up(self) -> Tensor:
        """Its upward direction. If it was seen from all sides, it is put on a table."""
        seen_upright = self._up.norm() >= UPRIGHT
        up = self._up if seen_upright else _standing(self._vertices_for(SIDE)[0])
        return F.normalize(up.float(), dim=0)

    def _vertices_for(self, side: int) -> tuple[Tensor, Tensor, Tensor]:
        fineness = round(VERTICES_A_PIXEL * side / len(self.density)) or 1
        if fineness not in self._vertices:
            points, _, normals = (
                torch.tensor(array.copy()).float() for array in surface(self.density, fineness)
            )
            self._vertices[fineness] = points, normals, self.paint(points)
        return self._vertices[fineness]


def surface(density: Tensor, fineness: int = 2) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Extract vertices within the unit ball, faces and outward normals, by marching cubes."""
    from skimage.measure import marching_cubes

    opacity = gaussian_filter(1 - np.exp(-density.float().permute(2, 1, 0).numpy()), 0.6)
    opacity = np.pad(zoom(opacity, fineness, order=1, grid_mode=True, mode="grid-constant"), 1)
    level = min(SURFACE, opacity.max() / 2)
    cells, faces, normals, _ = marching_cubes(opacity, level, gradient_direction="ascent")
    return (2 * cells - 1) / (len(opacity) - 2) - 1, faces, normals


def _standing(points: Tensor) -> Tensor:
    """Find the upward direction if the shape stands on its most stable flat side.

    That is the side with most of the convex hull above it.
    """
    hull = ConvexHull(centred := (points - points.mean(0)).numpy())
    outward, cones = hull.equations[:, :3], abs(np.linalg.det(centred[hull.simplices]))
    return -torch.tensor(outward[((outward @ outward.T > FLAT) @ cones).argmax()])
