"""The settings that, with the meshes, decide every byte of a rendered data set."""

import math
from dataclasses import dataclass
from typing import Literal

Rotation = Literal["orbit", "so3", "half_orbit"]
SPLITS = "train", "test"
LIMITS = {
    "views": (2, 1_000_000),
    "size": (8, 1024),
    "seed": (0, 2**63),
    "blur": (0, 32),
    "noise": (0, 1),
    "shift": (0, 0.5),
    "distance": (0, 4),
}


@dataclass(frozen=True)
class Settings:
    """The renderer's settings. `python -m render --help` describes the flags of these names."""

    views: int = 7000
    size: int = 128
    rotation: Rotation = "orbit"
    seed: int = 0
    up: str = "y"
    one_material: bool = False
    random_background: bool = False
    random_light: bool = False
    blur: float = 0.0
    noise: float = 0.0
    shift: float = 0.0
    distance: float = 0.0

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise ValueError(f"--{name} must lie between {low} and {high:,}, not {value}")

    def views_in(self, split: str) -> int:
        """Count each mesh's views in a split. The test has a seventh, as in the study."""
        test = math.ceil(self.views / 7)
        return test if split == "test" else self.views - test
