"""Judges, pixel by pixel, whether two aligned pictures are edits of one original.

An edit leaves a little noise everywhere, while another number or word changes one spot far beyond
that noise. What counts as an edit depends on the kind of picture. A symbol that is mirrored, turned
or moved is another symbol, and only a photograph stays itself in grey or under a caption.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from clustering.neighbours.search import Points
from uvl.quality.alignment import CAPTION_BAND, WHOLE, align, inverse, turned
from uvl.quality.texture import Kind, chroma, ink, is_grey, kind_of

ALIGNED_SIDE = 192
SNAP = 0.35  # pixels, within which a warp is taken for a rigid one
UNMOVED = 0.06  # pixels; compression moves nothing, while the next frame of a film does
REACHES = SNAP, 1.5  # within which a resizing and a crop are tried; bars mislead the alignment
LEAST_OVERLAP = 0.5
SURELY, FARTHEST_DRAWING, FARTHEST = 0.2, 0.33, 1.7  # distances
SMALLEST_SIDE, ENOUGH_SIDE = 8, 160
LEGIBLE_SCALE, LEGIBLE_SIDE = 0.45, 600  # a page that is below both has lost its numbers
FAINT, MOST_NOISE, CLIPPED = 0.3, 6, 245  # grey levels
SPOT_FLOOR, SPOT_NOISES = 5, 4  # a spot is that many grey levels, and that many times the noise
LARGEST_SPOT, DOUBTFUL_SPOT = 1.4, 0.7  # in such spots
OTHER_COLOUR, COLOUR_BLOCK = 14, 8  # levels, and the pixels across which they are averaged
CAPTION_CONTRAST, NARROWEST_CAPTION = 25, 0.25  # grey levels, and a share of the shorter side
GAINS, DRAWING_GAINS, LARGEST_OFFSET = (0.6, 1.6), (0.75, 1.33), 50

Pair = tuple[Image.Image, Image.Image]


class Match(NamedTuple):
    """Whether two pictures are duplicates, and how far apart they are."""

    same: bool
    distance: float  # 0 for equal pictures; 1 where the error is as strong as the fine detail


UNRELATED = Match(False, np.inf)


def compare(
    first: Image.Image, second: Image.Image, turn: int, warp: Points, kind: Kind | None = None
) -> Match:
    """Compare two pictures under a rough warp. Their `kind` is told from them, unless given."""
    if turn:
        bands = [Image.fromarray(turned(np.asarray(band), turn)) for band in second.split()]
        second = Image.merge(second.mode, bands)
    kind = _shared_kind(first, second) if kind is None else kind
    small, large = sorted(min(picture.size) for picture in (first, second))
    illegible = kind == Kind.PAGE and small < min(LEGIBLE_SCALE * large, LEGIBLE_SIDE)
    if small < SMALLEST_SIDE or illegible or (kind == Kind.SYMBOL and turn):
        return UNRELATED
    pair = _same_tones((first, second), warp, kind)
    warp, span = _refined(pair, warp)
    matches, snapped = [], kind == Kind.SYMBOL
    for rigid, reach in zip(_rigid_warps(first.size, second.size, warp), REACHES, strict=False):
        miss = (np.abs(rigid - warp).sum(0) * span / 2).max()
        snapped |= miss < SNAP
        if miss < reach or kind == Kind.SYMBOL:
            matches.append(_judge(pair, rigid, kind, miss))
    if not snapped:
        matches.append(_judge(pair, warp, kind, None))
    return min(matches, key=lambda match: (not match.same, match.distance))


def _judge(pair: Pair, warp: Points, kind: Kind, miss: float | None) -> Match:
    """Compare a pair under one warp, which lies `miss` pixels from the best if it is rigid."""
    if not (parts := _common_parts(pair, warp)):
        return UNRELATED
    photograph = kind == Kind.PHOTOGRAPH
    errors, detail = _errors(parts, photograph)
    rows = _rows_without_caption(errors, parts) if photograph else slice(0, len(errors))
    errors, detail = errors[rows], detail[rows]
    busy = detail >= np.quantile(detail[detail >= min(FAINT, detail.max())][::3], 0.9) / 4
    noise = np.quantile(errors[busy], 0.75)
    distance = noise / (detail[busy].mean() + FAINT)
    spot = errors.max() / (SPOT_FLOOR + SPOT_NOISES * noise)

    # The fewer its pixels, and the more freely it was moved, the more a picture matches by chance.
    share = min(1, min(parts[0].size) / ENOUGH_SIDE)
    evidence = 0.6 * max(0.3, share) if miss is None else max(0.7, share)
    unmoved = photograph and miss is not None and miss < UNMOVED
    farthest = FARTHEST * evidence if photograph else FARTHEST_DRAWING
    largest_spot = LARGEST_SPOT if evidence == 1 or unmoved or distance <= SURELY else DOUBTFUL_SPOT
    alike = distance <= farthest and noise <= MOST_NOISE and spot <= largest_spot
    same = alike and _same_colours(parts, rows, photograph)
    return Match(bool(same), float(max(distance, spot - LARGEST_SPOT)))


def _shared_kind(first: Image.Image, second: Image.Image) -> Kind:
    """Tell a pair's kind. A much smaller copy has no say, as shrunken text looks like shading."""
    areas = [picture.width * picture.height for picture in (first, second)]
    kind = Kind.SYMBOL
    for picture, area in zip((first, second), areas, strict=True):
        if kind < Kind.PHOTOGRAPH and 1.5 * area >= max(areas):
            kind = max(kind, kind_of(picture))
    return kind


