"""Aligns one picture with another, by the method of Lucas and Kanade (1981).

A picture spans -1 to 1 both ways. A warp is (2, 2): a scale and then a shift, each across and down,
which take a place in the first picture to the same place in the second.
"""

import numpy as np
from numpy.typing import NDArray

from clustering.neighbours.search import Indices, Points

WHOLE = np.array([[1, 1], [0, 0]], np.float32)
TURNS = 8  # four quarter turns, each also mirrored
CAPTION_BAND = 0.25  # of the height, at the top and at the bottom
OTHER_ASPECT = 0.03
LIMITS, LARGEST_STEP = np.array([[[0.5], [-0.6]], [[2], [0.6]]], np.float32), 0.15  # of warps
FAINT = 20  # grey levels of contrast, under which noise is most of an error
STAGES = (12, 4, 0.15), (24, 3, 0.08)  # a side, its steps, and the error that leaves no hope
DAMPING = np.diag([30, 30, 10, 10, 1, 10, 100, 1e-3])


def overlays(
    first: Points, second: Points, aspects: Points
) -> tuple[Indices, Indices, Points, Points]:
    """Align pairs of sketches, and return the pair, turn, warp and error of each match.

    `aspects` is the first picture's width to its height, over the second's.
    """
    side = STAGES[0][0]
    ours, theirs = _shrunk(first, side), _shrunk(second, side)
    every, framings = np.arange(len(first)), _framings(aspects)
    likeness = np.stack([_likeness(ours, turned(theirs, turn)) for turn in range(TURNS)])
    framed, unlike = np.full(framings.shape[:2], -1.0), np.abs(np.log(aspects)) > OTHER_ASPECT
    framed[0] = likeness[0]
    for row, warps in zip(framed[1:], framings[1:], strict=True):
        row[unlike] = _likeness(ours[unlike], *_warped(theirs[unlike], warps[unlike], (side, side)))

    # A crop of a symmetric thing may look better mirrored, so it is always tried unturned too.
    others = np.flatnonzero(likeness.argmax(0))
    pairs, turns = np.r_[every, others], np.r_[0 * every, likeness.argmax(0)[others]]
    warps = np.concatenate([framings[framed.argmax(0), every], framings[0, others]])
    for side, steps, hopeless in STAGES:
        ours, theirs = _shrunk(first[pairs], side), _shrunk(second[pairs], side)
        for turn in range(1, TURNS):
            theirs[turns == turn] = turned(theirs[turns == turn], turn)
        warps, errors = align(ours, theirs, warps, steps)
        pairs, turns, warps, errors = (v[errors < hopeless] for v in (pairs, turns, warps, errors))
    return pairs, turns, warps, errors


def align(first: Points, second: Points, warps: Points, steps: int) -> tuple[Points, Points]:
    """Refine the warps between grey pictures, (P, H, W); also return errors relative to contrast.

    Tones and sharpness may differ, and rows that a caption may have changed count less.
    """
    count, height, width = first.shape
    x, y = _centres(width), _centres(height)
    down, across = np.gradient(first, 2 / height, 2 / width, axis=(1, 2))
    tone = first - first.mean((1, 2), keepdims=True)
    blur = np.zeros_like(first)
    blur[:, 1:-1] += np.diff(first, 2, 1)
    blur[..., 1:-1] += np.diff(first, 2, 2)
    terms = [across * x, down * y[:, None], across, down]
    terms += [tone, tone**2 / 64, blur, np.ones_like(tone)]
    basis = np.stack(terms, 1).reshape(count, len(terms), height * width)
    middle = np.abs(y) < 1 - 2 * CAPTION_BAND
    trust = np.tile(np.where(middle, 1, 1e-3).astype(np.float32), (count, 1))
    for _ in range(steps):
        moved, overlap = _warped(second, warps, (height, width))
        weighted = basis * (overlap * trust[..., None]).reshape(count, 1, height * width)
        target = (moved - first).reshape(count, height * width, 1)
        fit = np.linalg.solve(weighted @ basis.mT + DAMPING, weighted @ target).astype(np.float32)
        squares = np.square(target - basis.mT @ fit).reshape(first.shape) * overlap
        rows = squares.mean(2) + 1e-3
        trust = (4 * (rows[:, middle].mean(1, keepdims=True) + 1) / rows).clip(max=1) ** 2
        trust[:, middle] = 1
        change = fit[:, :4].reshape(count, 2, 2) / (1 + fit[:, 4:5]).clip(0.5, 2)
        warps = (warps - warps[:, :1] * change.clip(-LARGEST_STEP, LARGEST_STEP)).clip(*LIMITS)
    weights = overlap * trust[..., None]
    contrast = np.sqrt(_mean(np.square(moved - _mean(moved, weights)), weights))
    return warps, (np.sqrt(_mean(squares, weights)) / (contrast + FAINT)).ravel()


