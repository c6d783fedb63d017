"""A file looks as it does in a viewer, and a drawing gives the same pixels however it is saved."""

import io
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from datamodules.files import decoding
from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.listing import Skipped, list_images
from datamodules.preparation import Preparation
from datamodules.preparation.picture import Picture
from datamodules.preparation.survey import PreparationSettings
from datamodules.sources import source_of
from tests.folders import difference, digit_picture, photograph, read_images, triangle, write_digits

AUTO = PreparationSettings(32, "auto", "auto", "auto")


def deep(picture):
    return np.asarray(picture, np.uint16) * 16


def turned(picture, path, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=95, **options)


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
    "turned.tif": lambda picture, path: turned(picture, path, compression="jpeg"),
    "no extension": lambda picture, path: picture.save(path, "PNG"),
    "photo.jpg_large": lambda picture, path: picture.save(path, "JPEG", quality=95),
    "photo.svg": lambda picture, path: picture.save(path, "JPEG", quality=95),
    "photo.raw": lambda picture, path: picture.save(path, "JPEG", quality=95),
    "stereo.mpo": lambda picture, path: picture.save(
        path, save_all=True, append_images=[photograph(1)], quality=95
    ),
    "plain.jp2": lambda picture, path: picture.save(path),
    "plain.ppm": lambda picture, path: picture.save(path),
    "plain.avif": lambda picture, path: picture.save(path, quality=95),
    "12 bits.png": lambda picture, path: path.write_bytes(imagecodecs.png_encode(deep(picture))),
    "12 bits.jp2": lambda picture, path: path.write_bytes(imagecodecs.jpeg2k_encode(deep(picture))),
    "12 bits, lzw.tif": lambda picture, path: tifffile.imwrite(path, deep(picture), compression=5),
    "floats.tif": lambda picture, path: tifffile.imwrite(
        path, deep(picture) / 4095, photometric="rgb", tile=(16, 16), bigtiff=True
    ),
    "bands.tif": lambda picture, path: tifffile.imwrite(
        path, deep(picture).transpose(2, 0, 1), photometric="minisblack", planarconfig="separate"
    ),
    "deep cmyk.tif": lambda picture, path: tifffile.imwrite(
        path, np.asarray(picture.convert("CMYK"), np.uint16) * 257, photometric="separated"
    ),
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


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_oblong_tiff_is_turned_as_its_tag_says(orientation, kind, tmp_path):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "a.tif", triangle().astype(kind) * 255, extratags=tags)
    expected = Image.fromarray(triangle() * 255)
    expected.getexif()[274] = orientation
    assert difference(open_picture(tmp_path / "a.tif", 64), ImageOps.exif_transpose(expected)) == 0


def encoded(kind, picture=None, **options):
    buffer = io.BytesIO()
    (picture or Image.fromarray(triangle() * 255)).save(buffer, kind, **options)
    return buffer.getvalue()


def with_mistyped_tag(kind, **options):
    """Orientation 6, and a resolution that is text."""
    tags = "0200 1201 0300 01000000 06000000 1a01 0200 03000000 37320000 00000000"
    exif = b"Exif\0\0II*\0\x08\0\0\0" + bytes.fromhex(tags)
    return encoded(kind, Image.fromarray(np.rot90(triangle()) * 255), exif=exif, **options)


def with_long_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("note", "x" * 2**21, zip=True)
    return encoded("PNG", pnginfo=text)


TRAILER = b"\x00\x01SEFT\xff\x3f" + np.random.default_rng(0).bytes(3000)
ODD_METADATA = {
    "mistyped JPEG": lambda: with_mistyped_tag("JPEG"),
    "mistyped WebP": lambda: with_mistyped_tag("WEBP", lossless=True),
    "big profile": lambda: with_mistyped_tag("PNG", icc_profile=bytes(2**21)),
    "long text": with_long_text,
    "wrong checksum": lambda: encoded("PNG", dpi=(72, 72)).replace(b"pHYs\0", b"pHYs\1"),
    "nonsense for EXIF": lambda: encoded("PNG", exif=b"Exif\0\0nonsense"),
    "no end marker": lambda: encoded("JPEG")[:-2],
    "trailer": lambda: with_mistyped_tag("JPEG")[:-2] + TRAILER,
    "progressive, trailer": lambda: encoded("JPEG", progressive=True)[:-2] + TRAILER,
}


@pytest.mark.parametrize("fault", ODD_METADATA)
def test_metadata_never_costs_an_image(fault, tmp_path):
    (tmp_path / "a").write_bytes(ODD_METADATA[fault]())
    assert difference(open_picture(tmp_path / "a", 64).convert("L"), triangle() * 255) < 2


def test_heic_is_read_or_its_extra_is_named(tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(photograph(0)).save(tmp_path / "a.HEIC", quality=95)
    assert difference(open_picture(tmp_path / "a.HEIC", 64), photograph(0)) < 7
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(Unreadable, match=r"pip install .*\[heic\]"):
        open_picture(tmp_path / "a.HEIC", 64)


def test_a_preview_is_no_page_and_does_not_stand_for_camera_raw(tmp_path):
    page = triangle() * 255
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(page[::4, ::4], subfiletype=1)
        file.write(page)
    assert difference(open_picture(tmp_path / "a.tif", 64), page) == 0
    with tifffile.TiffWriter(tmp_path / "raw.tif") as file:
        file.write(page[::4, ::4], subfiletype=1, subifds=1)
        file.write(page, photometric="cfa")
    with pytest.raises(Unreadable, match="camera raw"):
        open_picture(tmp_path / "raw.tif", 64)


def test_whatever_may_be_an_image_is_skipped_for_its_true_reason(tmp_path):
    dicom, tiff = bytes(128) + b"DICM", encoded("TIFF")
    jpeg = encoded("JPEG", photograph(0, (200, 200)))
    files = {
        "a.NEF": (tiff, "camera raw"),
        "slide.mrxs": (jpeg, "a microscope's own"),
        "IM0001": (dicom, "DICOM"),
        "dicom.png": (dicom, "DICOM"),
        "brain.nii.gz": (b"\x1f\x8b", "a scanner's own"),
        "a.svg": (b"<svg/>", "SVG"),
        "unknown": (b"\1\0\2", "not an image"),
        "page.jpg": (b"<html>", "not an image"),
        "empty.png": (b"", "empty"),
        "cut.jpg": (jpeg[: len(jpeg) * 9 // 10], "truncated"),
        "cut.tif": (tiff[:2000], "not readable as TIFF"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "README").write_text("BMW and P1 2 cars")
    names, skipped = list_images(tmp_path)
    reads = list(read_images(tmp_path, names, Preparation((1, 8, 8))))
    assert all(isinstance(read, Skipped) for read in reads)
    reasons = dict(skipped + reads)
    assert reasons.keys() == files.keys()
    assert {name: each for name, each in reasons.items() if files[name][1] not in each} == {}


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


def test_the_survey_tells_drawings_from_photographs(tmp_path):
    def surveyed(name, change):
        folder = write_digits(tmp_path / name, 30, change=change)
        return source_of(folder).survey(AUTO)

    seeds = iter(range(30))
    photographs = surveyed("photographs", lambda _: photograph(next(seeds)))
    assert (photographs.content, photographs.shape) == ("photographs", (3, 32, 32))
    framed, padded = (surveyed(name, REDRAWN[name]) for name in ("blue on cream", "padded"))
    assert (framed.content, framed.shape, framed.whole) == ("drawings", (1, 32, 32), (28, 28))
    assert (padded.content, padded.whole) == ("drawings", ())
