"""Encodes small pictures as data URLs, within a budget of bytes."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from PIL import Image

from datamodules.preparation.picture import shrunk

LARGEST_SIDE = 112
SMALLEST_SIDE = 8
FRAME_MILLISECONDS = 120
TINY_SIDE = 48  # up to here, pixels are kept exactly and enlarged as squares
PHOTO_BYTES_PER_PIXEL = 0.4  # a first guess, so that most pictures are encoded only once


class Thumbnail(NamedTuple):
    """A picture's data URL, and whether its pixels are to be enlarged as squares."""

    url: str
    crisp: bool


def thumbnails(
    picture: Callable[[int], Image.Image], indices: Iterable[int], budget: int
) -> dict[int, Thumbnail]:
    """Encode the pictures at `indices`, each of which gets an equal share of `budget` bytes."""
    listed = list(indices)
    return {i: _thumbnail(picture(i), budget // len(listed)) for i in sorted(set(listed))}


def animation(frames: Sequence[Image.Image]) -> str:
    """Encode frames as the data URL of an animated WebP."""
    later = {"save_all": True, "append_images": frames[1:], "duration": FRAME_MILLISECONDS}
    return _data_url(_encoded(frames[0], "webp", quality=70, **later), "webp")


def _thumbnail(image: Image.Image, allowance: int) -> Thumbnail:
    tiny = max(image.size) <= TINY_SIDE
    if tiny:
        exact = _encoded(image, "png")
        if len(exact) <= allowance:
            return Thumbnail(_data_url(exact, "png"), crisp=True)
    side = min(LARGEST_SIDE, max(image.size), int(math.sqrt(allowance / PHOTO_BYTES_PER_PIXEL)))
    while True:
        image = shrunk(image, side, Image.Resampling.HAMMING, reducing_gap=1.5)
        lossy = _encoded(image, "webp", quality=70, method=0)
        if len(lossy) <= allowance or side <= SMALLEST_SIDE:
            return Thumbnail(_data_url(lossy, "webp"), crisp=tiny)
        side = int(0.9 * side * math.sqrt(allowance / len(lossy)))


def _encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, icc_profile=None, **options)  # a profile can outweigh the pixels
    return buffer.getvalue()


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
