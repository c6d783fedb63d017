"""Finds the ink of a drawing, which is whatever differs from the colour of its border."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

PLAIN_DEVIATION = 10  # grey levels by which most of a plain ground strays at most
INK_LEVEL = 0.25  # of the strongest ink; fainter marks do not widen the crop
STRAY_SHARE = 0.01  # of the ink may lie beyond each side of the crop's box, as dust does
PAPER_SHARE, SMALLEST_PAPER = 0.7, 12  # a rectangle this full, and this many pixels, may be paper


def ink_of(picture: Image.Image) -> NDArray[np.float32]:
    """Return a drawing's ink, (C, H, W). Of paper on another ground, only the paper is taken."""
    pixels = planes_of(picture).astype(np.float32)
    ink = _against_border(pixels)
    marks = ink.max(0) > INK_LEVEL * ink.max()
    rows, columns = (np.flatnonzero(marks.any(axis)) for axis in (1, 0))
    if min(len(rows), len(columns)) < SMALLEST_PAPER:
        return ink
    inside = np.s_[..., rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]]  # edges are blurred
    if marks[inside].mean() < PAPER_SHARE:
        return ink
    on_paper = _against_border(pixels[inside])
    clean_edge = np.quantile(_border_deviations(pixels[inside]), 0.9) <= PLAIN_DEVIATION
    return on_paper if clean_edge and on_paper.max() > ink.max() / 2 else ink


def _against_border(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return how far each pixel is from the border's colour, less that border's noise."""
    ink = np.abs(pixels - np.median(border_of(pixels), axis=1)[:, None, None])
    return (ink - 3 * min(np.median(border_of(ink)), PLAIN_DEVIATION)).clip(0)


def ink_box(ink: NDArray[np.float32]) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of the ink in (H, W), in fractions of pixels."""
    marks = np.where(ink > INK_LEVEL * ink.max(), ink, 0)
    if not marks.any():
        return 0, 0, ink.shape[1], ink.shape[0]
    edges = []
    for axis in 0, 1:
        passed = np.concatenate([[0], marks.sum(axis, dtype=np.float64).cumsum()])
        shares = np.array([STRAY_SHARE, 1 - STRAY_SHARE]) * passed[-1]
        edges.append(np.interp(shares, passed, np.arange(len(passed))))
    (left, right), (top, bottom) = edges
    return left, top, right, bottom


def has_plain_ground(picture: Image.Image) -> bool:
    return bool(np.quantile(_border_deviations(planes_of(picture)), 0.6) <= PLAIN_DEVIATION)


def planes_of(picture: Image.Image) -> NDArray[np.uint8]:
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def border_of(planes: NDArray) -> NDArray:
    return np.concatenate([planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]], axis=1)


def _border_deviations(planes: NDArray) -> NDArray[np.float32]:
    border = border_of(planes).astype(np.float32)
    return np.abs(border - np.median(border, axis=1, keepdims=True)).max(0)
