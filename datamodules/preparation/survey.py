"""Chooses how to prepare a folder, from a sample of its pictures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from datamodules.preparation import DRAWING_SIDE, Content, Preparation
from datamodules.preparation.drawings import INK_LEVEL, has_plain_ground, ink_box, ink_of, planes_of
from datamodules.preparation.levels import EIGHT_BIT, Levels, Span, by_type
from datamodules.preparation.picture import EDITION, Edition, Picture, shrunk

SAMPLE, DEEP_SAMPLE = 64, 256
PLAIN_SHARE = 0.7
FILL = 0.7  # the margin leaves room for views
FRAMED_SPANS, FRAMED_OFFSET = (0.55, 0.85), 0.15  # shares of the side
TINT, VIVID = 2, 32  # levels between channels: JPEG tints a grey by less, and no noise reaches
CORE, SPAN = 7, 32  # a solid shape of this span holds a square of this side; no stroke does


class _Traits(NamedTuple):
    """What the survey measures of one picture."""

    plain: bool
    tinted: bool  # on the whole
    vivid: bool  # anywhere
    solid: bool
    chroma: NDArray[np.float64]  # of the ink: each channel, less their mean
    size: tuple[int, int]
    box: NDArray[np.float64]  # of the ink, in shares of the width and the height


@dataclass(frozen=True)
class PreparationSettings:
    """The settings of `ImageFolder` that shape pixels."""

    size: int
    content: Content | Literal["auto"]
    colour: bool | Literal["auto"]
    crop: bool | Literal["auto"]
    levels: Literal["data", "type"] = "data"
    edition: Edition = EDITION
    pad: bool = False

    def preparation_of(self, pictures: Iterable[Picture]) -> Preparation:
        """Settle each `auto` by the first of `pictures`, which must be in a random order."""
        content, colour = self.content, self.colour
        levels: tuple[Levels, ...] | None = () if self.levels == "data" else None
        sample: list[_Traits] = []
        spans: list[Span] = []
        for picture in sample_of(picture.under(self.edition) for picture in pictures):
            spans.append(picture.span)
            if len(sample) < SAMPLE:
                sample.append(_traits(picture.shown(DRAWING_SIDE, levels)))
        objects = self.edition > 1 and colour is not False and _differ_in_colour(sample)
        if content == "auto":
            plain = sum(traits.plain for traits in sample) >= PLAIN_SHARE * len(sample)
            content = "drawings" if plain and not objects else "photographs"
        if colour == "auto":  # the colour of a pen should not decide a cluster
            coloured = any(seen.tinted or (seen.vivid and self.edition > 1) for seen in sample)
            colour = objects or (content == "photographs" and coloured)
        shape = 3 if colour else 1, self.size, self.size
        if content == "photographs" and levels is not None:  # their brightness may be a cue
            levels = tuple(map(Levels.of, by_type(spans)))
        uncropped = Preparation(shape, content, levels=levels, edition=self.edition, pad=self.pad)
        if content == "photographs" or not self.crop:
            return uncropped
        if self.crop == "auto" and (fill := _shared_fill(sample)):
            return replace(uncropped, fill=fill, whole=sample[0].size)
        return replace(uncropped, fill=FILL)


def are_solid(pictures: Iterable[Picture]) -> bool:
    """Tell whether most of the first few pictures are solid shapes, and not strokes."""
    solid = [_traits(picture.shown(DRAWING_SIDE)).solid for picture in islice(pictures, SAMPLE)]
    return sum(solid) > len(solid) / 2


def sample_of(pictures: Iterable[Picture]) -> Iterator[Picture]:
    """Yield the first few pictures; more if any is deep, so that a rare bright one is seen."""
    deep = False
    for count, picture in enumerate(pictures, 1):
        yield picture
        deep |= picture.type != EIGHT_BIT
        if count >= (DEEP_SAMPLE if deep else SAMPLE):
            return


def _differ_in_colour(sample: Sequence[_Traits]) -> bool:
    chromas = np.array([traits.chroma for traits in sample if traits.solid])
    return len(chromas) > len(sample) / 2 and bool(np.ptp(chromas, axis=0).max() > VIVID)


def _shared_fill(sample: Sequence[_Traits]) -> float | None:
    """Return the share of the side that the ink spans, if one square frame suits all drawings.

    Then an object's size is a cue, and cropping would make neighbouring views of it jump.
    """
    if len({side for traits in sample for side in traits.size}) != 1:
        return None
    starts, ends = np.hsplit(np.stack([traits.box for traits in sample]), 2)
    spans, offsets = (ends - starts).max(1), np.abs((starts + ends) / 2 - 0.5).max(1)
    small, usual = np.quantile(spans, [0.1, 0.5])
    even = FRAMED_SPANS[0] <= usual <= FRAMED_SPANS[1] and small >= 0.75 * usual
    return round(float(usual), 2) if even and np.quantile(offsets, 0.8) <= FRAMED_OFFSET else None


def _traits(picture: Image.Image) -> _Traits:
    size = picture.size
    picture = shrunk(picture, 256)
    planes, ink = planes_of(picture.convert("RGB")), ink_of(picture).max(0)
    box = np.array(ink_box(ink)) / (ink.shape[::-1] * 2)
    saturation = np.ptp(planes, axis=0)
    tinted, vivid = saturation.mean() > TINT, np.quantile(saturation, 0.999) > VIVID
    marks = ink > INK_LEVEL * ink.max()
    solid, plain = _is_solid(marks), has_plain_ground(picture)
    return _Traits(plain, tinted, vivid, solid, _chroma(planes), size, box)


def _is_solid(marks: NDArray[np.bool_]) -> bool:
    shape = Image.fromarray(marks).convert("L")
    if not (box := shape.getbbox()):
        return False
    side = max(box[2] - box[0], box[3] - box[1])
    square = shape.crop((box[0], box[1], box[0] + side, box[1] + side)).resize((SPAN, SPAN))
    cores = ImageOps.expand(square, 1).filter(ImageFilter.MinFilter(CORE))
    return bool(np.asarray(cores).max() > 127)


def _chroma(planes: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Measure the hue of what stands out from the ground, which is the colour of the corners."""
    ground = np.median(planes[:, [0, 0, -1, -1], [0, -1, 0, -1]], axis=1)
    contrast = np.abs(planes - ground[:, None, None]).max(0)
    colour = planes[:, contrast >= INK_LEVEL * contrast.max()].mean(1)
    return colour - colour.mean()
