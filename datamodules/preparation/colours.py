"""Turns a file's values into a screen's colours: profiles, bands and transparency."""

import io
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageStat

from datamodules.preparation.levels import strips

ROUNDING = 2  # levels; the many profiles that are named sRGB differ by no more
GROUNDS = 255, 0, 128, 192, 64  # the greys that may lie under transparency, the best first
FAINTEST, STRAY_SHARE = 24, 0.01  # a lesser contrast hides an outline; so much of it may be hidden
NEARLY_WHITE = 240


@lru_cache(maxsize=16)
def srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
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


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert an image of mode L, RGB or CMYK to L or RGB, through its ICC profile."""
    transform = srgb_transform(profile, image.mode) if profile else None
    if transform is None:
        return image.convert("RGB") if image.mode == "CMYK" else image
    if image.mode == "L":
        ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
        return image.point(list(transform.apply(ramp).convert("L").tobytes()))
    return transform.apply(image)


def mixed(bands: NDArray[np.uint8]) -> Image.Image:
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


def on_ground(image: Image.Image, alpha: NDArray[np.uint8], grey: int) -> Image.Image:
    ground = Image.new("RGB", image.size, (grey,) * 3)
    ground.paste(image.convert("RGB"), mask=Image.fromarray(alpha))
    return ground


def clearest_ground(image: Image.Image, alpha: NDArray[np.uint8]) -> int:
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


def white_unless_all_white(image: Image.Image, alpha: NDArray[np.uint8]) -> int:
    """Choose the ground as the first edition did: white, or black under a white picture."""
    darkest = ImageStat.Stat(image.convert("L"), Image.fromarray(alpha)).extrema[0][0]
    return 0 if darkest >= NEARLY_WHITE else 255
