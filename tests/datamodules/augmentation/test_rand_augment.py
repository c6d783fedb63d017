"""RandAugment's operations against torchvision's."""

import torch
from torchvision.transforms import functional as TF

from datamodules.augmentation import Augmentation, augment
from datamodules.augmentation.rand_augment import PHOTOMETRIC
from tests.datamodules.augmentation.test_photometric import photographs


def test_rand_augments_operations_are_torchvisions():
    levels = (255 * photographs(2)).byte()
    images, strength = levels / 255, torch.full((2, 1, 1, 1), 0.5)
    adjustments = (
        TF.adjust_brightness,
        TF.adjust_contrast,
        TF.adjust_saturation,
        TF.adjust_sharpness,
    )
    theirs = [
        *(TF.autocontrast(images), TF.equalize(levels) / 255, TF.posterize(levels, 6) / 255),
        *(TF.solarize(images, 0.5), *(adjust(images, 0.5) for adjust in adjustments)),
    ]
    for operation, expected in zip(PHOTOMETRIC, theirs, strict=True):
        inner = (result[..., 1:-1, 1:-1] for result in (operation(images, strength), expected))
        torch.testing.assert_close(*inner, atol=1e-4, rtol=0)


def test_one_operation_in_fourteen_changes_nothing_and_cutout_blanks_a_square():
    copies = photographs(1, (64, 64)).repeat(300, 1, 1, 1)
    same = (augment(copies, Augmentation(rand_augment=1)) == copies).flatten(1).all(1)
    assert 0.05 < same.float().mean() < 0.2  # the very smallest warps move no pixel either
    blanked = (augment(copies, Augmentation(cutout=0.5)) != copies).any(1)
    rows, columns = blanked.any(2).sum(1), blanked.any(1).sum(1)
    assert blanked.sum((1, 2)).equal(rows * columns)
    assert rows.max() == columns.max() == 32
