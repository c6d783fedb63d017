"""Chooses which values of a deep picture, one of over 8 bits, are black and white.

Its type does not say: a 16-bit file may hold 12 bits, or a dim exposure, and floats anything.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

EIGHT_BIT = "uint8"
FULL_SCALES = 1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1
WINDOWS = 2**14  # of 3x3 pixels are looked at in a picture
STRAY_SHARE = 0.001
NO_DATA_GAP = 4  # times the range of the other values
HUGE, HUGEST = 1e30, 1e36  # from the first, values often mark gaps; from the second, nearly always
MANY = 8  # fewer pictures may all be dark by chance


class Span(NamedTuple):
    """The range of the values that one picture uses."""

    type: str
    low: float
    high: float


class Levels(NamedTuple):
    """Black and white for a folder's pictures of one type, which keep their relative brightness."""

    type: str
    black: float
    white: float
    low: float  # of the values that they use
    high: float
    dimmest: float  # the lowest of the pictures' highs

    @classmethod
    def of(cls, spans: Sequence[Span]) -> "Levels":
        """Choose levels. Spans that fill half of a usual depth take all of it, as bytes would."""
        kind, (lows, highs) = spans[0].type, np.array([span[1:] for span in spans]).T
        bottom = np.quantile(lows, 0.05, method="higher" if len(spans) >= MANY else "lower")
        top = np.quantile(highs, 0.95, method="lower" if len(spans) >= MANY else "higher")
        reach = NO_DATA_GAP * (top - bottom) or math.inf  # one odd file must not darken the rest
        low = float(lows[lows >= bottom - reach].min())
        high = float(highs[highs <= top + reach].max())
        full = _full_scale(kind, high)
        whole = kind == EIGHT_BIT or low == high or (low >= 0 and high - low >= full / 2)
        black, white = (0.0, full) if whole else (low, high)
        return cls(kind, black, white, low, high, float(highs.min()))

    def suit(self, spans: Sequence[Span]) -> bool:
        """Tell whether pictures may be of the depth of these levels. One type can hold several."""
        lows, highs = np.array([span[1:] for span in spans]).T
        beyond = np.maximum(highs - self.white, self.black - lows) > 2 * (self.white - self.black)
        dimmer = len(spans) >= MANY and 0 < highs.max() < self.dimmest / 2
        return self.type == EIGHT_BIT or not (beyond.mean() > 0.25 or dimmer)

    def flatten(self, span: Span) -> bool:
        """Tell whether a picture's differences would all fall within one grey level."""
        used = min(span.high, self.white) - max(span.low, self.black)
        return span.low < span.high and used < (self.white - self.black) / 255

    def carried_to(self, spans: Sequence[Span]) -> "Levels":
        """Return levels under which pictures of another depth look as ours do under these."""
        new, few = Levels.of(spans), len(spans) < MANY
        if (new.type == EIGHT_BIT and few) or self.low == self.high or new.low == new.high:
            return new
        full = _full_scale(self.type, self.high)
        gain, offset = _full_scale(new.type, new.high) / full, 0.0
        start, end = ((value / gain - self.low) / (self.high - self.low) for value in new[3:5])
        depths_known = new.type == EIGHT_BIT and (self.black, self.white) == (0, full)
        least = 0 if depths_known else 0.25 if few else 0.8
        if start < -0.1 or end > 1.1 or end - start < least:  # more than the depth differs
            gain = (new.high - new.low) / (self.high - self.low)
            offset = new.low - gain * self.low
        return new._replace(black=gain * self.black + offset, white=gain * self.white + offset)


def by_type(spans: Iterable[Span]) -> list[list[Span]]:
    """Group spans by their type, the commonest first, since types share no scale."""
    groups: dict[str, list[Span]] = {}
    for span in spans:
        groups.setdefault(span.type, []).append(span)
    return sorted(groups.values(), key=len, reverse=True)


def type_of(values: NDArray) -> str:
    return "float" if values.dtype.kind == "f" else values.dtype.name


