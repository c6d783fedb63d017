"""Choosing how to prepare a folder, from a sample of its images."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datamodules.files.decoding import Unreadable, open_picture
from datamodules.preparation import (
    DRAWING_SIDE,
    Content,
    Preparation,
    has_colour,
    has_plain_ground,
    ink_box,
    ink_of,
)

SAMPLE = 64
PLAIN_SHARE = 0.7
FILL = 0.7  # the margin leaves room for views
FRAMED_SPANS, FRAMED_OFFSET = (0.55, 0.85), 0.15  # shares of the side


class _Traits(NamedTuple):
    plain: bool
    coloured: bool
    size: tuple[int, int]
    box: NDArray[np.float64]  # of the ink, in shares of the width and the height


@dataclass(frozen=True)
class Wishes:
    """The settings of `ImageFolder` that shape pixels."""

    size: int
    content: Content | Literal["auto"]
    colour: bool | Literal["auto"]
    crop: bool | Literal["auto"]

    def preparation(self, root: Path, names: Sequence[str]) -> Preparation:
        """`names` are in a random order."""
        content, colour = self.content, self.colour
        sample = list(islice(_survey(root, names), SAMPLE))
        if content == "auto":
            plain = sum(each.plain for each in sample) >= PLAIN_SHARE * len(sample)
            content = "drawings" if plain else "photographs"
        if colour == "auto":  # the colour of a pen should not decide a cluster
            colour = content == "photographs" and any(each.coloured for each in sample)
        shape = 3 if colour else 1, self.size, self.size
        if content == "photographs" or not self.crop:
            return Preparation(shape, content)
        if self.crop == "auto" and (fill := _shared_fill(sample)):
            return Preparation(shape, content, fill, whole=sample[0].size)
        return Preparation(shape, content, FILL)


def _shared_fill(sample: Sequence[_Traits]) -> float | None:
    """How much of the side the ink spans, if one square frame suits all of these drawings.

    Then an object's size is a cue, and cropping would make neighbouring views of it jump.
    """
    if len({side for each in sample for side in each.size}) != 1:
        return None
    starts, ends = np.hsplit(np.stack([each.box for each in sample]), 2)
    spans, offsets = (ends - starts).max(1), np.abs((starts + ends) / 2 - 0.5).max(1)
    small, usual = np.quantile(spans, [0.1, 0.5])
    even = FRAMED_SPANS[0] <= usual <= FRAMED_SPANS[1] and small >= 0.75 * usual
    return round(float(usual), 2) if even and np.quantile(offsets, 0.8) <= FRAMED_OFFSET else None


def _survey(root: Path, names: Sequence[str]) -> Iterator[_Traits]:
    for name in names:
        with suppress(Unreadable):  # reading reports it
            picture = open_picture(root / name, DRAWING_SIDE)
            size = picture.size
            picture.thumbnail((256, 256))
            ink = ink_of(picture).max(0)
            box = np.array(ink_box(ink)) / (ink.shape[::-1] * 2)
            yield _Traits(has_plain_ground(picture), has_colour(picture), size, box)
