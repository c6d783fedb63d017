"""Copies of a set with known faults planted in them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from datamodules.files.decoding import MOST_PIXELS, open_picture

COPIED_SHARE, STRANGERS_SHARE = 0.04, 0.02
PLANTED = "planted"


def plant_copies(images: Path, names: Sequence[str], folder: Path) -> dict[str, str]:
    """A third each are resized, compressed again and cropped. Returns each copy's original."""
    originals = {}
    for number, name in enumerate(_drawn(names, COPIED_SHARE * len(names))):
        picture, quality = open_picture(images / name, MOST_PIXELS), 95
        width, height = picture.size
        if number % 3 == 0:
            picture = picture.resize((round(0.75 * width), round(0.75 * height)))
        elif number % 3 == 1:
            quality = 50
        else:
            across, down = round(0.04 * width), round(0.04 * height)
            picture = picture.crop((across, down, width - across, height - down))
        originals[_save(picture, folder, f"{number}.jpg", quality=quality)] = name
    _copy(images, names, folder)
    return originals


def plant_strangers(
    images: Path, names: Sequence[str], others: Sequence[Path], folder: Path
) -> list[str]:
    """Each gets the size of one of the set's own images, so that size gives none away."""
    planted, hosts = [], _drawn(names, STRANGERS_SHARE * len(names))
    strangers = _drawn(list(map(str, others)), len(hosts))
    for number, (host, other) in enumerate(zip(hosts, strangers, strict=False)):
        size = open_picture(images / host, MOST_PIXELS).size
        picture = open_picture(Path(other), MOST_PIXELS).resize(size)
        planted.append(_save(picture, folder, f"{number}.png"))
    _copy(images, names, folder)
    return planted


def _drawn(names: Sequence[str], count: float) -> list[str]:
    places = np.random.default_rng(0).permutation(len(names))[: max(3, round(count))]
    return [names[place] for place in places]


def _save(picture: Image.Image, folder: Path, name: str, **options: int) -> str:
    (folder / PLANTED).mkdir(parents=True, exist_ok=True)
    picture.save(folder / PLANTED / name, None, **options)
    return f"{PLANTED}/{name}"


def _copy(images: Path, names: Sequence[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(images / name, folder / name)
