"""A file looks as it does in a viewer, or is skipped for its true reason."""

import io
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from torchvision.datasets.folder import IMG_EXTENSIONS, pil_loader

from datamodules.files import decoding
from datamodules.files.decoding import Unreadable, decode, loads_as_shown, open_picture
from datamodules.files.listing import Skipped, list_images
from datamodules.preparation import Preparation
from tests.datamodules.pictures import SRGB, WIDE, greys, saved
from tests.folders import difference, photograph, read_images, triangle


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
    assert difference(open_picture(tmp_path / name, 64), photograph(0)) < 9  # another's is over 60


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_sixteen_bits_are_scaled_and_not_clipped(name, tmp_path):
    grey = np.asarray(photograph(0).convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / name)
    assert difference(open_picture(tmp_path / name, 64), grey) == 0


def test_a_broken_or_huge_file_says_why(tmp_path, monkeypatch):
    photograph(0).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:200])
    (tmp_path / "empty.png").touch()
    for name, reason in ("cut.png", "truncated|broken data"), ("empty.png", "empty"):
        with pytest.raises(Unreadable, match=reason):
            open_picture(tmp_path / name, 64)
    monkeypatch.setattr(decoding, "MOST_PIXELS", 1000)
    with pytest.raises(Unreadable, match="larger than"):
        open_picture(tmp_path / "whole.png", 64)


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
    assert {name: why for name, why in reasons.items() if files[name][1] not in why} == {}


ANIMATIONS = {
    "a.gif": {},
    "a.png": {},
    "a.webp": {"lossless": True},
    "a.tif": {"compression": "tiff_lzw"},
}


@pytest.mark.parametrize("name", ANIMATIONS)
def test_an_animation_is_a_sheet_of_frames_and_each_counts_in_its_identity(name, tmp_path):
    frames = greys(17)
    picture = decode(saved(tmp_path / name, *frames, **ANIMATIONS[name]), 64)
    tiles = np.asarray(picture.shown(999).convert("L")).reshape(3, 40, 3, 48).swapaxes(1, 2)
    assert difference(tiles.reshape(9, 40, 48), frames[::2]) == 0
    assert picture.identity == decode(saved(tmp_path / "b.tif", *frames), 64).identity
    frames[1].putpixel((0, 0), frames[1].getpixel((0, 0)) ^ 1)  # it is not on the sheet
    assert picture.identity != decode(saved(tmp_path / "c.tif", *frames), 64).identity


def test_an_animation_that_is_cut_short_or_too_long_says_so(tmp_path, monkeypatch):
    whole = saved(tmp_path / "a.gif", *greys(4)).read_bytes()
    (tmp_path / "cut.gif").write_bytes(whole[:-300])
    assert "damaged frame" in decode(tmp_path / "cut.gif", 64).notice
    monkeypatch.setattr(decoding, "MOST_FRAMES", 3)
    for path in tmp_path / "a.gif", saved(tmp_path / "a.tif", *greys(4)):
        with pytest.raises(Unreadable, match="more than 3 frames"):
            decode(path, 64)


def test_torchvision_is_trusted_only_where_it_loads_what_we_show(tmp_path):
    scene, exif = photograph(0), Image.Exif()
    exif[274] = 3
    clear = scene.convert("RGBA")
    clear.putpixel((0, 0), (9, 9, 9, 0))
    same = [
        saved(tmp_path / "a.JPG", photograph(0, (900, 600)), icc_profile=SRGB),
        saved(tmp_path / "opaque.png", scene.convert("RGBA")),
        saved(tmp_path / "palette.jpg", scene.quantize(), format="GIF"),
    ]
    other = [
        saved(tmp_path / "a.gif", scene),
        saved(tmp_path / "clear.png", clear),
        saved(tmp_path / "turned.jpg", scene, exif=exif),
        saved(tmp_path / "wide.jpg", scene, icc_profile=WIDE),
        saved(tmp_path / "pages.tif", scene, scene),
        saved(tmp_path / "deep.png", Image.fromarray(triangle().astype(np.uint16) * 999)),
        saved(tmp_path / "floats.tif", Image.fromarray(triangle().astype(np.float32))),
        tmp_path / "absent.png",
    ]
    assert list(filter(loads_as_shown, same + other)) == same
    for path in same:
        assert difference(pil_loader(str(path)), open_picture(path, 999)) == 0
    assert decoding.TORCHVISION_SUFFIXES == IMG_EXTENSIONS
