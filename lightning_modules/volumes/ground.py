"""Tells an object's pixels from the ground's: by a plain ground's colour, or by a learned network.

The network needs no masks. An image's corners are taken for ground, and colours that are far more
frequent in the middle for the objects'. It learns to find shapes of those colours on that ground.
"""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.volumes.projection import cell_centres, counting

FULL_CONTRAST = 0.15  # from the ground, beyond its noise; a pixel that differs so is all object
PLAIN_NOISE = 0.02  # on a plain ground, the usual pixel of a border differs less from its colour
SIDE, BATCH, FACETS = 64, 16, 8
MIDDLE, CORNERS = 0.5, 0.92  # radii within which objects are likely, and beyond which they are not
LEVELS, LIKELIER = 16, 1.5  # of each channel; an object's colour is so much likelier in the middle
FILLED = 0.8  # of the frame's radius, by an object that is framed


def is_plain(images: Tensor) -> bool:
    """Whether most of these images, (N, C, H, W), have a ground of one colour."""
    return bool(_border(images)[1].median() < PLAIN_NOISE)


def plain_masks(images: Tensor, side: int) -> Tensor:
    """Estimate how much of each pixel differs from the border's colour: (B, 1, side, side)."""
    ground, noise = _border(images)
    contrast = reduce(torch.maximum, (images - ground[..., None]).abs().split(1, 1))
    return ((resized(contrast, side, "constant") - 3 * noise) / FULL_CONTRAST).clamp(0, 1)


def resized(images: Tensor, side: int, padding: str = "replicate") -> Tensor:
    """Pad images to a square, and give that `side` pixels."""
    rows, columns = (max(images.shape[2:]) - length for length in images.shape[2:])
    if rows or columns:
        images = F.pad(
            images, [columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2], padding
        )
    if images.shape[-1] == side:
        return images
    return F.interpolate(images, side, mode="bilinear", antialias=True)