def span_of(values: NDArray, no_data: float = math.nan) -> Span:
    """Find the range of (H, W, C) values, without no-data values and hot pixels."""
    windows = _windows(values)
    windows[windows == no_data] = math.nan
    valid = _is_data(windows)
    data = windows[valid]
    if not data.size:
        return Span(type_of(values), 0, 0)
    filled = np.where(valid, windows, np.median(data))
    ranked = np.sort(filled, axis=1)
    low, high = np.quantile(ranked[:, 4], [STRAY_SHARE, 1 - STRAY_SHARE])  # of the medians
    noise = np.median(np.abs(filled[:, 4] - filled[:, 5]))
    if high - low <= 5 * noise:  # fine lines, or nothing: a value counts if a neighbour shares it
        low, high = ranked[:, 1].min(), ranked[:, -2].max()
    near = data[np.abs(data - (low + high) / 2) <= high - low]
    return Span(type_of(values), float(near.min(initial=low)), float(near.max(initial=high)))


def eight_bit(
    values: NDArray, black: float, white: float, no_data: float = math.nan
) -> NDArray[np.uint8]:
    """Scale values from `black` and `white` to bytes. No-data values and NaN become black."""
    shown, huge = [], max(HUGE, 1000 * max(abs(black), abs(white)))
    for strip in (rows.astype(np.float64) for rows in strips(values)):
        data = np.where((np.abs(strip) < huge) & (strip != no_data), strip, black)
        shown.append(np.rint(((data - black) / (white - black)).clip(0, 1) * 255).astype(np.uint8))
    return np.concatenate(shown)


def strips(values: NDArray) -> list[NDArray]:
    """Cut values into strips of rows, so that a large picture is never copied whole as floats."""
    rows = math.ceil(2**20 / values[0].size)
    return [values[start : start + rows] for start in range(0, len(values), rows)]


def eight_bit_by_type(values: NDArray) -> NDArray[np.uint8]:
    """Scale values to bytes as runs without levels did: 16 bits by their whole range."""
    if values.dtype.name == "uint16" and values.shape[2] > 1:
        return (values >> 8).astype(np.uint8)
    floats = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, high = np.float32(0), np.float32(2**16 - 1)
    if values.dtype.name != "uint16":
        low, high = floats.min(initial=0), floats.max(initial=1)
    return np.rint((floats - low) * (255 / (high - low))).astype(np.uint8)


def _full_scale(kind: str, high: float) -> float:
    scales = FULL_SCALES if kind == "float" else FULL_SCALES[1:]
    return float(next((scale for scale in scales if high <= 1.02 * scale), high))


def _windows(values: NDArray) -> NDArray[np.float64]:
    """Sample windows of 3x3 values on an even grid, as (N, 9)."""
    height, width, _ = values.shape
    step = math.ceil(math.sqrt(height * width / WINDOWS))
    rows, columns = (
        (np.arange(0, side, step)[:, None] + [-1, 0, 1]) % side for side in (height, width)
    )
    windows = values[rows[:, None, :, None], columns[None, :, None, :]]  # (Y, X, 3, 3, C)
    return np.moveaxis(windows, 4, 0).reshape(-1, 9).astype(np.float64)


def _is_data(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mask the values that are data, and no customary mark of a gap, such as a lone -9999."""
    distinct = np.unique(values[np.isfinite(values)])
    huge = np.abs(distinct) >= HUGE
    limit = math.inf if huge.sum() > 2 else HUGE if (~huge).sum() > 1 else HUGEST
    valid, distinct = np.abs(values) < limit, distinct[np.abs(distinct) < limit]
    if len(distinct) < 3:
        return valid
    customary = (distinct <= -99) & (distinct == distinct[0])
    if distinct[-1] in (9999, 99999, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1):
        customary[-1] = (values == distinct[-1]).mean() < 0.5  # else it is white paper
    low, high = np.quantile(distinct[~customary], [0.02, 0.98], method="nearest")
    far = np.maximum(low - distinct, distinct - high) > NO_DATA_GAP * (high - low)
    return valid & ~np.isin(values, distinct[customary & far]) if low < high else valid
