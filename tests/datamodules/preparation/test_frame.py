"""Transparency and colour profiles are shown as a viewer shows them."""

import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from datamodules.files.decoding import open_picture
from datamodules.preparation.picture import Picture
from tests.datamodules.pictures import WIDE, saved
from tests.folders import difference, digit_picture

LINEAR_GREY = imagecodecs.cms_profile("gray", gamma=1.0)


@pytest.mark.parametrize("ink", ["black", "white"])
def test_ink_on_a_transparent_ground_shows(ink, tmp_path):
    picture = Image.new("RGB", (28, 28), ink)
    picture.putalpha(digit_picture(0))
    picture.save(tmp_path / "clear.png")
    expected = digit_picture(0) if ink == "white" else ImageOps.invert(digit_picture(0))
    assert difference(open_picture(tmp_path / "clear.png", 64).convert("L"), expected) < 0.1


@pytest.mark.parametrize(
    "inks", [["white", "red"], ["ivory", "navy"], ["white", "black"], ["white", "black", "grey"]]
)
def test_every_part_of_a_logo_stands_out_from_its_ground(inks):
    logo = Image.new("RGBA", (100, 40))
    for place, ink in enumerate(inks):
        logo.paste(ink, (10 + 30 * place, 10, 30 + 30 * place, 30))
    shown = np.asarray(Picture.of(logo).shown(64), int)
    for place in range(len(inks)):
        assert np.abs(shown[20, 20 + 30 * place] - shown[0, 0]).max() > 50


def test_a_cut_out_with_white_inside_it_stays_on_white():
    eye = ImageOps.expand(ImageOps.expand(Image.new("RGBA", (20, 20), "white"), 3, "black"), 9)
    assert Picture.of(eye).shown(64).getpixel((0, 0)) == (255, 255, 255)


def press_profile():
    """A CMYK profile under which any full ink is black, and none is white."""
    ramp, corners = bytes(range(256)), b"\xff\x80\x80" + b"\0\x80\x80" * 15
    matrix = (np.eye(3) * 65536).astype(">i4").tobytes()
    table = b"mft1\0\0\0\0\4\3\2\0" + matrix + ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize(
    ("name", "mode", "colour", "profile", "expected"),
    [
        ("a.jpg", "RGB", (144, 200, 60), WIDE, (113, 201, 38)),
        ("a.png", "RGBA", (144, 200, 60, 255), WIDE, (113, 201, 38)),
        ("a.png", "L", 55, LINEAR_GREY, 128),
        ("a.tif", "I;16", 128 * 257, LINEAR_GREY, 188),
        ("a.jpg", "CMYK", (255, 0, 0, 0), press_profile(), (0, 0, 0)),
        ("a.jpg", "RGB", (144, 200, 60), WIDE[:200], (144, 200, 60)),
        ("a.png", "RGB", (144, 200, 60), LINEAR_GREY, (144, 200, 60)),
    ],
    ids=["wide", "with alpha", "grey", "deep", "CMYK", "broken", "of another space"],
)
def test_a_colour_profile_is_applied(name, mode, colour, profile, expected, tmp_path):
    path = saved(tmp_path / name, Image.new(mode, (8, 8), colour), icc_profile=profile, quality=99)
    shown = open_picture(path, 64)
    assert difference(shown.getpixel((0, 0)), expected) < 2
    assert difference(open_picture(saved(tmp_path / "again.png", shown), 64), shown) == 0
