"""Chooses the candidate pairs that are worth comparing pixel by pixel.

A sketch is a tiny grey version of a picture, and sketches rule out nearly every pair at little
cost. Large pictures whose sketches are all alike, such as the pages of one form, make a bucket.
Sketches cannot rank the pairs in a bucket, so its pictures are read.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.fft import dctn
from tqdm import tqdm

from clustering.neighbours.search import EXACT_UP_TO, Indices, Points, nearest, nearest_others
from datamodules.files.preview import Preview
from uvl.quality.alignment import OTHER_ASPECT, WHOLE, chained, inverse, overlays, within_limits

SIDE, FREQUENCIES = 24, 8
NEIGHBOURS = 3  # from each of the searches
AT_ONCE = 512
PLAIN, PLAINER = 2, 0.2  # a bar's rows deviate by that many levels, or that share of usual rows'
COMPARED = 3  # for each picture, of those that match its sketch best
ALIKE, SMALLEST_BUCKET = 0.02, 4  # an error of sketches, and a number of pictures
READ_SIDE, BUCKET_SIDE = 1024, 256
SAMPLE, TELLING_PIXELS = 32, 512
BUCKET_NEIGHBOURS = 2
SPOT_FLOOR, SPOT_NOISES = 8, 8  # a spot is that many grey levels, and that many times the median

Read = Callable[[Sequence[int], int], Iterable[Image.Image | None]]


class Overlay(NamedTuple):
    """An alignment of two pictures, which are given by their places."""

    error: float
    first: int
    second: int
    turn: int  # of the second
    warp: Points


class Sketches:
    """The sketches of all pictures, and three spaces in which to search for their copies."""

    def __init__(self, previews: Sequence[Preview], features: Points, progress: bool) -> None:
        count, width = len(previews), FREQUENCIES**2
        self.progress = progress
        self.previews, self.greys = previews, np.empty((count, SIDE, SIDE), np.uint8)
        self.insets = np.empty((count, 2, 2), np.float32)  # warps from the content to the whole
        self.aspects = np.empty(count, np.float32)
        self.spaces = np.empty((3, count, width), np.float16)
        self.spaces[0] = _projected(features, width)
        with tqdm(None, "Sketching", count, unit=" images", delay=2, disable=not progress) as bar:
            for block in np.split(np.arange(count), range(AT_ONCE, count, AT_ONCE)):
                contents = [self._add(place) for place in block]
                self.spaces[1:, block] = _layouts(self.greys[block]), _spectra(np.array(contents))
                bar.update(len(block))

    def neighbours(self, places: Indices, among: Indices) -> Indices:
        """Pair each of `places` with its neighbours `among` a sorted superset, as (P, 2)."""
        rows, count = np.searchsorted(among, places), min(NEIGHBOURS, len(among) - 1)
        found = []
        for space in self.spaces:
            points = space[among].astype(np.float32)
            points -= points.mean(0)
            if len(places) <= EXACT_UP_TO:
                found.append(nearest(points, points[rows], count + 1))
            else:
                with warnings.catch_warnings(action="ignore"):  # it misses only far neighbours
                    found.append(nearest_others(points, count)[rows])
        others = among[np.hstack(found)]
        pairs = np.c_[places.repeat(others.shape[1]), others.ravel()]
        return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)

    def overlays(self, pairs: Indices) -> Iterator[Overlay]:
        """Yield the best alignment of each pair that has one."""
        starts = range(0, len(pairs), AT_ONCE)
        for start in tqdm(starts, "Aligning", leave=False, delay=2, disable=not self.progress):
            block = pairs[start : start + AT_ONCE]
            best: dict[tuple[int, int], Overlay] = {}
            whole = _overlays(self.greys[block], block, np.divide(*self.aspects[block.T]))
            for overlay in sorted([*whole, *self._inner(block)], key=_handicapped):
                best.setdefault((overlay.first, overlay.second), overlay)
            yield from best.values()

    def _add(self, place: int) -> NDArray[np.uint8]:
        """Sketch a picture, and return the sketch of what lies within its bars and margins."""
        grey = self.previews[place].picture().convert("L")
        box = _content_box(grey)
        low, high = np.reshape(box, (2, 2)) / grey.size
        self.insets[place] = high - low, high + low - 1
        self.aspects[place] = grey.width / grey.height
        self.greys[place] = np.asarray(grey.resize((SIDE, SIDE)))
        return np.asarray(grey.crop(box).resize((SIDE, SIDE)))

    def _inner(self, pairs: Indices) -> Iterator[Overlay]:
        """Align the pairs whose pictures have the same proportions only without their bars."""
        spans = self.insets[pairs.T, 0]
        outer = np.divide(*self.aspects[pairs.T])
        inner = outer * np.divide(*(spans[..., 0] / spans[..., 1]))
        barred = np.abs(np.log(inner)) < (np.abs(np.log(outer)) - OTHER_ASPECT).clip(max=0.12)
        contents = np.array([self._add(place) for place in pairs[barred].ravel()], np.uint8)
        for overlay in _overlays(contents.reshape(-1, 2, SIDE, SIDE), pairs[barred], inner[barred]):
            warp = chained(inverse(self.insets[overlay.first]), overlay.warp)
            warp = chained(warp, self.insets[overlay.second])
            if not overlay.turn and within_limits(warp):
                yield overlay._replace(warp=warp)


def worth_comparing(
    sketches: Sketches, pairs: Indices, large: NDArray[np.bool_], read: Read
) -> Iterator[Overlay]:
    """Yield the alignments of each picture's best matches among `pairs`, or in its bucket."""
    seen: Counter[int] = Counter()
    buckets, alike = DisjointSet(np.flatnonzero(large).tolist()), []
    for overlay in sorted(sketches.overlays(pairs), key=lambda overlay: overlay.error):
        ends = overlay.first, overlay.second
        unmoved = not overlay.turn and np.allclose(overlay.warp, WHOLE, atol=0.02)
        if overlay.error < ALIKE and large[[*ends]].all() and unmoved:
            buckets.merge(*ends)
            alike.append(overlay)
        elif min(seen[end] for end in ends) < COMPARED:
            seen.update(ends)
            yield overlay
    yield from (pair for pair in alike if buckets.subset_size(pair.first) < SMALLEST_BUCKET)
    for bucket in buckets.subsets():
        if len(bucket) >= SMALLEST_BUCKET:
            likely = _likely_pairs(np.array(sorted(bucket)), read)
            yield from sketches.overlays(np.unique(np.sort(likely), axis=0))


