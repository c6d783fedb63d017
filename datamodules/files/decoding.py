"""An image file as a viewer shows it."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageStat

MOST_PIXELS = 150_000_000
NEARLY_WHITE = 240
# Pillow goes by a file's content, and would hand one that holds PostScript to an interpreter.
FORMATS = "PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "AVIF", "PPM"


class Unreadable(ValueError):
    """Its message completes "the file is"."""


def open_picture(path: Path, side: int) -> Image.Image:
    """Upright, opaque and of mode L or RGB. A large picture shrinks, but to no less than `side`."""
    too_large = Unreadable(f"larger than {MOST_PIXELS // 10**6} megapixels")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as file:
            if file.width * file.height > MOST_PIXELS:
                raise too_large
            file.draft(None, (side, side))
            picture = _opaque(_eight_bit(ImageOps.exif_transpose(file)))
    except Unreadable:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise Unreadable("empty, or not an image") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable(f"not readable ({getattr(error, 'strerror', None) or error})") from error
    return picture.reduce(max(1, min(picture.size) // side))


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip 16 bits to white."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
    low, high = 0, 2**16 - 1
    if not picture.mode.startswith("I;16"):  # these have no agreed range
        low, high = min(0, values.min()), max(1, values.max())
    grey = Image.fromarray(np.rint((values - low) * (255 / (high - low))).astype(np.uint8))
    if (hidden := picture.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(values != hidden))
    return grey


def _opaque(picture: Image.Image) -> Image.Image:
    """What is transparent lies on white, unless it is white itself."""
    if not picture.has_transparency_data:
        return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    picture = picture.convert("RGBA")
    alpha = picture.getchannel("A")
    white = ImageStat.Stat(picture.convert("L"), alpha).extrema[0][0] >= NEARLY_WHITE
    ground = Image.new("RGB", picture.size, "black" if white else "white")
    ground.paste(picture, mask=alpha)
    return ground
