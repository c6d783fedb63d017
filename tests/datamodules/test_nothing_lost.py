"""Whatever a viewer shows of a picture reaches a run's pixels, and its identity."""

import itertools
import struct
from dataclasses import asdict, replace

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageCms, ImageDraw, ImageOps
from torchvision.datasets.folder import IMG_EXTENSIONS, pil_loader

from datamodules.files import decoding
from datamodules.files.decoding import Unreadable, decode, loads_as_shown, open_picture
from datamodules.preparation import Preparation
from datamodules.preparation.picture import Picture
from datamodules.preparation.survey import PreparationSettings
from datamodules.preparation.tensors import TensorPreparation
from datamodules.sources import source_of
from tests.folders import difference, digit_picture, photograph, triangle

AUTO = PreparationSettings(32, "auto", "auto", "auto")
AUTOMATIC = PreparationSettings(28, "auto", "auto", "auto")
COLOURS = "red", "green", "blue", "orange"
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
WIDE = imagecodecs.cms_profile("adobergb")
LINEAR_GREY = imagecodecs.cms_profile("gray", gamma=1.0)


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


@pytest.mark.parametrize("radius", [8, 50])
def test_objects_on_a_plain_ground_keep_their_colour(radius):
    discs = [disc(colour, radius) for colour in COLOURS]
    for first, second in itertools.combinations(prepared(discs).astype(int), 2):
        assert np.abs(first - second).max() > 100
    assert source_of(discs).survey(AUTOMATIC).content == "photographs"


def test_the_colour_of_a_pen_is_dropped():
    def written(pens):
        pairs = zip(map(digit_picture, range(40)), itertools.cycle(pens))
        return [ImageOps.colorize(digit, "white", pen) for digit, pen in pairs]

    assert difference(prepared(written(COLOURS)), prepared(written(["black"]))) < 1
    assert source_of(written(COLOURS)).survey(AUTOMATIC).content == "drawings"


@pytest.mark.parametrize("size", [(640, 360), (100, 400), (2000, 100)])
def test_the_corners_of_an_oblong_photograph_are_kept(size):
    image = Image.new("L", size)
    image.paste(255, (0, 0, size[0] // 8, size[1] // 8))
    assert Preparation((1, 32, 32)).pixels(Picture.of(image))[0, :3, :3].min() == 255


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


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("flavour", "axes"), [("ome", "CZYX"), ("imagej", "ZCYX"), ("imagej truncate", "ZCYX")]
)
def test_a_microscopes_channels_are_colours(flavour, axes, kind, tmp_path):
    def shown(*slices):
        values = np.stack(slices).transpose(["ZYXC".index(axis) for axis in axes])
        values = values.astype(kind) * (np.iinfo(kind).max // 255)
        options = {"photometric": "minisblack", "metadata": {"axes": axes}} | dict.fromkeys(
            flavour.split(), True
        )
        tifffile.imwrite(tmp_path / "a.tif", values, **options)
        return open_picture(tmp_path / "a.tif", 999)

    assert difference(shown(photograph(0)), photograph(0)) == 0
    sheet = shown(photograph(0), photograph(1))
    assert difference(sheet.crop((48, 40, 96, 80)), photograph(1)) == 0


@pytest.mark.parametrize(
    ("bands", "kind", "photometric"),
    [(2, np.uint8, "minisblack"), (4, np.uint8, "rgb"), (13, np.uint16, "minisblack")],
)
def test_every_band_has_a_colour_of_its_own(bands, kind, photometric, tmp_path):
    for lit in range(bands):
        values = np.zeros((60, 90, bands), kind)
        values[..., lit] = triangle() * 200
        extra = ["unspecified"] * (bands - (3 if photometric == "rgb" else 1))
        options = {"photometric": photometric, "planarconfig": "contig", "extrasamples": extra}
        tifffile.imwrite(tmp_path / f"{lit}.tif", values, **options)
    colours = {open_picture(path, 64).getpixel((30, 25)) for path in tmp_path.iterdir()}
    assert len(colours - {(0, 0, 0)}) == bands


def greys(count):
    return [photograph(seed).convert("L") for seed in range(count)]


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


RANGES = {
    "tiny": (0, 1e-9),
    "huge": (0, 1e30),
    "beyond the usual marks of gaps": (0, 1e33),
    "negative": (-5e4, 300.0),
    "just above one": (1, 1e-6),
    "far from zero": (1e9, 1e-3),
}


@pytest.mark.parametrize("form", ["files", "arrays", "tensors"])
@pytest.mark.parametrize("name", RANGES)
def test_floats_keep_their_differences_whatever_their_range(name, form, tmp_path):
    offset, width = RANGES[name]
    scenes = np.stack([ImageOps.autocontrast(each) for each in greys(4)])
    values = offset + width * (scenes / 255)
    for place, each in enumerate(values):
        tifffile.imwrite(tmp_path / f"{place}.tif", each)
    images = {"files": tmp_path, "arrays": values, "tensors": torch.tensor(values)}[form]
    assert difference(prepared(images), prepared(scenes)) < 1
    assert difference(Picture.of(offset + width * triangle()).shown(64), triangle() * 255) == 0


def test_floats_of_unlike_ranges_share_a_folder_and_an_encoder():
    scene = np.asarray(ImageOps.autocontrast(greys(1)[0])) / 255
    values = np.stack([1e9 + scene] * 9 + [scene * 1e-9, scene - 300])
    preparation, pixels = source_of(values).survey(AUTO), prepared(values)
    assert difference(pixels[-2:], pixels[:2]) < 1
    assert (
        difference(255 * TensorPreparation(preparation)(torch.tensor(values)[:, None]), pixels) < 1
    )


def test_identity_outlasts_metadata_and_lossless_formats(tmp_path):
    jpeg = saved(tmp_path / "a.jpg", photograph(0, (320, 256)).convert("L"))
    image, exif = Image.open(jpeg), Image.Exif()
    exif[274] = 6
    copies = [
        saved(tmp_path / "a.gif", image),
        saved(tmp_path / "a.webp", image, lossless=True),
        saved(tmp_path / "a.png", image.convert("RGBA"), icc_profile=SRGB),
        saved(tmp_path / "turned.png", image.transpose(Image.Transpose.ROTATE_90), exif=exif),
        saved(tmp_path / "a.tif", Image.fromarray(np.asarray(image, np.uint16) * 257)),
    ]
    small = decode(jpeg, 32)
    assert (small.shown(999).size, small.size) == ((40, 32), (320, 256))
    identities = {decode(path, 32).identity for path in copies}
    assert identities == {small.identity} == {Picture.of(np.asarray(image)).identity}
    assert (
        decode(saved(tmp_path / "wide.png", image.convert("RGB"), icc_profile=WIDE), 32).identity
        != small.identity
    )
    deep = Image.fromarray(triangle().astype(np.uint16) * 999)
    assert len({decode(saved(tmp_path / x, deep), 32).identity for x in ("b.png", "b.pgm")}) == 1


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32])
def test_identity_follows_what_is_visible(kind):
    values = np.full((8, 8, 4), 255, kind)
    values[0, 0, 3] = 0

    def identity(*place):
        changed = values.copy()
        changed[place] -= 1
        return Picture.of(changed).identity

    assert identity(0, 0, 0) == Picture.of(values).identity
    assert len({identity(0, 0, 0), *(identity(1, 1, band) for band in range(4))}) == 5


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
