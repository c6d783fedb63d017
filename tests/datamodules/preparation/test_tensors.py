"""The preparation of pixels as tensor operations, against the one by Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from datamodules.preparation import Preparation
from datamodules.preparation.levels import Levels
from datamodules.preparation.picture import Picture
from datamodules.preparation.tensors import TensorPreparation
from tests.folders import digit_picture, photograph


def digits():
    return [digit_picture(index) for index in range(4)]


def pages():
    """Blue ink in various places: on paper, on paper on a dark desk, and none at all."""
    pictures = [Image.new("RGB", (150, 110), "white")]
    for index, digit in enumerate(digits()):
        page = Image.new("RGB", (150, 110), "sienna" if index % 2 else "white")
        page.paste("white", (12, 9, 140, 100))
        page.paste("blue", (20 + 15 * index, 20), digit.resize((40 + 9 * index, 60)))
        pictures.append(page)
    return pictures


def photographs():
    return [photograph(seed, (211, 140)) for seed in range(3)]


def deep():
    return [np.asarray(picture)[..., 0].astype(np.uint16) * 3 + 900 for picture in photographs()]


CASES = {
    "photographs": (photographs, Preparation((3, 32, 32))),
    "first edition": (photographs, Preparation((3, 32, 32), edition=1)),
    "to grey, inverted": (photographs, Preparation((1, 24, 34), invert=True)),
    "to colour, enlarged": (digits, Preparation((3, 40, 40))),
    "deep": (deep, Preparation((1, 32, 32), levels=(Levels("uint16", 900, 1665, 900, 1665, 0),))),
    "cropped": (digits, Preparation((1, 32, 32), "drawings", 0.7)),
    "whole": (digits, Preparation((1, 32, 32), "drawings", 0.7, whole=(28, 28))),
    "framed": (
        lambda: [*digits(), *map(ImageOps.invert, digits())],
        Preparation((1, 28, 28), "drawings", 0.7, framed=True),
    ),
    "pages": (pages, Preparation((1, 28, 28), "drawings", 0.7, framed=True)),
    "pages in colour": (pages, Preparation((3, 24, 34), "drawings", 0.7)),
    "pages, not cropped": (pages, Preparation((1, 32, 32), "drawings")),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_within_two_grey_levels_of_pillow(case):
    pictures, preparation = CASES[case]
    arrays = [np.atleast_3d(picture) for picture in pictures()]
    wanted = np.stack([preparation.pixels(Picture.of(array)) for array in arrays])
    batch = torch.tensor(np.stack(arrays)).permute(0, 3, 1, 2)
    for images in [batch] if case == "deep" else [batch, batch / 255]:
        assert np.abs(255 * TensorPreparation(preparation)(images).numpy() - wanted).max() <= 2


def test_channels_must_come_first():
    with pytest.raises(ValueError, match=r"\(N, 1 or 3, H, W\), not \(2, 8, 8, 3\)"):
        TensorPreparation(Preparation((3, 8, 8)))(torch.zeros(2, 8, 8, 3))


@pytest.mark.parametrize("case", ["first edition", "pages"])
def test_an_exported_graph_takes_any_orientation_and_the_runs_own_size(case):
    module, free = TensorPreparation(CASES[case][1]), torch.export.Dim.DYNAMIC
    example, sizes = torch.rand(2, 3, 30, 50), {"images": {2: free, 3: free}}
    exported = torch.export.export(module, (example,), dynamic_shapes=sizes).module()
    torch.testing.assert_close(exported(example.mT), module(example.mT))
    assert exported(torch.rand(2, 3, 28, 28)).shape[1:] == module.preparation.shape
