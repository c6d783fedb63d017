"""A drawing gives the same pixels however it is redrawn, and a photograph is kept whole."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from datamodules.files.decoding import decode
from datamodules.preparation import Preparation
from datamodules.preparation.picture import Picture
from tests.datamodules.pictures import AUTO, COLOURS, WIDE, disc, saved
from tests.folders import difference, digit_picture, photograph

REDRAWN = {
    "inverted": ImageOps.invert,
    "enlarged": lambda picture: picture.resize((200, 200), Image.Resampling.BICUBIC),
    "padded": lambda picture: ImageOps.expand(picture, (70, 3, 5, 31)),
    "framed": lambda picture: ImageOps.expand(picture, (9, 3, 5, 20), "white"),
    "on a long strip": lambda picture: ImageOps.expand(picture, (0, 0, 1900, 0)),
    "blue on cream": lambda picture: ImageOps.colorize(picture, (250, 240, 220), (20, 30, 160)),
    "faint": lambda picture: picture.point(lambda level: 200 - level // 4),
}


def pixels(drawing):
    return Preparation((1, 32, 32), "drawings", fill=0.7).pixels(Picture.of(drawing))


@pytest.mark.parametrize("change", REDRAWN)
def test_a_drawing_gives_the_same_pixels_however_it_is_redrawn(change):
    for index in range(10):
        picture = digit_picture(index)
        assert difference(pixels(REDRAWN[change](picture)), pixels(picture)) < 4
        assert difference(pixels(digit_picture(index + 1)), pixels(picture)) > 10


@pytest.mark.parametrize("hole", [0, 16])
def test_a_square_is_a_shape_and_no_paper(hole):
    square = ImageOps.expand(Image.new("L", (hole, hole), "white"), (24 - hole) // 2, "black")
    drawn = pixels(ImageOps.expand(square, 8, "white"))[0]
    assert (drawn[6, 6] > 200, drawn[16, 16] > 200) == (True, not hole)


def test_a_very_long_line_is_prepared_like_any_drawing():
    strip = Image.new("L", (200_000, 5), "white")
    strip.paste("black", (10, 2, 199_990, 3))
    assert pixels(strip).shape == (1, 32, 32)


@pytest.mark.parametrize("size", [(640, 360), (100, 400), (2000, 100)])
def test_the_corners_of_an_oblong_photograph_are_kept(size):
    image = Image.new("L", size)
    image.paste(255, (0, 0, size[0] // 8, size[1] // 8))
    assert Preparation((1, 32, 32)).pixels(Picture.of(image))[0, :3, :3].min() == 255


def test_a_run_of_the_first_edition_keeps_its_pixels(tmp_path):
    stored = asdict(Preparation((3, 40, 40)))
    del stored["edition"]
    old, scene = Preparation.of(stored), photograph(0)
    bands = np.tile(scene, 2).transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "bands.tif", bands, planarconfig="separate")
    saved(tmp_path / "pages.tif", scene, photograph(1))
    saved(tmp_path / "wide.png", scene, icc_profile=WIDE)
    for path in tmp_path.iterdir():
        centre = np.asarray(scene)[:, 4:44].transpose(2, 0, 1)
        assert difference(old.pixels(decode(path, 64)), centre) == 0
    logo = Image.new("RGBA", (40, 40), (255, 255, 255, 128))
    logo.putpixel((0, 0), (255, 0, 0, 255))
    assert old.pixels(Picture.of(logo))[:, 9, 9].min() == 255
    discs = [Picture.of(disc(colour, 50)) for colour in COLOURS]
    surveyed = replace(AUTO, edition=1).preparation_of(discs)
    assert (surveyed.content, surveyed.shape[0], surveyed.edition) == ("drawings", 1, 1)
