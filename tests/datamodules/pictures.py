"""Pictures, profiles and helpers that the tests of decoding and preparation share."""

import imagecodecs
import numpy as np
from PIL import Image, ImageCms, ImageDraw

from datamodules.preparation.survey import PreparationSettings
from datamodules.sources import source_of
from tests.folders import photograph

AUTO = PreparationSettings(32, "auto", "auto", "auto")


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


WIDE = imagecodecs.cms_profile("adobergb")


COLOURS = "red", "green", "blue", "orange"


def saved(path, first, *rest, **options):
    first.save(path, save_all=bool(rest), append_images=rest, **options)
    return path


def prepared(images):
    source = source_of(images)
    return np.stack(list(source.read(source.survey(AUTO), progress=False)))


def disc(colour, radius):
    image = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(image).circle((90, 110), radius, colour)
    return image


def greys(count):
    return [photograph(seed).convert("L") for seed in range(count)]
