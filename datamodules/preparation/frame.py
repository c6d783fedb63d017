"""One frame of a picture: its values as the file holds them, and the colours that they show as."""

import hashlib
import io
import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageStat

from datamodules.preparation.levels import (
    EIGHT_BIT,
    Levels,
    Span,
    eight_bit,
    eight_bit_by_type,
    span_of,
    strips,
    type_of,
)

PROFILE_HEADER = 128  # bytes, which hold its date and its maker
ROUNDING = 2  # levels; the many profiles that are named sRGB differ by no more
GROUNDS = 255, 0, 128, 192, 64  # the greys that may lie under transparency, the best first
FAINTEST, STRAY_SHARE = 24, 0.01  # a lesser contrast hides an outline; so much of it may be hidden
NEARLY_WHITE = 240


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
        if mode and self.profile and _srgb_transform(self.profile, mode):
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

    @cached_property
    def span(self) -> Span:
        return span_of(self.values, self.no_data)

    def in_first_edition(self) -> "Frame":
        """Return what the first edition of the rules saw: three bands, and no profile."""
        if isinstance(self.content, Image.Image):
            return replace(self, content=_in_srgb(self.content, b""), profile=b"")
        missing = int(self.content.shape[2] == 2)
        bands = np.pad(self.content[..., :3], [(0, 0), (0, 0), (0, missing)])
        return replace(self, content=Frame.of_bands(bands).content, profile=b"")

    def shown(self, levels: Levels | None, edition: int) -> Image.Image:
        """Return the frame opaque, in mode L or RGB. Without levels, it is scaled by its type."""
        if isinstance(self.content, Image.Image):
            image = self.content
        elif self.type == EIGHT_BIT:
            image = _mixed(self.content)
        elif levels is None:
            image = _mixed(eight_bit_by_type(self.content))
        else:
            image = _mixed(eight_bit(self.content, levels.black, levels.white, self.no_data))
        image = _in_srgb(image, self.profile)
        if (alpha := self.opacity) is not None:
            grey = (_clearest_ground if edition > 1 else _white_unless_all_white)(image, alpha)
            ground = Image.new("RGB", image.size, (grey,) * 3)
            image = Image.composite(image.convert("RGB"), ground, Image.fromarray(alpha))
        if self.type == EIGHT_BIT and levels and (levels.black, levels.white) != (0, 255):
            table = eight_bit(np.arange(256), levels.black, levels.white).tolist()
            image = image.point(table * len(image.mode))
        return image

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


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build an ICC profile's transform to sRGB, unless it is broken, unfit or changes nothing."""
    try:
        source, screen = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        # The library's shortcut for grey is coarse in the shadows.
        flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
        transform = ImageCms.buildTransform(source, screen, mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:
        return None
    cube = np.stack(np.meshgrid(*[range(0, 256, 51)] * 3), -1).reshape(1, -1, 3)
    probe = Image.fromarray(cube.astype(np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > ROUNDING else None


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert an image of mode L, RGB or CMYK to L or RGB, through its ICC profile."""
    transform = _srgb_transform(profile, image.mode) if profile else None
    if transform is None:
        return image.convert("RGB") if image.mode == "CMYK" else image
    if image.mode == "L":
        ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
        return image.point(list(transform.apply(ramp).convert("L").tobytes()))
    return transform.apply(image)


def _mixed(bands: NDArray[np.uint8]) -> Image.Image:
    """Mix the bands of (H, W, C) into a grey or RGB image.

    Two bands are red and green. More than three are spread evenly from red through green to blue,
    so that each has a hue of its own, and each primary is a weighted mean of bands.
    """
    count = bands.shape[2]
    if count <= 3:
        padded = np.pad(bands, [(0, 0), (0, 0), (0, 1)]) if count == 2 else bands
        return Image.fromarray(padded[..., 0] if count == 1 else padded)
    weights = (1 - np.abs(np.linspace(0, 2, count)[:, None] - np.arange(3))).clip(0)
    weights /= weights.sum(0)
    rows = [np.rint(strip @ weights).astype(np.uint8) for strip in strips(bands)]
    return Image.fromarray(np.concatenate(rows))


def _clearest_ground(image: Image.Image, alpha: NDArray[np.uint8]) -> int:
    """Choose the grey ground that hides least of a transparent picture's outline."""
    clear = np.pad(alpha < 255, 1)
    touched = clear[1:-1, 1:-1] | clear[:-2, 1:-1] | clear[2:, 1:-1]
    outline = (touched | clear[1:-1, :-2] | clear[1:-1, 2:]) & (alpha > 0)
    colours, weights = np.atleast_3d(np.asarray(image))[outline], alpha[outline]
    darkest, lightest = colours.min(1), colours.max(1)

    def hidden(grey: int) -> float:
        alike = (darkest > grey - FAINTEST) & (lightest < grey + FAINTEST)
        return max(float(weights[alike].sum()), STRAY_SHARE * float(weights.sum()))

    return min(GROUNDS, key=hidden)


def _white_unless_all_white(image: Image.Image, alpha: NDArray[np.uint8]) -> int:
    """Choose the ground as the first edition did: white, or black under a white picture."""
    darkest = ImageStat.Stat(image.convert("L"), Image.fromarray(alpha)).extrema[0][0]
    return 0 if darkest >= NEARLY_WHITE else 255
