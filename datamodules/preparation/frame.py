"""One frame of a picture, as its file holds it."""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datamodules.preparation.colours import srgb_transform
from datamodules.preparation.levels import EIGHT_BIT, eight_bit, strips, type_of

PROFILE_HEADER = 128  # bytes, which hold its date and its maker


@dataclass(frozen=True, eq=False)
class Frame:
    """A still picture, or one of an animation or a stack, at its own depth and with all bands."""

    content: Image.Image | NDArray  # of mode L, RGB or CMYK, or any other values as (H, W, C)
    alpha: NDArray | None = None
    profile: bytes = b""  # ICC
    no_data: float = math.nan  # the deep value that marks a gap, if the file names one

    @classmethod
    def of(cls, image: Image.Image | NDArray, profile: object = None) -> "Frame":
        """Wrap a PIL image or an array, (H, W) or (H, W, C). The last of 2 or 4 bands is alpha."""
        if not isinstance(image, Image.Image):
            values = np.atleast_3d(image)
            if values.shape[2] in (2, 4):
                return cls.of_bands(values[..., :-1], values[..., -1], profile)
            return cls.of_bands(values, None, profile)
        profile = image.info.get("icc_profile")
        if image.mode.startswith(("I", "F")):
            values, hidden = np.asarray(image), image.info.get("transparency")
            alpha = None if hidden is None else values != hidden
            return cls.of_bands(values[..., None], alpha, profile)
        mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
        alpha = None
        if image.has_transparency_data:
            image = image.convert("RGBA")
            alpha = np.asarray(image.getchannel("A"))
        return cls(image if image.mode == mode else image.convert(mode), alpha, _bytes(profile))

    @classmethod
    def of_bands(
        cls, values: NDArray, alpha: NDArray | None = None, profile: object = None
    ) -> "Frame":
        """Wrap (H, W, C) values, none of whose channels is alpha."""
        if values.ndim != 3 or not values.size or values.dtype.kind not in "buif":
            raise ValueError(f"{values.dtype} values of shape {values.shape} are no picture")
        if values.dtype == bool:
            values = values * np.uint8(255)
        if values.dtype != np.uint8 or values.shape[2] not in (1, 3):
            return cls(values, alpha, _bytes(profile))
        image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
        return cls(image, alpha, _bytes(profile))

    @property
    def values(self) -> NDArray:
        """The values as an array, (H, W, C)."""
        return np.atleast_3d(np.asarray(self.content))

    @property
    def type(self) -> str:
        return EIGHT_BIT if isinstance(self.content, Image.Image) else type_of(self.content)

    @property
    def size(self) -> tuple[int, int]:
        content = self.content
        return content.size if isinstance(content, Image.Image) else content.shape[1::-1]

    @property
    def opacity(self) -> NDArray[np.uint8] | None:
        if self.alpha is None or self.alpha.dtype == np.uint8:
            return self.alpha
        return eight_bit(self.alpha, 0, float(np.nanmax(self.alpha)) or 1)

    @property
    def digest(self) -> bytes:
        """A hash of all that can be seen, however a format stores it. It must never change."""
        values, alpha = self.values, self.alpha
        if alpha is not None:
            values = np.where(alpha[..., None] > 0, values, values.dtype.type(0))
        if values.shape[2] == 3 and all((values[..., 0] == values[..., n]).all() for n in (1, 2)):
            values = values[..., :1]
        bands = {1: "L", 3: "RGB"}.get(self.values.shape[2], "")
        mode = self.content.mode if isinstance(self.content, Image.Image) else bands
        digest = hashlib.sha256(b"inks" if mode == "CMYK" else b"light")
        if mode and self.profile and srgb_transform(self.profile, mode):
            digest.update(self.profile[PROFILE_HEADER:])
        opaque = alpha is None or bool(np.all(self.opacity == 255))
        for part in [values] if alpha is None or opaque else [values, alpha]:
            if part.dtype == bool:
                part = part * np.uint8(255)
            elif part.dtype.name == "uint16" and not any((x % 257).any() for x in strips(part)):
                part = (part // 257).astype(np.uint8)  # it was widened from bytes
            digest.update(f"{part.dtype == np.uint8} {part.shape}".encode())
            for strip in strips(part):
                digest.update(_canonical(strip).data)
        return digest.digest()

    def within(self, side: int) -> "Frame":
        """Shrink the frame to fit `side`. Deep values are not averaged, since some mark gaps."""
        step = math.ceil(max(self.size) / side)
        alpha = None if self.alpha is None else self.alpha[::step, ::step].copy()
        if isinstance(self.content, Image.Image):
            return replace(self, content=self.content.reduce(step), alpha=alpha)
        return replace(self, content=self.content[::step, ::step].copy(), alpha=alpha)


def _bytes(profile: object) -> bytes:
    """Return a profile, or none if its damaged tag held something other than bytes."""
    return profile if isinstance(profile, bytes) else b""


def _canonical(values: NDArray) -> NDArray:
    """Return values in one form for hashing: deep ones as doubles, with one zero and one NaN."""
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    return np.ascontiguousarray(np.where(np.isnan(values), np.nan, values.astype(float) + 0), "<f8")
