"""SimCLR's changes of colour and sharpness, drawn anew for each image of a batch.

Images are (B, 1 or 3, H, W) in [0, 1]. Each change follows torchvision's definition, but
torchvision's own functions take one strength for a whole batch.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

LUMA = 0.2989, 0.587, 0.114
BLUR_WIDTH = 0.1  # of the image's side


def uniform(images: Tensor, low: float, high: float) -> Tensor:
    """Draw one number for each image, (B, 1, 1, 1)."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)


def for_share(share: float, changed: Tensor, images: Tensor) -> Tensor:
    """Take `changed` for about that share of the images, and `images` for the others."""
    if share == 1:
        return changed.expand_as(images)
    return changed.where(uniform(images, 0, 1) < share, images)


def luma(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.split(1, dim=1)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def blend(images: Tensor, other: Tensor | float, factor: Tensor) -> Tensor:
    """Mix the images with `other`. A factor of 0 gives `other`, and 1 gives the images."""
    return (other + factor * (images - other)).clamp(0, 1)


def jitter_colours(
    images: Tensor, brightness: float, contrast: float, saturation: float, hue: float
) -> Tensor:
    """Change brightness, contrast, saturation and hue, in a random order for each image."""
    limits = brightness, contrast, saturation
    factors = torch.cat([uniform(images, max(0, 1 - limit), 1 + limit) for limit in limits], dim=1)
    turns = torch.rand(len(images), 4, 1, 1, device=images.device)
    turns_of_blends, kinds = turns[:, :3].sort(dim=1)
    factors, early = factors.gather(1, kinds), turns_of_blends < turns[:, 3:]
    if not hue or images.shape[1] == 1:
        return _blend_in_order(images, kinds, factors)
    # The hue is by far the dearest, so it is shifted once, between two passes over the others.
    images = _blend_in_order(images, kinds, factors.where(early, 1))
    images = shift_hue(images, uniform(images, -hue, hue))
    return _blend_in_order(images, kinds, factors.where(~early, 1))


def shift_hue(images: Tensor, turn: Tensor) -> Tensor:
    """Turn the hue by a share of the colour circle, at the same saturation and value."""
    red, green, blue = images.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    green_or_blue = torch.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    sextant = torch.where(red == value, green - blue, green_or_blue) / chroma.where(chroma > 0, 1)
    places = torch.cat([sextant + 6 * turn + offset for offset in (5, 3, 1)], dim=1) % 6
    return value - chroma * places.minimum(4 - places).clamp(0, 1)


def gaussian_blur(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur each image by its own `sigma`, over a tenth of each side, with reflected edges."""
    for axis in 2, 3:
        side = images.shape[axis]
        reach = min(max(1, int(BLUR_WIDTH * side / 2)), side - 1)
        offsets = torch.arange(-reach, reach + 1, device=images.device).view(1, -1, 1, 1)
        weights = (-0.5 * (offsets / sigma).square()).softmax(1).to(images.dtype)
        margins = [0, 0, reach, reach] if axis == 2 else [reach, reach, 0, 0]
        padded = F.pad(images, margins, mode="reflect")
        images = torch.zeros_like(images)
        for start, weight in enumerate(weights.split(1, dim=1)):
            images = images.addcmul(weight, padded.narrow(axis, start, side))
    return images


def solarise(images: Tensor, threshold: Tensor | float = 0.5) -> Tensor:
    return images.where(images < threshold, 1 - images)


def _blend_in_order(images: Tensor, kinds: Tensor, factors: Tensor) -> Tensor:
    """Change brightness, contrast and saturation by blends with black, mean grey and grey."""
    for kind, factor in zip(kinds.split(1, dim=1), factors.split(1, dim=1), strict=True):
        grey = luma(images)
        other = (kind == 1) * grey.mean((2, 3), keepdim=True) + (kind == 2) * grey
        images = blend(images, other, factor)
    return images
