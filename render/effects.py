"""What happens to a view after it is drawn: a background, blur and noise."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from render.settings import Settings

BACKGROUND_GRIDS = 2, 4, 8, 16


def develop(
    grey: NDArray[np.float32],
    coverage: NDArray[np.float32],
    settings: Settings,
    random: np.random.Generator,
) -> NDArray[np.uint8]:
    """`grey` holds views on white, (N, H, W) in [0, 1]."""
    if settings.random_background:
        backgrounds = np.stack([_clouds(settings.size, random) for _ in grey])
        grey = grey + (1 - coverage) * (backgrounds - 1)
    if settings.blur:
        grey = np.stack([gaussian_filter(view, random.uniform(0, settings.blur)) for view in grey])
    if settings.noise:
        grey = grey + settings.noise * random.standard_normal(grey.shape, np.float32)
    return (255 * grey.clip(0, 1) + 0.5).astype(np.uint8)


def _clouds(size: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Smooth noise at several scales, around a random grey."""
    clouds = np.full((size, size), random.uniform(0.2, 0.9), np.float32)
    for side in BACKGROUND_GRIDS:
        grid = random.uniform(0, 0.15) * random.standard_normal((side, side), np.float32)
        clouds += np.asarray(Image.fromarray(grid).resize((size, size), Image.Resampling.BICUBIC))
    return clouds.clip(0, 1)
