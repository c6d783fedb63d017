"""What varies from view to view: the mesh's rotation and place, the light, and the effects.

The camera looks along -z, with +y up.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial import transform

from render.settings import Rotation, Settings
from render.triangles import Floats

DISTANCE = 3.0  # from the camera to the centre of the mesh, whose radius is 1
FIELD_OF_VIEW = 2 * math.asin(1.02 / DISTANCE)  # the unit ball, and a margin
ELEVATION = -30, 60  # degrees; above 0 the camera looks down on the mesh
# Front and back. Left and right would be mirror images of each other, for most meshes.
HALVES = {"train": (-90, 90), "test": (90, 270)}
BACKGROUND_GRIDS = 2, 4, 8, 16


@dataclass(frozen=True)
class Light:
    """A lamp and ambient light. At their brightest, a white mesh is darker than the ground."""

    direction: tuple[float, ...] = (-0.4, 0.6, 0.7)  # towards the lamp, in the camera's coordinates
    strength: float = 0.55
    ambient: float = 0.15

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Light":
        """Draw a random light, from anywhere on the camera's side."""
        x, y, z = random.normal(size=3)
        return cls((x, y, abs(z)), random.uniform(0.25, 0.65), random.uniform(0.05, 0.25))


def draw_places(shift: float, distance: float, count: int, random: np.random.Generator) -> Floats:
    """Draw places for the mesh's centre, (count, 3). The frame may then cut off a part of it."""
    away = DISTANCE * random.uniform(0, distance, (count, 1))
    frame = 2 * math.tan(FIELD_OF_VIEW / 2) * (DISTANCE + away)
    return np.hstack([frame * random.uniform(-shift, shift, (count, 2)), -away])


def draw_rotations(
    kind: Rotation, count: int, random: np.random.Generator, split: str = "train"
) -> Floats:
    """Draw rotations, (count, 3, 3), from the upright mesh's coordinates to the camera's."""
    if kind == "so3":
        return transform.Rotation.from_quat(random.normal(size=(count, 4))).as_matrix()
    azimuth = HALVES[split] if kind == "half_orbit" else (0, 360)
    angles = np.stack([random.uniform(*azimuth, count), random.uniform(*ELEVATION, count)], axis=1)
    return transform.Rotation.from_euler("yx", angles, degrees=True).as_matrix()


def add_effects(
    grey: NDArray[np.float32],
    coverage: NDArray[np.float32],
    settings: Settings,
    random: np.random.Generator,
) -> NDArray[np.uint8]:
    """Add the background, blur and noise to views on white, (N, H, W) in [0, 1]. Return bytes."""
    if settings.random_background:
        backgrounds = np.stack([_clouds(settings.size, random) for _ in grey])
        grey = grey + (1 - coverage) * (backgrounds - 1)
    if settings.blur:
        grey = np.stack([gaussian_filter(view, random.uniform(0, settings.blur)) for view in grey])
    if settings.noise:
        grey = grey + settings.noise * random.standard_normal(grey.shape, np.float32)
    return (255 * grey.clip(0, 1) + 0.5).astype(np.uint8)


def _clouds(size: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Draw a background of smooth noise at several scales, around a random grey."""
    clouds = np.full((size, size), random.uniform(0.2, 0.9), np.float32)
    for side in BACKGROUND_GRIDS:
        grid = random.uniform(0, 0.15) * random.standard_normal((side, side), np.float32)
        clouds += np.asarray(Image.fromarray(grid).resize((size, size), Image.Resampling.BICUBIC))
    return clouds.clip(0, 1)
