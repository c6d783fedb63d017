"""The batched augmentations for photographs against torchvision's, which take one image a time."""

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torchvision import transforms as T
from torchvision.transforms import functional as TF

from datamodules.augmentation import Augmentation, augment, crops, photometric
from tests.folders import photograph

DRAWS = 1000


def photographs(count, size=(32, 24)):
    images = torch.stack([TF.to_tensor(photograph(seed, size)) for seed in range(count)])
    return 0.8 * images + 0.2 * torch.rand_like(images) * torch.tensor([1, 0.5, 0]).view(3, 1, 1)


def assert_same_distribution(ours, theirs):
    """Column by column. Rounding joins values that differ by float32's error alone."""
    for a, b in zip(np.asarray(ours).T, np.asarray(theirs).T, strict=True):
        assert ks_2samp(a.astype(float).round(3), b.astype(float).round(3)).pvalue > 1e-4


def statistics(images):
    edges = images.diff(dim=3).abs().mean((1, 2, 3))
    chroma = (images.amax(1) - images.amin(1)).mean((1, 2))
    columns = *images.mean((2, 3)).T, images.std((1, 2, 3)), edges, chroma, images[:, 0, 2, 3]
    return torch.stack(columns, dim=1)


def test_each_change_gives_torchvisions_pixels():
    images, amounts = photographs(6), torch.linspace(0.1, 0.9, 6).view(-1, 1, 1, 1)
    boxes = crops.draw_crops(images, (0.08, 1.0), (3 / 4, 4 / 3))
    ours = [
        crops.resized_crop(images, boxes),
        photometric.shift_hue(images, amounts - 0.5),
        photometric.gaussian_blur(images, 2 * amounts),
        photometric.solarise(images),
        photometric.luma(images),
    ]
    for place, (image, amount) in enumerate(zip(images, amounts.flatten().tolist(), strict=True)):
        theirs = [
            TF.resized_crop(image, *boxes[:, place].int().tolist(), [24, 32]),
            TF.adjust_hue(image, amount - 0.5),
            TF.gaussian_blur(image, 3, 2 * amount),
            TF.solarize(image, 0.5),
            TF.rgb_to_grayscale(image),
        ]
        torch.testing.assert_close([changed[place] for changed in ours], theirs, atol=1e-4, rtol=0)


RECIPES = {
    "jitter": (
        {"colour_jitter": 1, "brightness": 0.8, "contrast": 0.8, "saturation": 0.8, "hue": 0.2},
        [T.ColorJitter(0.8, 0.8, 0.8, 0.2)],
    ),
    "whole": (
        {"crop_area": (0.08, 1), "mirror": True, "colour_jitter": 0.8, "grey": 0.2, "luma": True}
        | {"blur": 0.5, "solarise": 0.2},
        [
            T.RandomResizedCrop((24, 32)),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
            T.RandomGrayscale(0.2),
            T.RandomApply([T.GaussianBlur(3)], 0.5),
            T.RandomSolarize(0.5, 0.2),
        ],
    ),
}


@pytest.mark.parametrize(("settings", "steps"), RECIPES.values(), ids=RECIPES)
def test_the_statistics_of_views_are_torchvisions(settings, steps):
    copies = photographs(1).repeat(DRAWS, 1, 1, 1)
    theirs = statistics(torch.stack([T.Compose(steps)(image) for image in copies]))
    assert_same_distribution(statistics(augment(copies, Augmentation(**settings))), theirs)
    milder = Augmentation(**settings | {"brightness": 0.1})
    with pytest.raises(AssertionError):
        assert_same_distribution(statistics(augment(copies, milder)), theirs)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 5), (3, 2, 7)])
def test_all_of_them_take_any_image(shape):
    everything = Augmentation(**RECIPES["whole"][0], rand_augment=2, cutout=0.5)
    views = augment(torch.rand(50, *shape), everything)
    assert views.shape[1:] == shape
    assert 0 <= views.min() <= views.max() <= 1 + 1e-6
