"""Copies a set, and plants duplicates or outliers in the copy."""

import io
import shutil
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from datamodules.files.decoding import MOST_PIXELS, open_picture

COPIED_SHARE, STRANGERS_SHARE = 0.06, 0.02
PLANTED = "planted"


def _resized(picture: Image.Image, draw: Generator) -> Image.Image:
    scale = draw.uniform(0.5, 0.9)
    return picture.resize((round(scale * picture.width), round(scale * picture.height)))


def _compressed(picture: Image.Image, draw: Generator) -> Image.Image:
    picture.save(file := io.BytesIO(), "JPEG", quality=int(draw.integers(40, 71)))
    return Image.open(file)


def _cropped(picture: Image.Image, draw: Generator) -> Image.Image:
    left, top, right, bottom = (draw.uniform(0.02, 0.08, 4) * (picture.size * 2)).round().tolist()
    return picture.crop((left, top, picture.width - right, picture.height - bottom))


def _brightened(picture: Image.Image, draw: Generator) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(draw.uniform(1.1, 1.3))


def _captioned(picture: Image.Image, draw: Generator) -> Image.Image:
    """Write a caption at the top or the bottom, on a bar or straight on the picture."""
    captioned, (width, height) = picture.copy(), picture.size
    pen, middle = ImageDraw.Draw(captioned), draw.choice([0.08, 0.92]) * height
    if draw.random() < 0.5:
        pen.rectangle((0, middle - 0.08 * height, width, middle + 0.08 * height), "black")
    text, size = f"Summer {draw.integers(1990, 2030)}", min(width, height) / 9
    place, rim = (width / 2, middle), round(size / 14)
    pen.text(place, text, "white", anchor="mm", font_size=size, stroke_width=rim, stroke_fill=0)
    return captioned


def _barred(picture: Image.Image, draw: Generator) -> Image.Image:
    across, down = (draw.permutation([0, draw.uniform(0.08, 0.2)]) * picture.size).astype(int)
    return ImageOps.expand(picture, (across, down), str(draw.choice(["black", "white"])))


EDITS: dict[str, Callable[[Image.Image, Generator], Image.Image]] = {
    "resized": _resized,
    "compressed": _compressed,
    "cropped": _cropped,
    "mirrored": lambda picture, _: ImageOps.mirror(picture),
    "turned": lambda picture, draw: picture.rotate(90 * int(draw.integers(1, 4)), expand=True),
    "brightened": _brightened,
    "captioned": _captioned,
    "grey": lambda picture, _: picture.convert("L"),
    "barred": _barred,
}


def plant_copies(images: Path, names: Sequence[str], folder: Path, seed: int) -> dict[str, str]:
    """Copy a set, and add edited copies named after their edits. Returns each one's original."""
    originals, draw = {}, np.random.default_rng(seed)
    drawn = _drawn(names, COPIED_SHARE * len(names), seed)
    for number, (name, edit) in enumerate(zip(drawn, cycle(EDITS))):
        picture = EDITS[edit](open_picture(images / name, MOST_PIXELS), draw)
        originals[_save(picture, folder, f"{edit}-{number}.jpg", quality=92)] = name
    _copy(images, names, folder)
    return originals


def plant_strangers(
    images: Path, names: Sequence[str], others: Sequence[Path], folder: Path
) -> list[str]:
    """Copy a set, and add images of another, resized so that their size gives none away."""
    planted, hosts = [], _drawn(names, STRANGERS_SHARE * len(names))
    strangers = _drawn(list(map(str, others)), len(hosts))
    for number, (host, other) in enumerate(zip(hosts, strangers, strict=False)):
        size = open_picture(images / host, MOST_PIXELS).size
        picture = open_picture(Path(other), MOST_PIXELS).resize(size)
        planted.append(_save(picture, folder, f"{number}.png"))
    _copy(images, names, folder)
    return planted


def _drawn(names: Sequence[str], count: float, seed: int = 0) -> list[str]:
    places = np.random.default_rng(seed).permutation(len(names))[: max(3, round(count))]
    return [names[place] for place in places]


def _save(picture: Image.Image, folder: Path, name: str, **options: int) -> str:
    (folder / PLANTED).mkdir(parents=True, exist_ok=True)
    picture.save(folder / PLANTED / name, None, **options)
    return f"{PLANTED}/{name}"


def _copy(images: Path, names: Sequence[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(images / name, folder / name)