def _likely_pairs(bucket: Indices, read: Read) -> Indices:
    """Pair a bucket's pictures by the pixels in which a sample of them varies most."""
    bucket = np.random.default_rng(0).permutation(bucket)
    sample = np.stack([_reduced(picture) for picture in read(bucket[:SAMPLE].tolist(), READ_SIDE)])
    spreads = sample.std(0, dtype=np.float32)
    telling = np.argsort(spreads)[-TELLING_PIXELS:]
    others = (_reduced(picture)[telling] for picture in read(bucket[SAMPLE:].tolist(), READ_SIDE))
    levels = np.stack([*sample[:, telling], *others])
    found = nearest_others(levels * spreads[telling], BUCKET_NEIGHBOURS)
    pairs = np.c_[np.arange(len(bucket)).repeat(BUCKET_NEIGHBOURS), found.ravel()]
    gaps = (np.ptp(levels[pair], axis=0) for pair in pairs)
    return bucket[pairs[[gap.max() <= SPOT_FLOOR + SPOT_NOISES * np.median(gap) for gap in gaps]]]


def _reduced(picture: Image.Image | None) -> NDArray[np.uint8]:
    grey = picture.convert("L") if picture else Image.new("L", (1, 1))
    return np.asarray(grey.resize((BUCKET_SIDE, BUCKET_SIDE), Image.Resampling.BILINEAR)).ravel()


def _content_box(grey: Image.Image) -> tuple[int, int, int, int]:
    """Find the box of what lies within any bars and plain margins."""
    pixels, ends = np.asarray(grey, np.float32), [[0, grey.height], [0, grey.width]]
    for axis in 1, 0, 1:
        start = ends[axis][0]
        spreads = pixels[slice(*ends[0]), slice(*ends[1])].std(1 - axis)
        if len(busy := np.flatnonzero(spreads > max(PLAIN, PLAINER * spreads.mean()))):
            ends[axis] = [start + int(busy[0]), start + int(busy[-1]) + 1]
    (top, bottom), (left, right) = ends
    return left, top, right, bottom


def _handicapped(overlay: Overlay) -> float:
    """Return an error that counts more for a turn, since a symmetric picture matches turned too."""
    return 1.4 * overlay.error + 0.001 if overlay.turn else overlay.error


def _overlays(greys: NDArray[np.uint8], pairs: Indices, aspects: Points) -> Iterator[Overlay]:
    first, second = greys.swapaxes(0, 1).astype(np.float32)
    rows, turns, warps, errors = overlays(first, second, aspects)
    return map(Overlay, errors.tolist(), *pairs[rows].T.tolist(), turns.tolist(), warps)


def _projected(features: Points, width: int) -> Points:
    """Project features at random to `width` dimensions, which keeps near points near."""
    points = features @ np.random.default_rng(0).standard_normal((features.shape[1], width), "f")
    points -= points.mean(0)
    points /= np.abs(points).max() or 1
    return points


def _layouts(greys: NDArray[np.uint8]) -> Points:
    """Describe sketches by their coarse layout, which a crop or a caption changes little."""
    window = np.hanning(SIDE)[:, None]
    means = (window * greys).mean((1, 2), keepdims=True) / window.mean()
    return _low_frequencies(window * (greys - means)).reshape(len(greys), -1)


def _spectra(greys: NDArray[np.uint8]) -> Points:
    """Describe sketches by the sizes of their frequencies, which mirrors and turns leave alone."""
    sizes = np.abs(_low_frequencies(greys))
    return (np.triu(sizes + sizes.mT) + np.tril(np.abs(sizes - sizes.mT))).reshape(len(greys), -1)


def _low_frequencies(greys: NDArray) -> Points:
    """Return the lowest cosine terms at length 1, evened out since power falls with frequency."""
    steps = np.arange(FREQUENCIES)
    low = dctn(greys.astype(np.float32), axes=(1, 2), norm="ortho")[:, :FREQUENCIES, :FREQUENCIES]
    low *= np.sqrt(np.hypot(steps, steps[:, None]))
    return low / (np.linalg.norm(low, axis=(1, 2), keepdims=True) + 1e-3)
