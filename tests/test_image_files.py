"""A file looks as it does in a viewer, and a drawing gives the same pixels however it is saved."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from datamodules.files import decoding
from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.listing import list_images
from datamodules.files.survey import Wishes
from datamodules.preparation import Preparation
from tests.folders import digit_picture, photograph, write_digits

AUTO = Wishes(32, "auto", "auto", "auto")


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def turned(picture, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=95)


SAVED_AS = {
    "plain.PNG": lambda picture, path: picture.save(path),
    "plain.bmp": lambda picture, path: picture.save(path),
    "plain.Tiff": lambda picture, path: picture.save(path),
    "plain.webp": lambda picture, path: picture.save(path, lossless=True),
    "plain.JPG": lambda picture, path: picture.save(path, quality=95, subsampling=0),
    "png inside.jpg": lambda picture, path: picture.save(path, "PNG"),
    "palette.png": lambda picture, path: picture.quantize().save(path),
    "cmyk.jpeg": lambda picture, path: picture.convert("CMYK").save(path, quality=95),
    "cmyk.tif": lambda picture, path: picture.convert("CMYK").save(path),
    "turned.jpg": turned,
    "turned.png": turned,
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_format_shows_the_same_picture(name, tmp_path):
    SAVED_AS[name](photograph(0), tmp_path / name)
    assert list_images(tmp_path).names == [name]
    assert difference(open_picture(tmp_path / name, 64), photograph(0)) < 7  # another's is over 60


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_sixteen_bits_are_scaled_and_not_clipped(name, tmp_path):
    grey = np.asarray(photograph(0).convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / name)
    assert difference(open_picture(tmp_path / name, 64), grey) == 0


@pytest.mark.parametrize("ink", ["black", "white"])
def test_ink_on_a_transparent_ground_shows(ink, tmp_path):
    picture = Image.new("RGB", (28, 28), ink)
    picture.putalpha(digit_picture(0))
    picture.save(tmp_path / "clear.png")
    expected = digit_picture(0) if ink == "white" else ImageOps.invert(digit_picture(0))
    assert difference(open_picture(tmp_path / "clear.png", 64).convert("L"), expected) < 0.1


def test_a_broken_or_huge_file_says_why(tmp_path, monkeypatch):
    photograph(0).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:200])
    (tmp_path / "empty.png").touch()
    for name, reason in ("cut.png", "truncated"), ("empty.png", "empty"):
        with pytest.raises(Unreadable, match=reason):
            open_picture(tmp_path / name, 64)
    monkeypatch.setattr(decoding, "MOST_PIXELS", 1000)
    with pytest.raises(Unreadable, match="larger than"):
        open_picture(tmp_path / "whole.png", 64)


def test_hidden_and_system_files_are_passed_over(tmp_path):
    images = ["a.png", "deep/er/é 猫, 'x'.JPG"]
    others = [
        ".b.png",
        "._a.png",
        ".ipynb_checkpoints/a.png",
        "__MACOSX/a.png",
        "Thumbs.db",
        "a.txt",
    ]
    for name in images + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == (images, [])


REDRAWN = {
    "inverted": ImageOps.invert,
    "enlarged": lambda picture: picture.resize((200, 200), Image.Resampling.BICUBIC),
    "padded": lambda picture: ImageOps.expand(picture, (70, 3, 5, 31)),
    "framed": lambda picture: ImageOps.expand(picture, (9, 3, 5, 20), "white"),
    "on a long strip": lambda picture: ImageOps.expand(picture, (0, 0, 1900, 0)),
    "blue on cream": lambda picture: ImageOps.colorize(picture, (250, 240, 220), (20, 30, 160)),
    "faint": lambda picture: picture.point(lambda level: 200 - level // 4),
}


@pytest.mark.parametrize("change", REDRAWN)
def test_a_drawing_gives_the_same_pixels_however_it_is_redrawn(change):
    pixels = Preparation((1, 32, 32), "drawings", fill=0.7).pixels
    for index in range(10):
        picture = digit_picture(index)
        assert difference(pixels(REDRAWN[change](picture)), pixels(picture)) < 4
        assert difference(pixels(digit_picture(index + 1)), pixels(picture)) > 10


@pytest.mark.parametrize("hole", [0, 16])
def test_a_square_is_a_shape_and_no_paper(hole):
    square = ImageOps.expand(Image.new("L", (hole, hole), "white"), (24 - hole) // 2, "black")
    pixels = Preparation((1, 32, 32), "drawings", fill=0.7).pixels
    drawn = pixels(ImageOps.expand(square, 8, "white"))[0]
    assert (drawn[6, 6] > 200, drawn[16, 16] > 200) == (True, not hole)


def test_a_very_long_line_is_prepared_like_any_drawing():
    strip = Image.new("L", (200_000, 5), "white")
    strip.paste("black", (10, 2, 199_990, 3))
    assert Preparation((1, 32, 32), "drawings", fill=0.7).pixels(strip).shape == (1, 32, 32)


def test_the_survey_tells_drawings_from_photographs(tmp_path):
    def surveyed(name, change):
        folder = write_digits(tmp_path / name, 30, change=change)
        return AUTO.preparation(folder, list_images(folder).names)

    seeds = iter(range(30))
    photographs = surveyed("photographs", lambda _: photograph(next(seeds)))
    assert (photographs.content, photographs.shape) == ("photographs", (3, 32, 32))
    framed, padded = (surveyed(name, REDRAWN[name]) for name in ("blue on cream", "padded"))
    assert (framed.content, framed.shape, framed.whole) == ("drawings", (1, 32, 32), (28, 28))
    assert (padded.content, padded.whole) == ("drawings", ())
