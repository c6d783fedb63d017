"""Tells what a picture is made of: shading as in a photograph, or marks on a plain ground."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

SIDE = 600  # at which letters are still apart
TONES, GROUND_TONES = 16, 3
LEAST_SHADING = 0.05  # of the area
FEWEST_MARKS = 20
PURE = 2  # grey levels from black or white


class Kind(IntEnum):
    """The kinds of picture, which differ in what counts as an edit."""

    SYMBOL = 0  # a glyph, a sign, a logo or a simple shape
    PAGE = 1
    PHOTOGRAPH = 2


def kind_of(picture: Image.Image) -> Kind:
    grey = np.asarray(picture.convert("L").reduce(max(1, min(picture.size) // SIDE)))
    step = int(np.ptp(grey)) // TONES + 1
    flat = _around(np.maximum, grey) - _around(np.minimum, grey) < step
    tones = grey // step
    counts = np.bincount(tones[flat][:: 1 + grey.size // 20_000], minlength=256)
    ground = flat & (counts >= np.sort(counts)[-GROUND_TONES])[tones]
    ground |= (grey <= PURE) | (grey >= 255 - PURE)  # a small glyph leaves no room to be flat
    for _ in range(3):  # strokes and edges lie beside the ground
        ground = _around(np.maximum, ground)
    if 1 - ground.mean() >= LEAST_SHADING:
        return Kind.PHOTOGRAPH
    dark = grey < int(grey.min()) + TONES * step // 2
    marks = ndimage.label(dark != (dark.mean() > 0.5), np.ones((3, 3)))[1]
    return Kind.PAGE if marks >= FEWEST_MARKS else Kind.SYMBOL


def ink(picture: Image.Image) -> float:
    """Measure how much is written on a plain ground. It is 0 if the ground is not plain."""
    grey = np.asarray(picture.convert("L"), np.float32)
    away = np.abs(grey - np.median(grey))
    return float(np.abs(np.diff(grey)).sum()) if np.quantile(away, 0.4) <= 0.02 * away.max() else 0


def chroma(picture: Image.Image) -> NDArray[np.int16]:
    return np.asarray(picture.convert("YCbCr"), np.int16)[..., 1:] - 128


def is_grey(picture: Image.Image) -> bool:
    return bool(np.abs(chroma(picture)).max() <= 2)


def _around(pick: np.ufunc, pixels: NDArray) -> NDArray:
    """Take the minimum or maximum of each pixel's 3x3, many times as fast as `ndimage` does."""
    result = pixels.copy()
    for view in result, result.T:
        before = view.copy(order="K")
        pick(view[1:], before[:-1], out=view[1:])
        pick(view[:-1], before[1:], out=view[:-1])
    return result
