"""Chooses the candidate pairs that are worth comparing pixel by pixel.

Large pictures whose sketches are all alike, such as the pages of one form, make a bucket. Sketches
cannot rank the pairs in a bucket, so its pictures are read.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from clustering.neighbours.search import Indices, nearest_others
from uvl.quality.alignment import WHOLE
from uvl.quality.sketches import Overlay, Sketches

COMPARED = 3  # for each picture, of those that match its sketch best
ALIKE, SMALLEST_BUCKET = 0.02, 4  # an error of sketches, and a number of pictures
READ_SIDE, SIDE = 1024, 256
SAMPLE, TELLING_PIXELS = 32, 512
NEIGHBOURS = 2
SPOT_FLOOR, SPOT_NOISES = 8, 8  # a spot is that many grey levels, and that many times the median

Read = Callable[[Sequence[int], int], Iterable[Image.Image | None]]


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
    yield from (
        overlay for overlay in alike if buckets.subset_size(overlay.first) < SMALLEST_BUCKET
    )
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
    found = nearest_others(levels * spreads[telling], NEIGHBOURS)
    pairs = np.c_[np.arange(len(bucket)).repeat(NEIGHBOURS), found.ravel()]
    gaps = (np.ptp(levels[pair], axis=0) for pair in pairs)
    return bucket[pairs[[gap.max() <= SPOT_FLOOR + SPOT_NOISES * np.median(gap) for gap in gaps]]]


def _reduced(picture: Image.Image | None) -> NDArray[np.uint8]:
    grey = picture.convert("L") if picture else Image.new("L", (1, 1))
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).ravel()
