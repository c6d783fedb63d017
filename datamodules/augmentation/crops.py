"""Random boxes in a batch of images: the resized crop, and Cutout."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

ATTEMPTS = 10


def draw_crops(images: Tensor, area: tuple[float, float], aspect: tuple[float, float]) -> Tensor:
    """Draw boxes as torchvision does: top, left, height and width in whole pixels, (4, B).

    A box that does not fit is drawn again. If none does, the largest central one is taken.
    """
    count, _, height, width = images.shape
    draws = torch.rand(2, count, ATTEMPTS, device=images.device)
    pixels = height * width * (area[0] + (area[1] - area[0]) * draws[0])
    ratio = aspect[0] * (math.log(aspect[1] / aspect[0]) * draws[1]).exp()
    heights, widths = (pixels / ratio).sqrt().round(), (pixels * ratio).sqrt().round()
    fits = (heights >= 1) & (heights <= height) & (widths >= 1) & (widths <= width)
    found, first = fits.any(1), fits.float().argmax(1, keepdim=True)
    central = min(height, round(width / aspect[0])), min(width, round(height * aspect[1]))
    corners, sides = [], []
    for drawn, largest, side in zip((heights, widths), central, (height, width), strict=True):
        sides.append(drawn.gather(1, first)[:, 0].where(found, max(1, largest)))
        room = side - sides[-1]
        corners.append((torch.rand_like(room) * (room + 1)).where(found, room / 2).floor())
    return torch.stack(corners + sides)


def resized_crop(images: Tensor, boxes: Tensor) -> Tensor:
    """Cut out each image's box, and enlarge it bilinearly to the whole image's size."""
    top, left, heights, widths = boxes
    y, x = _samples(top, heights, images.shape[2]), _samples(left, widths, images.shape[3])
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1)
    return F.grid_sample(images, grid.to(images.dtype), padding_mode="border", align_corners=False)


def cutout(images: Tensor, largest: float) -> Tensor:
    """Fill a square with the image's mean colour. Its side is up to this share of the image's."""
    centre_y, centre_x, size = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    y, x = ((torch.arange(side, device=images.device) + 0.5) / side for side in images.shape[2:])
    inside = (y[:, None] - centre_y).abs().maximum((x - centre_x).abs()) < size * largest / 2
    return images.mean((2, 3), keepdim=True).where(inside, images)


def _samples(start: Tensor, length: Tensor, side: int) -> Tensor:
    """Compute where each pixel along one axis reads from, in [-1, 1] and within the box."""
    centres = (torch.arange(side, device=start.device) + 0.5) * length[:, None] / side
    within = centres.clamp_min(0.5).minimum(length[:, None] - 0.5)
    return 2 * (start[:, None] + within) / side - 1
