"""What is shown of the TIFFs of microscopes, slide scanners and presses."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from skimage.color import rgb2lab

from datamodules.files.decoding import Unreadable, decode, open_picture
from datamodules.preparation.picture import Picture
from tests.folders import difference, photograph, triangle

SCAN, LABEL = np.asarray(photograph(0, (64, 64))), np.asarray(photograph(1))
TILED = {"tile": (16, 16), "metadata": None}


def write_ome(path, names, channels=False):
    with tifffile.TiffWriter(path, ome=True) as file:
        for name in names:
            if name == "scan" and channels:
                planes = SCAN.transpose(2, 0, 1)
                file.write(planes, photometric="minisblack", metadata={"axes": "CYX"})
            else:
                file.write(SCAN if name == "scan" else LABEL, metadata={"Name": name})


def write_aperio(path):
    with tifffile.TiffWriter(path) as file:
        file.write(SCAN, description="Aperio Image Library v1\n64x64", **TILED)
        file.write(LABEL, metadata=None)
        file.write(SCAN[::2, ::2], **TILED)
        file.write(LABEL, description="Aperio Image Library v1\nlabel", metadata=None)


def write_ventana(path):
    with tifffile.TiffWriter(path) as file:
        tags = [(700, "B", 8, b"<iScan/>")]
        file.write(LABEL, description="Label Image", extratags=tags, metadata=None)
        file.write(LABEL, description="Thumbnail", metadata=None)
        file.write(SCAN, description="level=0 mag=20", **TILED)


def write_leica(path):
    images = (f'<image><pixels><dimension ifd="{ifd}"/></pixels></image>' for ifd in (0, 1))
    with tifffile.TiffWriter(path) as file:
        text = f"<scn><collection>{''.join(images)}</collection></scn>"
        file.write(LABEL, description=text, **TILED)
        file.write(SCAN, **TILED)


SLIDES = {
    "OME": lambda path: write_ome(path, ["scan", "thumbnail", "label", "macro"]),
    "OME, label first": lambda path: write_ome(path, ["a.svs - label image", "scan"]),
    "OME, channels": lambda path: write_ome(path, ["Label", "scan", "Overview"], channels=True),
    "Aperio": write_aperio,
    "Ventana": write_ventana,
    "Leica": write_leica,
}


@pytest.mark.parametrize("maker", SLIDES)
def test_a_slide_is_its_scan_alone(maker, tmp_path):
    SLIDES[maker](tmp_path / "a.tif")
    picture = decode(tmp_path / "a.tif", 999)
    assert difference(picture.shown(999), SCAN) == 0
    assert picture.identity == Picture.of(SCAN).identity


def test_other_series_are_frames_and_a_file_of_one_is_read_whatever_its_name(tmp_path):
    write_ome(tmp_path / "a.tif", ["scan", "labelled cells"])
    assert len(set(decode(tmp_path / "a.tif", 999).frames)) == 2
    write_ome(tmp_path / "b.tif", ["label"])
    assert difference(open_picture(tmp_path / "b.tif", 999), LABEL) == 0


@pytest.mark.parametrize("pages", [1, 2])
@pytest.mark.parametrize("photometric", ["cielab", "icclab"])
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_lab_colours_are_converted(kind, photometric, pages, tmp_path):
    full = np.iinfo(kind).max
    lab = rgb2lab(SCAN) + ([0, 128, 128] if photometric == "icclab" else 0)
    values = (
        np.rint(lab * [full / 100, (full + 1) / 256, (full + 1) / 256]).astype(int).astype(kind)
    )
    tifffile.imwrite(tmp_path / "a.tif", np.stack([values] * pages), photometric=photometric)
    last = np.asarray(open_picture(tmp_path / "a.tif", 999))[-64:, -64:]
    assert difference(last, SCAN) < 6  # the values assume another white; read as RGB, it is over 50


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_oblong_tiff_is_turned_as_its_tag_says(orientation, kind, tmp_path):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "a.tif", triangle().astype(kind) * 255, extratags=tags)
    expected = Image.fromarray(triangle() * 255)
    expected.getexif()[274] = orientation
    assert difference(open_picture(tmp_path / "a.tif", 64), ImageOps.exif_transpose(expected)) == 0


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