def framed(images: Tensor, masks: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Crop square images and their masks about their objects, so that none loses detail."""
    line, weights = cell_centres(masks.shape[-1], masks), masks + 1e-6
    places = torch.stack(torch.meshgrid(line, line, indexing="xy"), -1).flatten(0, 1)
    shares = F.normalize(weights.flatten(1), 1)
    centre = shares @ places
    # A high moment of the distance is nearly the largest, but a stray pixel moves it little.
    reach = 1.25 * (shares * (places - centre[:, None]).square().sum(2) ** 3).sum(1) ** (1 / 6)
    line = cell_centres(side, masks)
    pixels = torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)
    grid = centre[:, None, None] + pixels * (reach / FILLED)[:, None, None, None]
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False), F.grid_sample(
        masks, grid, align_corners=False
    )


class Segmenter(nn.Module):
    """A small U-Net that gives each pixel's logit of being the object's."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(*_layer(channels, 24, 4, 2), *_layer(24, 24))
        self.coarse = nn.Sequential(
            *_layer(24, 48, 4, 2), *_layer(48, 48), *_layer(48, 48, dilation=2),
            nn.Conv2d(48, 24, 1), nn.Upsample(scale_factor=2),
        )  # fmt: skip
        self.output = nn.Sequential(*_layer(24, 24), nn.Conv2d(24, 4, 1), nn.PixelShuffle(2))
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine((images - 0.5).contiguous(memory_format=torch.channels_last))
        return self.output(fine + self.coarse(fine))

    def masks(self, images: Tensor, side: int) -> Tensor:
        """Estimate how much of each pixel is the object's: (B, 1, side, side)."""
        sure = (2 * self(resized(images, SIDE)).sigmoid() - 0.5).clamp(0, 1)
        return resized(sure, side)

    def lesson(self, images: Tensor, colours: Tensor) -> Tensor:
        """Compute the loss on random shapes that are painted over some of the images.

        Args:
            images: (N, C, SIDE, SIDE).
            colours: For each image, some that its object has: (N, count, C).
        """
        some = images[torch.randint(len(images), (BATCH,))]
        corners = (_radii(some) > CORNERS).to(some).expand(BATCH, 1, -1, -1)
        some, corners = _mirrored_about_a_point(torch.cat([some, corners], 1)).tensor_split([-1], 1)
        palettes = colours[torch.randint(len(colours), (BATCH,))]
        painted, cover = _painted(some, palettes[:, torch.randint(colours.shape[1], (FACETS,))])
        known = (corners > 0) | (cover > 0.9)  # elsewhere, the image's own object may show
        return F.binary_cross_entropy_with_logits(self(painted)[known], cover[known])


def object_colours(images: Tensor, count: int = 64) -> Tensor:
    """Draw colours from each image's middle, the more if corners lack them: (N, count, C)."""
    radii, pixels = _radii(images).flatten(), images.flatten(2).mT
    bins = (pixels * LEVELS).floor().clamp_max(LEVELS - 1) @ LEVELS ** counting(
        images.shape[1], images
    )
    middle, corners = bins[:, radii < MIDDLE].long(), bins[:, radii > CORNERS].long()
    inner, outer = (
        torch.bincount(part.flatten(), minlength=LEVELS ** images.shape[1]) / part.numel()
        for part in (middle, corners)
    )
    weights = (1 - LIKELIER * outer / inner.clamp_min(1e-9)).clamp_min(1e-2).square()
    drawn = torch.multinomial(weights[middle], count, replacement=True)
    return pixels[:, radii < MIDDLE].take_along_dim(drawn[..., None], 1)


def _border(images: Tensor) -> tuple[Tensor, Tensor]:
    """Give the colour of each image's border, (B, C, 1), and its usual deviation, (B, 1, 1, 1)."""
    border = torch.cat([images[:, :, 0], images[:, :, -1], images[..., 0], images[..., -1]], 2)
    ground = border.median(2, keepdim=True).values
    return ground, (border - ground).abs().amax(1).median(1).values[:, None, None, None]


def _layer(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1
) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation, dilation, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _radii(like: Tensor) -> Tensor:
    line = cell_centres(SIDE, like)
    return torch.hypot(line, line[:, None])


def _mirrored_about_a_point(images: Tensor) -> Tensor:
    """Shift the images, and mirror what leaves the frame, so that corners come to lie anywhere."""
    tiled = F.pad(images, [SIDE // 2] * 4, "reflect")
    corners = torch.randint(SIDE, (len(images), 2)).tolist()
    return torch.stack(
        [one[:, y : y + SIDE, x : x + SIDE] for one, (y, x) in zip(tiled, corners, strict=True)]
    )


def _painted(images: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    """Paint a slab, a rod or an oval in each colour, (B, FACETS, C). Also give their cover."""
    x, y, angle, slant, length, width, kind, grain = torch.rand(8, *colours.shape[:2], 1, 1, 1).to(
        images
    )
    line, angle = counting(SIDE, images), angle * math.pi
    x, y = line - SIDE * (0.15 + 0.7 * x), line[:, None] - SIDE * (0.15 + 0.7 * y)
    across = y * angle.cos() - x * angle.sin()
    along = x * angle.cos() + y * angle.sin() + (slant - 0.5) * across
    length, width = 4 + 14 * length, 0.4 + 12 * width**4
    slab = torch.maximum(along.abs() - length, across.abs() - width)
    oval = (torch.hypot(along / length, across / (2 + width)) - 1) * torch.minimum(
        length, 2 + width
    )
    covers = (0.5 - oval.where(kind < 0.2, slab)).clamp(0, 1)
    shading = 1 + 0.4 * grain**3 * (along / length + 0.3 * torch.randn_like(images[:, None, :1]))
    for cover, paint in zip(
        covers.unbind(1), (colours[..., None, None] * shading).unbind(1), strict=True
    ):
        images = images.lerp(paint.clamp(0, 1), cover)
    return images, 1 - (1 - covers).prod(1)
