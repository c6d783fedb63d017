"""Pictures in memory, at their own depth.

Throughout the project, an *image* is one file or item of the input, and a *picture* is its decoded
content. Identical images share one picture, which is known by its `identity`.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datamodules.preparation.frame import Frame
from datamodules.preparation.levels import EIGHT_BIT, Levels, Span

# The rules by which pictures become pixels. A stored run keeps those that it was trained under.
Edition = Literal[1, 2]
EDITION: Edition = 2
TILE_SIDE = 1024  # of a frame on a sheet, at most


def places_on_sheet(count: int) -> list[int]:
    """Choose the frames that stand for `count` of them: one, or four or nine evenly spaced."""
    tiles = 1 if count == 1 else 4 if count <= 4 else 9
    return np.rint(np.linspace(0, count - 1, tiles)).astype(int).tolist()


@dataclass
class Picture:
    """The decoded content of an image.

    Args:
        frames: The only one, or those that are shown side by side for an animation or a stack.
        size: Width and height in the file, even if it was decoded smaller.
        notice: What was left out; it completes "the file".
        first_page: If it is not all that `frames` holds.
        whole: Reads every frame at its full size, if `frames` holds less.
    """

    frames: Sequence[Frame]
    size: tuple[int, int]
    notice: str = ""
    first_page: Frame | None = None
    whole: Callable[[], Iterable[Frame]] | None = None
    edition: Edition = EDITION

    @classmethod
    def of(cls, image: Image.Image | NDArray) -> "Picture":
        """Wrap a PIL image or an array, as `Frame.of` takes them."""
        frame = Frame.of(image)
        return cls([frame], frame.size)

    @property
    def type(self) -> str:
        return self.frames[0].type

    @cached_property
    def identity(self) -> str:
        """A digest of the pixels alone. It is stored with answers, so it must never change."""
        frames = self.whole() if self.whole else self.frames
        return hashlib.sha256(b"".join(frame.digest for frame in frames)).hexdigest()[:32]

    @property
    def span(self) -> Span:
        return self._span(self.type)

    def under(self, edition: Edition) -> "Picture":
        """Return the picture as an edition of the rules sees it. The first saw only one page."""
        if edition == self.edition:
            return self
        page = (self.first_page or self.frames[0]).in_first_edition()
        return replace(self, frames=[page], edition=edition)

    def shown(self, side: int, levels: tuple[Levels, ...] | None = ()) -> Image.Image:
        """Return the picture opaque, in mode L or RGB. A large one shrinks, down to `side`.

        Args:
            levels: If none is of the picture's type, it has its own. None scales by the type alone.
        """
        chosen = {kind: self._levels(kind, levels) for kind in {tile.type for tile in self.frames}}
        image = _sheet([frame.shown(chosen[frame.type], self.edition) for frame in self.frames])
        image = image.reduce(max(1, min(image.size) // side))
        image.info = {}  # its profile and its orientation have been applied
        return image

    def _span(self, kind: str) -> Span:
        spans = [frame.span for frame in set(self.frames) if frame.type == kind]
        return Span(kind, min(span.low for span in spans), max(span.high for span in spans))

    def _levels(self, kind: str, levels: tuple[Levels, ...] | None) -> Levels | None:
        shared = next((known for known in levels or () if known.type == kind), None)
        if kind == EIGHT_BIT or levels is None:
            return shared
        if shared and (kind != "float" or self.edition == 1):
            return shared
        span = self._span(kind)
        return shared if shared and not shared.flatten(span) else Levels.of([span])


def shrunk(
    image: Image.Image,
    side: int,
    resampling: Image.Resampling = Image.Resampling.BICUBIC,
    reducing_gap: float | None = 2.0,
) -> Image.Image:
    """Shrink an image to fit `side`. A strip keeps a row, which Pillow's `thumbnail` may not."""
    scale = min(1, side / max(image.size))
    width, height = (max(1, round(scale * length)) for length in image.size)
    return image.resize((width, height), resampling, reducing_gap=reducing_gap)


def _sheet(tiles: Sequence[Image.Image]) -> Image.Image:
    """Lay a square number of tiles out in rows, each at the size of the first."""
    if len(tiles) == 1:
        return tiles[0]
    across, (width, height) = math.isqrt(len(tiles)), tiles[0].size
    mode = "L" if all(tile.mode == "L" for tile in tiles) else "RGB"
    sheet = Image.new(mode, (across * width, across * height))
    for place, tile in enumerate(tiles):
        row, column = divmod(place, across)
        sheet.paste(tile.resize((width, height)), (column * width, row * height))
    return sheet
