"""Detects clusters that no longer tell images apart, and names the likely cause."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

COLLAPSED_SHARE = 0.9
COLLAPSED_SPREAD = 1e-5
FEWEST_TO_JUDGE = 10
IMAGES_TO_JUDGE = 100
ALIKE_LEVELS = 16  # of 255

IMAGES_ALIKE = (
    "Most of the images are blank, very dark or nearly the same once they are prepared; "
    "check their brightness, and the data's settings."
)


class CollapseWarning(UserWarning):
    """Warns that the features, or the clusters, no longer tell images apart."""


def crowding(sizes: NDArray[np.int64]) -> str | None:
    """Describe the symptom if nearly all images are in one cluster, or else return None."""
    total = sizes.sum()
    if total < FEWEST_TO_JUDGE or sizes.max() <= COLLAPSED_SHARE * total:
        return None
    return f"one cluster holds {sizes.max() / total:.0%} of the images"


def look_alike(images: NDArray[np.uint8]) -> bool:
    """Return whether most of the images hardly differ, at any pixel, from the median image."""
    sample = images[:: max(1, len(images) // IMAGES_TO_JUDGE)]
    median = np.quantile(sample, 0.5, axis=0, method="lower").astype(np.int16)
    return bool(np.median([np.abs(image - median).max() for image in sample]) <= ALIKE_LEVELS)


def collapse_message(
    features: Tensor, sizes: NDArray[np.int64], images: NDArray[np.uint8], learns: bool
) -> str | None:
    """Describe a collapse and its likely cause, or return None if the clusters are sound.

    Args:
        features: (N, D).
        sizes: The number of images in each cluster.
        images: The prepared images, (N, C, H, W).
        learns: Whether the features come from a network that is trained.
    """
    if len(features) < FEWEST_TO_JUDGE:
        return None
    empty = (sizes == 0).sum()
    if features.std(0).max() <= COLLAPSED_SPREAD * features[0].abs().max():
        symptom = "all images have the same features"
        cause = "The method is blind to what sets these images apart; try another config."
    elif crowded := crowding(sizes):
        symptom = crowded
        cause = "A few odd images may have taken the other clusters; see the report's smallest."
    elif empty >= len(sizes) / 2 and len(features) > 5 * len(sizes):
        symptom = f"{empty} of {len(sizes)} clusters are empty"
        cause = "The images may be of fewer kinds than that; ask for fewer clusters."
    else:
        return None
    if look_alike(images):
        cause = IMAGES_ALIKE
    elif learns:
        cause = "The network has not learned to tell them apart; if that lasts, try a lower "
        cause += "learning rate."
    return f"Collapse: {symptom}. {cause}"
