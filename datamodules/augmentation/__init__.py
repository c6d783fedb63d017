"""Data augmentation of a whole batch at once, on the device that holds it."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional as F

from clustering.ranges import AtLeastTwo, NotNegative, Positive, Share, between, check_ranges
from datamodules.augmentation import crops, photometric
from datamodules.augmentation.photometric import for_share
from datamodules.augmentation.rand_augment import rand_augment


@dataclass(frozen=True)
class Augmentation:
    """The random changes that make a view of an image. The defaults change nothing.

    Lengths are fractions of half the image's side. Geometry moves the *sampling grid*, so a
    negative log scale enlarges what the image shows.

    Args:
        rotation: Largest rotation, in degrees.
        log_scale_x: Range of the logarithm of the horizontal scale.
        log_scale_y: Range of the logarithm of the vertical scale.
        shear: Largest horizontal shear.
        shift: Largest shift along each axis.
        elastic: Standard deviation of a smooth random warp.
        elastic_grid: Side of the grid of random points that the warp interpolates.
        clutter: The share of views that get a short, light stroke at a random place.
        stroke_threshold: Range of the grey level at which a blurred image is cut again;
            low levels thicken light strokes and high levels thin them.
        shift_pixels: Largest further shift by whole pixels, which blurs nothing.
        clutter_on_ink: The share of those strokes that cross the ink, as a bar or a serif does.
        stroke_share: The share of views that `stroke_threshold` applies to.
        mirror: Mirror half of the views, left to right.
        reflect_edges: Fill what lies beyond the image with its reflection, and not with black.
        lighting: Largest logarithm of the factors on brightness and on contrast.
        tint: Largest logarithm of the factor on each colour channel.
        grey: The share of views that lose their colour.
        luma: Grey weighs the channels by their luma, as torchvision's does, and not equally.
        crop_area: Range of the share of the image that a random resized crop keeps.
        crop_aspect: Range of that crop's width over its height.
        colour_jitter: The share of views that take the next four changes, in a random order.
        brightness: The most by which the factor on brightness differs from 1.
        contrast: The most by which the factor on contrast differs from 1.
        saturation: The most by which the factor on saturation differs from 1.
        hue: Largest shift, as a share of the colour circle.
        blur: The share of views that take a Gaussian blur.
        blur_sigma: Range of that blur's standard deviation, in pixels.
        solarise: The share of views whose levels above one half are inverted.
        rand_augment: How many of RandAugment's operations each view takes.
        cutout: Largest side of a square that is blanked, as a share of the image's.
    """

    rotation: NotNegative[float] = 0.0
    log_scale_x: tuple[float, float] = (0.0, 0.0)
    log_scale_y: tuple[float, float] = (0.0, 0.0)
    shear: NotNegative[float] = 0.0
    shift: NotNegative[float] = 0.0
    elastic: NotNegative[float] = 0.0
    elastic_grid: AtLeastTwo[int] = 4
    clutter: Share = 0.0
    stroke_threshold: tuple[float, float] | None = None
    shift_pixels: NotNegative[int] = 0
    clutter_on_ink: Share = 0.0
    stroke_share: Share = 1.0
    mirror: bool = False
    reflect_edges: bool = False
    lighting: NotNegative[float] = 0.0
    tint: NotNegative[float] = 0.0
    grey: Share = 0.0
    luma: bool = False
    crop_area: Annotated[Positive[tuple[float, float] | None], between(0, 1)] = None
    crop_aspect: Positive[tuple[float, float]] = (3 / 4, 4 / 3)
    colour_jitter: Share = 0.0
    brightness: NotNegative[float] = 0.4
    contrast: NotNegative[float] = 0.4
    saturation: NotNegative[float] = 0.4
    hue: Annotated[float, between(0, 0.5)] = 0.1
    blur: Share = 0.0
    blur_sigma: Positive[tuple[float, float]] = (0.1, 2.0)
    solarise: Share = 0.0
    rand_augment: NotNegative[int] = 0
    cutout: Share = 0.0

    def __post_init__(self) -> None:
        check_ranges(self, "the augmentation's ")
        for name, ends in vars(self).items():
            if isinstance(ends, tuple) and not -math.inf < ends[0] <= ends[1] < math.inf:
                raise ValueError(f"the augmentation's {name} must be [low, high], not {list(ends)}")


def augment(images: Tensor, settings: Augmentation) -> Tensor:
    """Make one random view of each image.

    Args:
        images: (B, C, H, W) in [0, 1], on any device.
        settings: The changes to draw.

    Returns:
        The views, of the same shape and range.
    """
    if settings.clutter:
        images = images.maximum(_random_stroke(images, settings.clutter, settings.clutter_on_ink))
    if settings.crop_area is not None:
        boxes = crops.draw_crops(images, settings.crop_area, settings.crop_aspect)
        images = crops.resized_crop(images, boxes)
    affine = settings.rotation, settings.shear, settings.shift
    if any([*affine, *settings.log_scale_x, *settings.log_scale_y, settings.elastic]):
        grid = _sampling_grid(images, settings)
        beyond = "reflection" if settings.reflect_edges else "zeros"
        images = F.grid_sample(images, grid, padding_mode=beyond, align_corners=False)
    if settings.mirror:
        images = for_share(0.5, images.flip(3), images)
    if settings.stroke_threshold is not None:
        threshold = _uniform(images, *settings.stroke_threshold).view(-1, 1, 1, 1)
        redrawn = torch.sigmoid(12 * ((images + _mean_3x3(images)) / 2 - threshold))
        images = for_share(settings.stroke_share, redrawn, images)
    images = _change_colours(images, settings)
    if settings.shift_pixels:
        images = _shift_by_pixels(images, settings.shift_pixels)
    if settings.rand_augment:
        images = rand_augment(images, settings.rand_augment)
    if settings.cutout:
        images = crops.cutout(images, settings.cutout)
    return images


def examples(images: Tensor, *augmentations: Augmentation) -> Tensor:
    """Make a grid for TensorBoard: the images, and a row of views for each augmentation."""
    return torch.stack([images, *(augment(images, settings) for settings in augmentations)])


def _change_colours(images: Tensor, settings: Augmentation) -> Tensor:
    if settings.lighting or settings.tint:
        images = _relight(images, settings.lighting, settings.tint)
    if settings.colour_jitter:
        limits = settings.brightness, settings.contrast, settings.saturation, settings.hue
        jittered = photometric.jitter_colours(images, *limits)
        images = for_share(settings.colour_jitter, jittered, images)
    if settings.grey:
        grey = photometric.luma(images) if settings.luma else images.mean(1, keepdim=True)
        images = for_share(settings.grey, grey, images)
    if settings.blur:
        sigma = photometric.uniform(images, *settings.blur_sigma)
        images = for_share(settings.blur, photometric.gaussian_blur(images, sigma), images)
    if settings.solarise:
        images = for_share(settings.solarise, photometric.solarise(images), images)
    return images


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(images), device=images.device, dtype=images.dtype)


def _relight(images: Tensor, lighting: float, tint: float) -> Tensor:
    brightness, contrast, *tints = (
        _uniform(images, -limit, limit).exp().view(-1, 1, 1, 1)
        for limit in (lighting, lighting, *[tint] * images.shape[1])
    )
    mean = images.mean((1, 2, 3), keepdim=True)
    return ((mean + contrast * (images - mean)) * (brightness * torch.cat(tints, 1))).clamp(0, 1)


def _random_stroke(images: Tensor, share: float, on_ink: float) -> Tensor:
    """Draw a short line near the middle or on the ink for a share of images: (B, 1, H, W)."""
    limits = (-0.5, 0.5), (-0.5, 0.5), (0, math.pi), (0.15, 0.4), (0, 1)
    centre_x, centre_y, angle, half_length, draw = (
        _uniform(images, *ends).view(-1, 1, 1, 1) for ends in limits
    )
    y, x = (torch.linspace(-1, 1, n, device=images.device).to(images) for n in images.shape[2:])
    if on_ink:
        ink = images.amax(1).flatten(1)
        spot = (ink * torch.rand_like(ink)).argmax(1).view(-1, 1, 1, 1)
        moved = draw < share * on_ink
        centre_x = x[spot % len(x)].where(moved, centre_x)
        centre_y = y[spot // len(x)].where(moved, centre_y)
    x, y = x - centre_x, y[:, None] - centre_y
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    beyond_end = (along.abs() - half_length).clamp_min(0)
    distance = (beyond_end.square() + across.square()).sqrt()
    return (1.5 - 15 * distance).clamp(0, 1) * (draw < share)


def _sampling_grid(images: Tensor, settings: Augmentation) -> Tensor:
    """Draw the place that each pixel of each view reads from, (B, H, W, 2)."""
    batch, _, height, width = images.shape
    angle, shear, shift_x, shift_y = (
        _uniform(images, -limit, limit)
        for limit in (math.radians(settings.rotation), settings.shear, *[settings.shift] * 2)
    )
    scale_x = _uniform(images, *settings.log_scale_x).exp()
    scale_y = _uniform(images, *settings.log_scale_y).exp()
    cos, sin, aspect = angle.cos(), angle.sin(), height / width
    matrix = torch.stack([
        scale_x * cos, scale_x * (shear * cos - sin) * aspect, shift_x,
        scale_y * sin / aspect, scale_y * (shear * sin + cos), shift_y,
    ], dim=1).view(batch, 2, 3, 1, 1)  # fmt: skip

    # An affine map interpolates exactly, so it is applied to the warp's few points only.
    side = settings.elastic_grid
    steps = torch.linspace(-1, 1, side, device=images.device, dtype=images.dtype)
    x, y = steps * (1 - 1 / width), steps[:, None] * (1 - 1 / height)
    points = matrix[:, :, 0] * x + matrix[:, :, 1] * y + matrix[:, :, 2]  # (B, 2, side, side)
    points = points + settings.elastic * torch.randn_like(points)
    grid = F.interpolate(points, (height, width), mode="bilinear", align_corners=True)
    return grid.permute(0, 2, 3, 1)


def _mean_3x3(images: Tensor) -> Tensor:
    """Average over 3x3 windows, several times faster on a CPU than `avg_pool2d`."""
    padded = F.pad(images, [1, 1, 1, 1])
    rows = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    return (rows[..., :-2, :] + rows[..., 1:-1, :] + rows[..., 2:, :]) / 9


def _shift_by_pixels(images: Tensor, limit: int) -> Tensor:
    batch, _, height, width = images.shape
    windows = F.pad(images, [limit] * 4).unfold(2, height, 1).unfold(3, width, 1)
    top, left = torch.randint(2 * limit + 1, (2, batch), device=images.device)
    return windows[torch.arange(batch, device=images.device), :, top, left]
