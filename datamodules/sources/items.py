"""Turns one item of a list, an array or a Dataset into a picture."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from datamodules.files.decoding import Unreadable, decode
from datamodules.preparation import Preparation
from datamodules.preparation.levels import EIGHT_BIT, type_of
from datamodules.preparation.picture import Picture

MOST_CHANNELS = 4
WHITES = 1, 2**8 - 1, 2**16 - 1  # the scales on which programs hold 8-bit pictures
ROUNDING = 0.07  # of a grey level; a division by 255 in half precision loses less


def is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def content_of(item: Any, side: int) -> Picture | NDArray:
    """Return an item's picture, or its (H, W, C) values if their scale is still to be chosen.

    The message of an error completes "the image is".
    """
    if isinstance(item, Mapping) and "image" in item:
        item = item["image"]
    elif isinstance(item, tuple | list) and item and _is_image(item[0]):  # with its label
        item = item[0]
    if is_path(item):
        return decode(Path(item).expanduser(), side)
    if isinstance(item, Image.Image):
        return _of_pillow(item, side)
    if isinstance(item, Tensor):
        narrow = item.is_floating_point() and item.element_size() < 4  # NumPy lacks bfloat16
        item = (item.float() if narrow else item).numpy(force=True)
    values = np.asarray(item)
    if values.dtype.kind not in "buif":
        raise TypeError(f"of the type {getattr(item, 'dtype', type(item).__name__)}")
    return _finite(_channels_last(values))


def _is_image(item: object) -> bool:
    return is_path(item) or isinstance(item, Image.Image) or getattr(item, "ndim", 0) >= 2


def _of_pillow(image: Image.Image, side: int) -> Picture | NDArray:
    file = getattr(image, "filename", "")
    more_in_file = image.format == "JPEG" or getattr(image, "is_animated", False)
    only_opened = more_in_file and getattr(image, "tile", None) and not image.tell()
    if only_opened and file and Path(os.fsdecode(file)).is_file():
        return decode(Path(os.fsdecode(file)), side)  # just as from its path
    try:
        image = ImageOps.exif_transpose(image)
    except (OSError, ValueError, AssertionError) as fault:
        raise Unreadable(f"damaged, or closed ({fault})") from fault
    if 0 in image.size:
        raise Unreadable("empty")
    if image.mode.startswith(("I", "F")) and not image.has_transparency_data:
        return _finite(np.asarray(image)[..., None])
    return Picture.of(image)


def _channels_last(values: NDArray) -> NDArray:
    if values.ndim == 2 and values.size:
        return values[..., None]
    if values.ndim == 3 and values.size:
        first, last = (values.shape[axis] <= MOST_CHANNELS for axis in (0, 2))
        if first != last:
            return values if last else values.transpose(1, 2, 0)
    raise Unreadable(
        f"of the shape {values.shape}, and not (H, W), (H, W, C) or (C, H, W) "
        f"with at most {MOST_CHANNELS} channels and longer sides"
    )


def _finite(values: NDArray) -> NDArray:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise Unreadable("not finite: it contains NaN or infinity")
    return values


@dataclass
class Depths:
    """Tells which arrays are 8-bit pictures held in another type, and so must give those pixels.

    All others are deep, and get levels as a deep file does.
    """

    whites: dict[str, list[int]] = field(default_factory=dict)  # by type; the likeliest first
    rounds_floats: bool = False  # any in [0, 1] become bytes, to suit a run that saw only bytes

    @classmethod
    def of(cls, sample: Iterable[Picture | NDArray], trained: Preparation | None) -> "Depths":
        """Find, for each type in a sample, the whites under which all of its values are bytes."""
        known = {levels.type for levels in trained.levels or ()} if trained else set()
        depths = cls(rounds_floats=known == {EIGHT_BIT})
        found: dict[str, set[int | None]] = {}
        for values in sample:
            if not isinstance(values, Picture) and values.dtype.name not in (EIGHT_BIT, "bool"):
                found.setdefault(type_of(values), set()).add(depths._white(values, WHITES))
        for kind, whites in found.items():
            if None not in whites and kind not in known:
                depths.whites[kind] = [*sorted(filter(None, whites), reverse=True), *WHITES]
        return depths

    def plain(self, values: NDArray) -> NDArray:
        """Return values as bytes if they are an 8-bit picture, and otherwise as they are."""
        white = self._white(values, self.whites.get(type_of(values), ()))
        return values if white is None else np.rint(_grey_levels(values, white)).astype(np.uint8)

    def _white(self, values: NDArray, whites: Iterable[int]) -> int | None:
        for white in whites:
            levels = _grey_levels(values, white)
            leeway = (0.5 if self.rounds_floats else ROUNDING) if white == 1 else 1e-4
            flattened = 0 < np.ptp(levels) < 0.5
            if not flattened and np.abs(levels - np.rint(levels).clip(0, 255)).max() <= leeway:
                return white
        return None


def _grey_levels(values: NDArray, white: int) -> NDArray[np.float64]:
    return values.astype(np.float64) * (255 / white)