def turned(pixels: NDArray, turn: int) -> NDArray:
    """Apply one of the `TURNS` to the last two axes."""
    pixels = pixels.swapaxes(-1, -2) if turn & 1 else pixels
    return pixels[..., :: -1 if turn & 2 else 1, :: -1 if turn & 4 else 1]


def within_limits(warp: Points) -> bool:
    return bool((warp.clip(*LIMITS) == warp).all())


def inverse(warp: Points) -> Points:
    return np.array([1 / warp[0], -warp[1] / warp[0]])


def chained(earlier: Points, later: Points) -> Points:
    return np.array([later[0] * earlier[0], later[0] * earlier[1] + later[1]])


def _framings(aspects: Points) -> Points:
    """Return first guesses at warps, (7, P, 2, 2): squeezed, or cropped at either end or both."""
    framings = np.tile(WHOLE, (7, len(aspects), 1, 1))
    for axis, scales in enumerate(np.stack([aspects, 1 / aspects])):
        for place, anchor in enumerate((0, -1, 1), 1 + 3 * axis):
            framings[place, :, :, axis] = np.c_[scales, anchor * (1 - scales)]
    return framings


def _likeness(first: Points, second: Points, overlap: Points | float = 1) -> NDArray:
    """Correlate pairs of pictures, with most weight on the middle rows."""
    rows = (1 - _centres(first.shape[1])[:, None] ** 2) ** 3
    weights = rows * overlap * np.ones((1, *first.shape[1:]), np.float32)
    first, second = first - _mean(first, weights), second - _mean(second, weights)
    spreads = _mean(first * first, weights) * _mean(second * second, weights)
    return (_mean(first * second, weights) / np.sqrt(spreads + 1e-3)).ravel()


def _warped(pictures: Points, warps: Points, shape: tuple[int, int]) -> tuple[Points, Points]:
    """Return the warped pictures, and a mask of the pixels that come from within them."""
    matrices, inside = [], []
    for axis, new, old in zip((1, 0), shape, pictures.shape[1:], strict=True):
        places = (warps[:, 0, axis, None] * _centres(new) + warps[:, 1, axis, None])[..., None]
        inside.append(np.abs(places) < 1 - 0.5 / old)
        distances = np.abs(places.clip(1 / old - 1, 1 - 1 / old) - _centres(old)) * (old / 2)
        matrices.append(np.maximum(1 - distances, 0))
    return matrices[0] @ pictures @ matrices[1].mT, (inside[0] & inside[1].mT).astype(np.float32)


def _shrunk(pictures: Points, side: int) -> Points:
    distances = np.abs(_centres(side)[:, None] - _centres(pictures.shape[1])) * (side / 2)
    weights = np.maximum(1.5 - distances, 0)
    weights /= weights.sum(1, keepdims=True)
    return weights @ pictures @ weights.T


def _centres(count: int) -> NDArray:
    return (np.arange(count, dtype=np.float32) * 2 + 1) / count - 1


def _mean(values: Points, weights: Points) -> Points:
    total = np.einsum("...ij,...ij->...", values, weights) / (weights.sum((1, 2)) + 1e-6)
    return total[:, None, None]