def _same_tones(pair: Pair, warp: Points, kind: Kind) -> Pair:
    """Give the second the first's brightness, and clip each where the other was clipped."""
    ends = _overlap(warp)
    resampling = Image.Resampling.BOX  # blur moves ink about, but keeps its amount
    if kind == Kind.PHOTOGRAPH:
        resampling = Image.Resampling.NEAREST  # a mean would hide what is clipped
        ends[:, 1] += np.ptp(ends[:, 1]) * CAPTION_BAND * np.array([1, -1])
    samples = [
        picture.resize((64, 64), resampling, _box(corners, picture.size)).convert("RGB")
        for picture, corners in zip(pair, (ends, ends * warp[0] + warp[1]), strict=True)
    ]
    if any(is_grey(sample) for sample in samples):
        samples = [sample.convert("L") for sample in samples]
    levels = np.array(samples)
    brighter = levels.max(0)
    ours, theirs = levels[:, (brighter < CLIPPED) & (brighter > 255 - CLIPPED)]
    if len(ours) < 64:
        return pair
    if kind == Kind.SYMBOL and (levels.ndim == 4 or np.ptp(np.quantile(ours, [0.3, 0.7])) < 8):
        return pair  # another shade of a fill is another colour
    if kind == Kind.PHOTOGRAPH:
        gain = np.clip((ours.std() + 1) / (theirs.std() + 1), *GAINS)
        offset = np.clip(ours.mean() - gain * theirs.mean(), -LARGEST_OFFSET, LARGEST_OFFSET)
    else:
        gain, offset = np.clip((ours.mean() + 1) / (theirs.mean() + 1), *DRAWING_GAINS), 0
    if abs(ours.mean() - theirs.mean()) < 4:
        return pair
    tables = np.array([np.arange(256), gain * np.arange(256) + offset])
    tables = tables.clip(max(0, offset), min(255, 255 * gain + offset)).round().astype(int)
    first, second = (p.point(t * len(p.mode)) for p, t in zip(pair, tables.tolist(), strict=True))
    return first, second


def _refined(pair: Pair, warp: Points) -> tuple[Points, Points]:
    """Refine a warp, and also return the first's size in the pixels at which that was done."""
    span = np.minimum(pair[0].size, pair[1].size * warp[0])
    span = span * min(1, ALIGNED_SIDE / np.sqrt(span.prod()))
    sizes = np.rint([span, span / warp[0]]).clip(4).astype(int).tolist()
    first, second = (
        _smoothed(_grey(picture.convert("L").resize(size)))[None]
        for picture, size in zip(pair, sizes, strict=True)
    )
    return align(first, second, warp[None], 3)[0][0], span


def _rigid_warps(first: tuple[int, int], second: tuple[int, int], near: Points) -> list[Points]:
    """Return the warps of a plain resizing, and of a crop or bars of whole pixels."""
    scale, spare = np.divide(first, second), np.subtract(second, first)
    start = np.rint((near[1] + 1 - scale) / 2 * second).clip(spare.clip(max=0), spare.clip(0))
    crop = np.array([scale, 2 * start / second - 1 + scale], np.float32)
    return [WHOLE, crop] if spare.any() else [WHOLE]


