"""A picture's identity follows what can be seen, and nothing else."""

import numpy as np
import pytest
from PIL import Image

from datamodules.files.decoding import decode
from datamodules.preparation.picture import Picture
from tests.datamodules.pictures import SRGB, WIDE, saved
from tests.folders import photograph, triangle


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
