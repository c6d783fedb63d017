"""Shows a volume to people, as a mesh and as a turning film. All of it runs on the CPU."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, zoom
from scipy.spatial import ConvexHull
from torch import Tensor
from torch.nn import functional as F

SURFACE = 0.3  # the opacity of a cell
FRAMES, SIDE, ELEVATION = 24, 64, math.radians(20)
LAMP = -0.4, 0.6, 0.7
UPRIGHT = 0.3  # the length of the cameras' mean upward direction, if there is such a thing
FLAT = math.cos(math.radians(8))
SHAPES, ROTATIONS = "shapes", "shapes/rotations.csv"  # in a run's folder
ENTRIES = [f"r{row}{column}" for row in range(3) for column in range(3)]


def surface(density: Tensor, fineness: int = 2) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Extract vertices within the unit ball, faces and outward normals, by marching cubes."""
    from skimage.measure import marching_cubes

    opacity = gaussian_filter(1 - np.exp(-density.float().permute(2, 1, 0).numpy()), 0.6)
    opacity = np.pad(zoom(opacity, fineness, order=1, grid_mode=True, mode="grid-constant"), 1)
    level = min(SURFACE, opacity.max() / 2)
    cells, faces, normals, _ = marching_cubes(opacity, level, gradient_direction="ascent")
    return (2 * cells - 1) / (len(opacity) - 2) - 1, faces, normals


def turning(density: Tensor, up: Tensor) -> Tensor:
    """Draw a volume as it turns, light on black: (FRAMES, SIDE, SIDE).

    Drawing its vertices is enough, since they lie closer together than the pixels.
    """
    points, _, normals = (torch.tensor(array.copy()).float() for array in surface(density, 3))
    if up.norm() < UPRIGHT:  # the object was seen from all sides, so it is put on a table
        up = _standing(points)
    up = F.normalize(up.float(), dim=0)
    first = F.normalize(torch.linalg.cross(up, torch.eye(3)[up.abs().argmin()]), dim=0)
    frames = torch.zeros(FRAMES, SIDE * SIDE)
    for frame, angle in zip(frames, torch.arange(FRAMES) * 2 * math.pi / FRAMES, strict=True):
        across = angle.cos() * first + angle.sin() * torch.linalg.cross(first, up)
        towards = math.cos(ELEVATION) * torch.linalg.cross(across, up) + math.sin(ELEVATION) * up
        camera = torch.stack([across, torch.linalg.cross(towards, across), towards])
        x, y, z = camera @ points.T
        light = 0.3 + 0.69 * (normals @ camera.T @ torch.tensor(LAMP)).clamp(0, 1)
        row, column = (((axis + 1) * SIDE / 2).long().clamp(0, SIDE - 1) for axis in (-y, x))
        nearest_wins = ((z + 2) * 1000).floor() + light
        frame.scatter_reduce_(0, row * SIDE + column, nearest_wins, "amax")
    return frames.frac().view(FRAMES, SIDE, SIDE)


def _standing(points: Tensor) -> Tensor:
    """Find the upward direction if the shape stands on its most stable flat side.

    That is the side with most of the convex hull above it.
    """
    hull = ConvexHull(centred := (points - points.mean(0)).numpy())
    outward, cones = hull.equations[:, :3], abs(np.linalg.det(centred[hull.simplices]))
    return -torch.tensor(outward[((outward @ outward.T > FLAT) @ cones).argmax()])


def write_shapes(
    run: Path, densities: Tensor, posed: Mapping[str, tuple[Sequence[str], Tensor, Tensor]]
) -> None:
    """Write each volume's mesh, and the table of rotations, into a run's folder.

    `posed` holds, for each split, its images' names, clusters and rotations.
    """
    from trimesh import Trimesh

    (run / SHAPES).mkdir(exist_ok=True)
    for cluster, density in enumerate(densities):
        Trimesh(*surface(density)[:2]).export(run / SHAPES / f"{cluster}.ply")
    path = run / ROTATIONS
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["split", "image", "cluster", *ENTRIES])
        for split, (names, clusters, rotations) in posed.items():
            entries = rotations.cpu().double().flatten(1).round(decimals=4).tolist()
            for name, cluster, rotation in zip(names, clusters.tolist(), entries, strict=True):
                table.writerow([split, name, cluster, *rotation])
