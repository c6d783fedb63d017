import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import gaussian_filter

from datamodules.files.preview import Preview
from studies.suite.planting import EDITS
from uvl.quality.duplicates import best_copy, duplicate_groups


def landscape(seed, size=(120, 96)):
    """Noise with detail at every scale, as a photograph has."""
    noise = np.random.default_rng(seed).normal(size=(3, size[1], size[0], 3))
    layers = [gaussian_filter(n, (s, s, 0)) * s for n, s in zip(noise, (1, 3, 9), strict=True)]
    pixels = 115 + 110 * sum(layers).mean(2, keepdims=True) + 40 * layers[2]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def invoice(number, heading="Invoice"):
    page = Image.new("RGB", (420, 540), "white")
    pen = ImageDraw.Draw(page)
    pen.rectangle((30, 20, 390, 60), (30, 60, 120))
    pen.text((30, 70), f"{heading} {number}", "black", font_size=13)
    for row in range(8):
        pen.text((30, 130 + 40 * row), f"Item {row}, as ordered", "black", font_size=14)
    return page


def disc(colour="red", centre=(50, 50), radius=25):
    picture = Image.new("RGB", (100, 100), "white")
    ImageDraw.Draw(picture).circle(centre, radius, colour)
    return picture


def glyph(text, side):
    picture = Image.new("L", (side, side))
    ImageDraw.Draw(picture).text((side / 2,) * 2, text, 255, anchor="mm", font_size=0.9 * side)
    return picture


def compressed(picture, quality):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def groups_of(pictures, gone=(), reads=None):
    """The features say nothing, so that the pictures must do."""

    def read(places, side):
        for place in places:
            if reads is not None:
                reads.append(place)
            yield None if place in gone else pictures[place]

    features = np.random.default_rng(0).random((len(pictures), 8), np.float32)
    groups = duplicate_groups([Preview.of(picture) for picture in pictures], features, read, False)
    return [np.flatnonzero(groups == group).tolist() for group in range(groups.max() + 1)]


def test_every_edit_of_a_photograph_is_found_and_nothing_else_is_read():
    originals, draw, reads = [landscape(seed) for seed in range(20)], np.random.default_rng(0), []
    edited = [edit(picture, draw) for picture, edit in zip(originals, EDITS.values(), strict=False)]
    pictures = originals + [compressed(picture, 92) for picture in edited]
    assert groups_of(pictures, reads=reads) == [[n, 20 + n] for n in range(len(EDITS))]
    assert not set(reads) & set(range(len(EDITS), 20))


def test_pages_that_differ_in_one_digit_are_no_copies_but_their_own_copies_are():
    pages = [invoice(number) for number in range(2030, 2040)]
    copies = [pages[3].resize((315, 405)), compressed(pages[8], 50)]
    assert groups_of(pages + copies) == [[3, 10], [8, 11]]


def test_a_copy_too_small_to_read_joins_no_pages():
    assert groups_of([invoice(2033), invoice(2038), invoice(2038).reduce(5)]) == []


def test_a_screenshot_with_another_word_is_no_captioned_photograph():
    def screen(title):
        picture = landscape(0, (240, 200))
        pen = ImageDraw.Draw(picture)
        pen.rectangle((0, 0, 240, 36), "white")
        pen.text((10, 8), title, "black", font_size=16)
        return picture

    titles = "Saved 13 files", "Saved 18 files", "Could not open it"
    assert groups_of([screen(title) for title in titles]) == []


@pytest.mark.parametrize("side", [28, 96])
def test_a_mirrored_or_turned_symbol_is_another(side):
    six, bee = glyph("6", side), glyph("b", side)
    pictures = [six, six.rotate(180), bee, ImageOps.mirror(bee), compressed(bee, 80)]
    assert groups_of(pictures) == [[2, 4]]


def test_a_shape_in_another_colour_place_or_size_is_another():
    colours = [disc(colour) for colour in ("red", "darkred", "green", "#808080", "#a0a0a0")]
    others = [disc().convert("L"), disc(centre=(52, 50)), disc(radius=27)]
    assert groups_of(colours) == []
    assert groups_of([disc(), *others, disc().resize((70, 70))]) == [[0, 4]]


def test_a_burst_is_one_group_however_long():
    scene, noise = np.asarray(landscape(0)), np.random.default_rng(0)
    crops = [scene[y : y + 90, x : x + 114] for x in (0, 3, 6) for y in (0, 5) for _ in range(6)]
    shots = [(crop + noise.normal(0, 1, crop.shape)).clip(0, 255) for crop in crops]
    pictures = [Image.fromarray(shot.astype(np.uint8)) for shot in shots]
    assert groups_of([*pictures, landscape(1)]) == [list(range(36))]


def test_views_of_a_turning_object_are_no_copies():
    surface, line = np.asarray(landscape(0, (256, 96))), np.linspace(-0.99, 0.99, 80)
    views = [surface[:, np.rint(np.arcsin(line) * 40 + 70 + 5 * n).astype(int)] for n in range(12)]
    assert groups_of([ImageOps.expand(Image.fromarray(view), 12) for view in views]) == []


def test_a_file_that_has_gone_is_no_copy():
    assert groups_of([landscape(0), landscape(0).reduce(2)], gone=[1]) == []


@pytest.mark.parametrize("sizes", [[(9, 9)], [(1, 1), (1, 1), (300, 2), (300, 1), (2, 40), (8, 8)]])
def test_odd_sizes_and_blank_pictures_do_no_harm(sizes):
    pictures = [landscape(0).resize(size) for size in sizes]
    assert groups_of(pictures + [Image.new("L", (40, 40), level) for level in (90, 93)]) == []


@pytest.mark.parametrize("edit", sorted(EDITS.keys() - {"mirrored", "turned"}))
def test_the_original_is_kept(edit):
    original = landscape(0, (200, 160))
    copy = EDITS[edit](original, np.random.default_rng(0))
    assert best_copy([Preview.of(copy), Preview.of(original)]) == 1