def _common_parts(pair: Pair, warp: Points) -> Pair | None:
    """Cut out what both show, on the pixels of the coarser one; None if that is too little."""
    first, second = pair
    if (second.size * warp[0]).prod() < np.prod(first.size):
        first, second, warp = second, first, inverse(warp)
    low, high = np.reshape(_box(_overlap(warp), first.size), (2, 2))
    margin = 0 if (warp == WHOLE).all() else 0.9  # what lies beyond bleeds in
    ours = np.array([np.ceil(low + margin), np.floor(high - margin)])
    ends = ours / first.size * 2 - 1
    shares = (ends[1] - ends[0]).clip(0) / 2
    if min(shares.prod(), (shares * warp[0]).prod()) < LEAST_OVERLAP:
        return None
    part, box = first.crop(tuple(ours.ravel())), _box(ends * warp[0] + warp[1], second.size)
    return part, second.resize(part.size, Image.Resampling.BICUBIC, box)


def _overlap(warp: Points) -> Points:
    """Return two corners of what both pictures show, as places in the first."""
    return ((np.array([[-1], [1]]) - warp[1]) / warp[0]).clip(-1, 1)


def _box(corners: Points, size: tuple[int, int]) -> tuple[float, float, float, float]:
    left, top, right, bottom = ((corners.clip(-1, 1) + 1) / 2 * size).ravel().tolist()
    return left, top, right, bottom


def _errors(parts: Pair, photograph: bool) -> tuple[Points, Points]:
    """Return the differences that sharpness and tones do not explain, and the fine detail."""
    ours, theirs = (_smoothed(_grey(part)) for part in parts)
    errors, mean = ours - theirs, (ours + theirs) / 2
    softer, tone = _smoothed(mean), mean / 128 - 1
    detail = mean - _smoothed(softer)
    terms: list[NDArray] = [detail, mean - softer, np.ones_like(tone), tone, tone * tone]
    sample = np.s_[_middle(len(mean)) if photograph else ..., :: max(1, mean.shape[1] // 128)]
    basis = np.stack([term[sample].ravel() for term in terms]).astype(float)
    fit = np.linalg.solve(basis @ basis.T + np.eye(len(terms)), basis @ errors[sample].ravel())
    limits = np.array([3, 6, *[30 if photograph else 6] * 3])
    for weight, term in zip(fit.clip(-limits, limits).tolist(), terms, strict=True):
        errors -= weight * term
    return np.abs(errors), np.abs(detail)


def _rows_without_caption(errors: Points, parts: Pair) -> slice:
    """Find the rows beside any caption: a wide change at the top or bottom that only one has."""
    height, middle = len(errors), _middle(len(errors))
    changed = errors > max(CAPTION_CONTRAST, 1.5 * errors[middle].max())

    def is_captioned(start: int, stop: int) -> bool:
        rows, columns = np.nonzero(changed[start:stop])
        if not len(rows) or np.ptp(columns) < NARROWEST_CAPTION * min(errors.shape):
            return False
        # Pillow refuses NumPy's integers in a box.
        left, right = int(columns.min()), int(columns.max()) + 1
        box = left, start + int(rows.min()), right, start + int(rows.max()) + 1
        less, more = sorted(ink(part.crop(box)) for part in parts)
        return less <= 0.4 * more

    top = middle.start if is_captioned(0, middle.start) else 0
    return slice(top, middle.stop if is_captioned(middle.stop, height) else height)


def _same_colours(parts: Pair, rows: slice, photograph: bool) -> bool:
    box = 0, rows.start, parts[0].width, rows.stop
    size = max(1, box[2] // COLOUR_BLOCK), max(1, (rows.stop - rows.start) // COLOUR_BLOCK)
    ours, theirs = (part.crop(box).resize(size, Image.Resampling.BILINEAR) for part in parts)
    if photograph and (is_grey(ours) or is_grey(theirs)):
        return True
    return bool(np.abs(chroma(ours) - chroma(theirs)).max() <= OTHER_COLOUR)


def _smoothed(grey: NDArray) -> NDArray:
    """Blur by weights of 1, 2 and 1 each way, twice as fast as `ndimage` does."""
    for _ in range(2):
        total = 2 * grey
        total[1:] += grey[:-1]
        total[:-1] += grey[1:]
        total[[0, -1]] += grey[[0, -1]]
        grey = total.T
    return grey / 16


def _middle(height: int) -> slice:
    return slice(int(CAPTION_BAND * height), height - int(CAPTION_BAND * height))


def _grey(picture: Image.Image) -> Points:
    return np.asarray(picture.convert("L"), np.float32)
