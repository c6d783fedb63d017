"""Folders of image files for the tests."""

import numpy as np
from PIL import Image, ImageDraw

from tests.helpers import real_digits


def digit_picture(index):
    return Image.fromarray(real_digits()[1].images[index, 0])


def write_digits(folder, count, by_class=False, change=lambda picture: picture, suffix=".png"):
    """The first test digits; the files sort in their order, within a class if `by_class`."""
    for index in range(count):
        place = folder / str(real_digits()[1].labels[index]) if by_class else folder
        place.mkdir(parents=True, exist_ok=True)
        change(digit_picture(index)).save(place / f"{index:04}{suffix}")
    return folder


def photograph(seed, size=(48, 40)):
    """Smooth colours that reach the border."""
    coarse = np.random.default_rng(seed).integers(256, size=(5, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def triangle():
    """(60, 90): 1 on 0, and unlike itself however it is turned."""
    picture = Image.new("L", (90, 60))
    ImageDraw.Draw(picture).polygon([(10, 8), (70, 20), (25, 50)], fill=1)
    return np.array(picture)


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()
