"""How a picture of any size becomes a run's pixels. Training and prediction share it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from datamodules.preparation.drawings import PLAIN_DEVIATION, border_of, ink_box, ink_of, planes_of
from datamodules.preparation.levels import EIGHT_BIT, Levels, by_type
from datamodules.preparation.picture import EDITION, Edition, Picture

Content = Literal["drawings", "photographs"]

DRAWING_SIDE = 1024  # a drawing is searched for its ink at up to this size


@dataclass(frozen=True)
class Preparation:
    """The rules that turn a picture into a run's pixels.

    Args:
        shape: Channels, height and width.
        content: A drawing becomes light ink on black; a photograph is squeezed to fit.
        fill: Crop a drawing to its ink, which then spans this share of the side.
        framed: A drawing of just this size is cropped already, as MNIST's digits are.
        invert: Take the negative of a photograph.
        whole: A drawing of this width and height is not cropped.
        levels: Black and white for each type of values; a picture of another type has its own.
            None, as in a run that stored none, scales by the type alone.
        edition: The first, as in a run that stored none, cuts a photograph to fit, and sees only
            what `Picture.under` leaves.
        pad: Repeat a photograph's edges until it is square, so that shapes keep their proportions.
    """

    shape: tuple[int, ...]
    content: Content = "photographs"
    fill: float | None = None
    framed: bool = False
    invert: bool = False
    whole: tuple[int, ...] = ()
    levels: tuple[Levels, ...] | None = ()
    edition: Edition = EDITION
    pad: bool = False

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Preparation":
        """Rebuild a preparation from its fields, as JSON gives them back."""
        tuples: dict[str, Any] = {key: tuple(stored[key]) for key in ("shape", "whole")}
        levels = stored.get("levels")
        tuples["levels"] = None if levels is None else tuple(Levels(*fields) for fields in levels)
        return cls(**stored | tuples | {"edition": stored.get("edition", 1)})

    @classmethod
    def like(cls, images: NDArray[np.uint8]) -> "Preparation":
        """Return the rules that make pictures look like this sample of a data set, (N, C, H, W)."""
        if np.median([border_of(image) for image in images]) > PLAIN_DEVIATION:
            return cls(images.shape[1:])
        boxes = np.array([ink_box(image.max(0).astype(np.float32)) for image in images])
        spans = (boxes[:, 2:] - boxes[:, :2]) / images.shape[:1:-1]
        fill = round(float(np.median(spans.max(1))), 2)
        return cls(images.shape[1:], "drawings", fill, framed=True)

    @property
    def working_side(self) -> int:
        """The side down to which a large picture may be shrunk as it is decoded."""
        return max(2 * max(self.shape[1:]), DRAWING_SIDE if self.content == "drawings" else 0)

    def suited_to(self, sample: Iterable[Picture]) -> "Preparation":
        """Return a copy with levels for the pictures of another depth than training's."""
        if self.levels is None or self.content == "drawings":  # a drawing's ink is stretched anyway
            return self
        levels = {known.type: known for known in self.levels}
        as_is = EIGHT_BIT if EIGHT_BIT in levels or not levels else None
        seen = (picture.under(self.edition) for picture in sample)
        for spans in by_type(picture.span for picture in seen if picture.type != as_is):
            kind = spans[0].type
            if not self.levels:
                levels[kind] = Levels.of(spans)
            elif kind not in levels or not levels[kind].suit(spans):
                levels[kind] = levels.get(kind, self.levels[0]).carried_to(spans)
        return replace(self, levels=tuple(levels.values()))

    def pixels(self, original: Picture) -> NDArray[np.uint8]:
        """Return a picture's prepared pixels, (C, H, W)."""
        picture = original.under(self.edition).shown(self.working_side, self.levels)
        channels, size = self.shape[0], (self.shape[2], self.shape[1])
        drawing = self.content == "drawings"
        if drawing and not (self.framed and picture.size == size):
            return self._drawing(picture)
        picture = _padded(picture, self.working_side) if self.pad else picture
        fit = ImageOps.fit if self.edition == 1 else Image.Image.resize
        fitted = fit(picture, size, Image.Resampling.BILINEAR)
        pixels = planes_of(fitted.convert("L" if channels == 1 else "RGB"))
        invert = np.median(border_of(pixels)) > 127 if drawing else self.invert
        return 255 - pixels if invert else pixels

    def _drawing(self, picture: Image.Image) -> NDArray[np.uint8]:
        channels, height, width = self.shape
        picture = picture.reduce(math.ceil(max(picture.size) / (2 * DRAWING_SIDE)))  # a long strip
        ink = ink_of(picture if channels == 1 else picture.convert("RGB"))
        strongest = ink.max(0)
        size = strongest.shape[::-1]
        fill = None if size == self.whole else self.fill
        box = ink_box(strongest) if fill else (0, 0, *size)
        scale = max((box[2] - box[0]) / width, (box[3] - box[1]) / height) / (fill or 1)
        centre = np.array([box[0] + box[2], box[1] + box[3]] * 2) / 2
        window = centre + np.array([-width, -height, width, height]) * scale / 2
        planes = [strongest] if channels == 1 else list(ink)
        resized = np.stack([_resample(plane, window, (width, height)) for plane in planes])
        # Stretched after resizing, which leaves a fine line faint.
        return np.rint(resized.clip(0) * (255 / (resized.max() or 1))).astype(np.uint8)


def _padded(picture: Image.Image, side: int) -> Image.Image:
    """Repeat a picture's edges until it is square. A long strip is first shrunk to about `side`."""
    values = np.asarray(picture.reduce(max(1, max(picture.size) // (2 * side))))
    lacking = [max(values.shape[:2]) - length for length in values.shape[:2]]
    widths = [(count // 2, (count + 1) // 2) for count in lacking]
    return Image.fromarray(np.pad(values, widths + [(0, 0)] * (values.ndim - 2), "edge"))


def _resample(plane: NDArray, window: NDArray, size: tuple[int, int]) -> NDArray[np.float32]:
    """Resize a window of a plane. It may lie between pixels, or beyond, where there is no ink."""
    whole = np.concatenate([np.floor(window[:2]) - 1, np.ceil(window[2:]) + 1])
    cut = Image.fromarray(plane.astype(np.float32)).crop(tuple(whole.astype(int).tolist()))
    inside = tuple((window - np.tile(whole[:2], 2)).tolist())
    return np.asarray(cut.resize(size, Image.Resampling.BICUBIC, inside))
