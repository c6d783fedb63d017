"""Deskewing and scaling of handwriting."""

import pytest
import torch

from datamodules.preparation.deskew import USUAL_HEIGHT, USUAL_WIDTH, deskewed, size_normalised
from tests.datamodules.augmentation.test_augmentation import centres


def test_deskewing_stands_a_slanted_stroke_upright_in_the_middle():
    images = torch.zeros(2, 1, 21, 21)
    images[0, 0, range(2, 13), range(4, 15)] = 1
    upright = torch.zeros_like(images)
    upright[0, 0, 5:16, 10] = 1
    torch.testing.assert_close(deskewed(images), upright, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("width", "height"), [(0.1, 0.2), (0.2, 0.12)])
def test_size_normalisation_gives_the_usual_height_and_half_the_way_to_the_width(width, height):
    places = (torch.arange(96) * 2 + 1) / 96 - 1
    across, down = ((places - 0.2) / width).abs() < 3**0.5, ((places + 0.1) / height).abs() < 3**0.5
    bar = (down[:, None] & across).float()[None, None]
    scaled = size_normalised(bar)
    ink = scaled[0, 0] / scaled.sum()
    spreads = [float(ink.sum(axis) @ places.square()) ** 0.5 for axis in (0, 1)]
    assert spreads == pytest.approx([(width * USUAL_WIDTH) ** 0.5, USUAL_HEIGHT], rel=0.05)
    assert centres(scaled).abs() < 0.1
    assert not size_normalised(torch.zeros_like(bar)).any()
