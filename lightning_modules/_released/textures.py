"""Now `neighbours.textures`."""

from neighbours.textures import (
    FLAT_VARIANCE,
    IMAGES_AT_ONCE,
    PATCH,
    PATTERNS,
    REGIONS,
    ROUNDS,
    SAMPLE_IMAGES,
    SAMPLE_PATCHES,
    SIDE,
    WHITENING_FLOOR,
    learn_patterns,
    small_grey,
    textures,
)

__all__ = [
    "FLAT_VARIANCE",
    "IMAGES_AT_ONCE",
    "PATCH",
    "PATTERNS",
    "REGIONS",
    "ROUNDS",
    "SAMPLE_IMAGES",
    "SAMPLE_PATCHES",
    "SIDE",
    "WHITENING_FLOOR",
    "learn_patterns",
    "small_grey",
    "textures",
]
