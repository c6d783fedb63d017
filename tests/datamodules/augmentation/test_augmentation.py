import math

import pytest
import torch

from datamodules.augmentation import Augmentation, augment
from tests.helpers import digit_batch


def centres(images):
    """Each image's centre of mass, in pixels from the middle, as x + iy."""
    y, x = (torch.arange(side) - (side - 1) / 2 for side in images.shape[2:])
    return (images * torch.complex(x, y[:, None])).sum((1, 2, 3)) / images.sum((1, 2, 3))


def dots(height, width):
    """A dot 8 pixels right of the middle, many times."""
    images = torch.zeros(400, 1, height, width)
    images[..., height // 2 - 1 : height // 2 + 1, width // 2 + 7 : width // 2 + 9] = 1
    return images


def test_the_defaults_change_nothing():
    images = torch.rand(4, 3, 9, 12)
    assert augment(images, Augmentation()).equal(images)
    torch.testing.assert_close(augment(images, Augmentation(1e-6)), images, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "setting",
    [
        {"rotation": 20},
        {"log_scale_x": (-0.3, 0.3)},
        {"log_scale_y": (-0.3, 0.3)},
        {"shear": 0.3},
        {"shift": 0.2},
        {"elastic": 0.1},
        {"clutter": 1},
        {"stroke_threshold": (0.1, 0.6)},
        {"shift_pixels": 4},
        {"lighting": 0.4},
    ],
    ids=str,
)
def test_each_image_gets_a_view_of_its_own(setting):
    views = augment(digit_batch(1).images.expand(8, 3, -1, -1) / 255, Augmentation(**setting))
    assert len(views.unique(dim=0)) > 5
    assert 0 <= views.min() <= views.max() <= 1 + 1e-6
    assert views[:, 0].equal(views[:, 2])


@pytest.mark.parametrize(
    ("setting", "share"),
    [
        ({"mirror": True}, 0.5),
        ({"grey": 0.2}, 0.2),
        ({"tint": 0.2}, 1),
        ({"stroke_threshold": (0.2, 0.5), "stroke_share": 0.7}, 0.7),
    ],
    ids=str,
)
def test_a_change_reaches_its_share_of_the_views(setting, share):
    images = torch.rand(1000, 3, 4, 4)
    changed = (augment(images, Augmentation(**setting)) - images).abs().amax((1, 2, 3)) > 1e-4
    assert changed.float().mean() == pytest.approx(share, abs=0.05)


def test_reflected_edges_bring_in_no_black():
    assert augment(torch.ones(9, 1, 8, 8), Augmentation(shift=0.5, reflect_edges=True)).min() > 0.99


def test_clutter_on_ink_crosses_the_ink():
    strokes = augment(0.1 * dots(32, 32), Augmentation(clutter=1, clutter_on_ink=1))
    assert strokes[..., 15:17, 23:25].amax((1, 2, 3)).min() == 1


@pytest.mark.parametrize("size", [(32, 32), (24, 48)])
def test_rotation_is_rigid_and_reaches_its_limit(size):
    moved = centres(augment(dots(*size), Augmentation(rotation=30)))
    torch.testing.assert_close(moved.abs(), torch.full((400,), 8.0), atol=0.1, rtol=0)
    extremes = [math.degrees(angle) for angle in moved.angle().aminmax()]
    assert extremes == pytest.approx([-30, 30], abs=1.5)


def test_whole_pixel_shifts_reach_every_place():
    moved = centres(augment(dots(32, 32), Augmentation(shift_pixels=2))) - 8
    assert set(moved.tolist()) == {complex(x, y) for x in range(-2, 3) for y in range(-2, 3)}


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ({"crop_area": (0, 1)}, "be above 0"),
        ({"crop_area": (8, 100)}, "lie between 0 and 1"),
        ({"hue": 0.6}, "lie between 0 and 0.5"),
        ({"blur": 2}, "lie between 0 and 1"),
        ({"blur_sigma": (2, 1)}, r"be \[low, high]"),
    ],
    ids=str,
)
def test_a_setting_that_cannot_work_is_named(setting, rule):
    with pytest.raises(ValueError, match=f"augmentation's {next(iter(setting))} must {rule}"):
        Augmentation(**setting)
