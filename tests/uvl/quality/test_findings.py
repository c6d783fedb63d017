import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from datamodules.files.preview import Preview
from uvl.quality.findings import find_flaws, find_outliers


def grain(seed, spread=60):
    levels = np.random.default_rng(seed).normal(128, spread, (96, 96))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def test_only_blurred_and_blank_pictures_are_flawed():
    disc, stripe = Image.new("L", (400, 400), 255), Image.new("L", (96, 96), 255)
    ImageDraw.Draw(disc).circle((200, 200), 90, 120)
    stripe.paste(0, (30, 0, 60, 96))
    note = Image.new("L", (1240, 1754), 255)
    ImageDraw.Draw(note).text((150, 200), "p. 2", 0, font_size=14)
    sound = [disc, stripe, note, *map(grain, range(9))]
    flawed = [disc.filter(ImageFilter.GaussianBlur(8)), grain(0, spread=3), Image.new("L", (9, 9))]
    flaws = find_flaws([Preview.of(picture) for picture in sound + flawed])
    assert flaws.tolist() == [""] * len(sound) + ["blurred", "blank", "blank"]


@pytest.mark.parametrize("count", [60, 600])
def test_outliers_are_flagged_only_where_there_are_some(count):
    draw = np.random.default_rng(0)
    centres = 2 * draw.normal(size=(5, 64))
    clean = (centres[np.arange(count) % 4] + draw.normal(size=(count, 64))).astype(np.float32)
    assert find_outliers(clean, None)[1].sum() <= count // 300
    strangers = (centres[4] + draw.normal(size=(2, 64))).astype(np.float32)
    assert find_outliers(np.vstack([clean, strangers]), None)[1][-2:].all()
