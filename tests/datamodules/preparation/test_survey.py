"""The survey tells drawings, objects and photographs apart."""

import itertools

import numpy as np
import pytest
from PIL import ImageOps

from datamodules.preparation.survey import PreparationSettings
from datamodules.sources import source_of
from tests.datamodules.pictures import AUTO, COLOURS, disc, prepared
from tests.datamodules.preparation.test_preparation import REDRAWN
from tests.folders import difference, digit_picture, photograph, write_digits

AUTOMATIC = PreparationSettings(28, "auto", "auto", "auto")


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
