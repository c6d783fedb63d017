"""Random resized crops against torchvision's."""

import pytest
import torch
from torchvision import transforms as T

from datamodules.augmentation import crops
from tests.datamodules.augmentation.test_photometric import DRAWS, assert_same_distribution


@pytest.mark.parametrize("size", [(32, 32), (40, 12), (100, 4)])
def test_crops_are_drawn_as_torchvisions(size):
    image, ranges = torch.zeros(1, *size), ((0.08, 1.0), (3 / 4, 4 / 3))
    theirs = [T.RandomResizedCrop.get_params(image, *ranges) for _ in range(DRAWS)]
    assert_same_distribution(crops.draw_crops(image.expand(DRAWS, -1, -1, -1), *ranges).T, theirs)
