"""`Preparation.pixels` for a whole batch, as tensor operations that `torch.export` can follow.

No shape depends on the data: where the original cuts a picture, this masks it, and it resamples
by matrices that hold the weights of Pillow's filters. It leaves out Pillow's rounding to bytes.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional as F

from datamodules.preparation import DRAWING_SIDE, Preparation, drawings
from datamodules.preparation.drawings import INK_LEVEL, PLAIN_DEVIATION, STRAY_SHARE
from datamodules.preparation.levels import Levels

LUMA = 0.299, 0.587, 0.114
TINY = 1e-6
# The built-in ones would bind an exported graph to its example's orientation.
_min: Callable[..., Any] = torch.sym_min
_max: Callable[..., Any] = torch.sym_max


class TensorPreparation(nn.Module):
    """Turns (B, 1 or 3, H, W) bytes, or floats in [0, 1], into a run's pixels in [0, 1].

    A run that was trained on deep photographs takes values of their type on their own scale.
    """

    def __init__(self, preparation: Preparation) -> None:
        super().__init__()
        self.preparation = preparation

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] not in (1, 3):
            raise ValueError(f"images must be (N, 1 or 3, H, W), not {tuple(images.shape)}")
        wanted, sides = self.preparation, tuple(images.shape[2:])
        pixels = _reduced(self._grey_levels(images), _min(*sides) // wanted.working_side)
        drawing, (_, height, width) = wanted.content == "drawings", wanted.shape
        # A comparison of free sizes would bind an exported graph to its outcome.
        has_size = statically_known_true((sides[0] == height) & (sides[1] == width))
        if drawing and not (wanted.framed and has_size):
            return self._drawing(pixels)
        pixels = self._fitted(pixels) / 255
        if drawing:
            light = _quantile(*_border(pixels, _whole(pixels)), 0.5, of_all=True) > 127 / 255
            return torch.where(light[..., None], 1 - pixels, pixels)
        return 1 - pixels if wanted.invert else pixels

    def _grey_levels(self, images: Tensor) -> Tensor:
        floats = images.is_floating_point()
        kind = "float" if floats else str(images.dtype).removeprefix("torch.")
        for levels in self.preparation.levels or ():
            if levels.type == kind:
                return 255 * self._shares(images, levels).float()
        white = 1 if floats else {"bool": 1, "uint16": 2**16 - 1}.get(kind, 255)
        return images.float() * (255 / white)

    def _shares(self, images: Tensor, levels: Levels) -> Tensor:
        """Scale from black and white to [0, 1]. Floats that would be plain use their own range."""
        values = images if images.dtype == torch.float64 else images.float()
        shares = ((values - levels.black) / (levels.white - levels.black)).clamp(0, 1)
        if levels.type != "float" or self.preparation.edition == 1:
            return shares
        (low, high), (darkest, lightest) = _extremes(values), _extremes(shares)
        flattened = (low < high) & (lightest - darkest < 1 / 255)
        stretched = (values - low) / torch.where(flattened, high - low, 1)
        return torch.where(flattened, stretched, shares)

    def _fitted(self, pixels: Tensor) -> Tensor:
        """Resize to the run's shape: all of the picture, or in the first edition its centre."""
        channels, *wanted = self.preparation.shape
        if self.preparation.pad:
            rows, columns = (_max(*pixels.shape[2:]) - side for side in pixels.shape[2:])
            widths = columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2
            pixels = torch.nn.functional.pad(pixels, widths, "replicate")
        scales = [side / count for side, count in zip(pixels.shape[2:], wanted, strict=True)]
        if self.preparation.edition == 1:
            scales = [_min(*scales)] * 2
        matrices = []
        for side, count, scale in zip(pixels.shape[2:], wanted, scales, strict=True):
            start = pixels.new_full((1, 1, 1), (side - count * scale) / 2)
            places = torch.arange(side, device=pixels.device)
            weights = _filter(_triangle, places, start, torch.full_like(start, scale), count)
            matrices.append(weights / weights.sum(-1, keepdim=True))
        pixels = matrices[0] @ pixels @ matrices[1].mT
        if pixels.shape[1] > channels:
            return (pixels * pixels.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
        return pixels.expand(-1, channels, -1, -1)

    def _drawing(self, pixels: Tensor) -> Tensor:
        wanted = self.preparation
        channels, height, width = wanted.shape
        pixels = _reduced(pixels, math.ceil(_max(*pixels.shape[2:]) / (2 * DRAWING_SIDE)))
        ink, sheet = _ink(pixels)
        strongest = ink.amax(1, keepdim=True)
        box, fill = sheet.float(), torch.ones_like(ink[:, 0, 0, 0])
        if wanted.fill:
            sides = sheet[:, 2:] - sheet[:, :2]
            whole = wanted.whole or (0, 0)
            cropped = (sides[:, 0] != whole[0]) | (sides[:, 1] != whole[1])
            box = torch.where(cropped[:, None], _ink_box(strongest[:, 0], box), box)
            fill = torch.where(cropped, wanted.fill, fill)
        left, top, right, bottom = box.unbind(1)
        scale = torch.maximum((right - left) / width, (bottom - top) / height) / fill
        largest = _max(ink.shape[2] / height, ink.shape[3] / width) / (wanted.fill or 1)
        rows = _window((top + bottom) / 2, scale, height, ink.shape[2], largest)
        columns = _window((left + right) / 2, scale, width, ink.shape[3], largest)
        resized = (rows @ (strongest if channels == 1 else ink) @ columns.mT).clamp_min(0)
        resized = resized / resized.amax((1, 2, 3), keepdim=True).clamp_min(TINY)
        return resized.expand(-1, channels, -1, -1)


def _extremes(images: Tensor) -> tuple[Tensor, Tensor]:
    return images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)


def _reduced(pixels: Tensor, factor: int) -> Tensor:
    return F.avg_pool2d(pixels, factor, ceil_mode=True) if factor > 1 else pixels


def _ink(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ink as `ink_of` does, and the paper's box, (B, 4), beyond which there is none."""
    whole = _whole(pixels)
    ink = _against_border(pixels, whole)
    most = ink.amax((1, 2, 3))
    marks = ink.amax(1) > INK_LEVEL * most[:, None, None]
    columns, rows = marks.any(1).int(), marks.any(2).int()
    starts = [lines.argmax(1) + 1 for lines in (columns, rows)]
    ends = [lines.shape[1] - 1 - lines.flip(1).argmax(1) for lines in (columns, rows)]
    large = torch.minimum(columns.sum(1), rows.sum(1)) >= drawings.SMALLEST_PAPER
    paper = torch.where(large[:, None], torch.stack(starts + ends, 1), whole)

    across, down = _within(pixels, paper)
    inside = down[:, :, None] & across[:, None]
    full = (marks & inside).sum((1, 2)) >= drawings.PAPER_SHARE * inside.sum((1, 2))
    on_paper = _against_border(pixels, paper) * inside[:, None]
    edge, valid = _border(pixels, paper)
    deviations = (edge - _quantile(edge, valid, 0.5)).abs().amax(1, keepdim=True)
    clean = _quantile(deviations, valid, 0.9)[:, 0, 0] <= PLAIN_DEVIATION
    taken = large & full & clean & (on_paper.amax((1, 2, 3)) > most / 2)
    ink = torch.where(taken[:, None, None, None], on_paper, ink)
    return ink, torch.where(taken[:, None], paper, whole)


def _against_border(pixels: Tensor, box: Tensor) -> Tensor:
    edge, valid = _border(pixels, box)
    ground = _quantile(edge, valid, 0.5)
    noise = _quantile((edge - ground).abs(), valid, 0.5, of_all=True).clamp_max(PLAIN_DEVIATION)
    return ((pixels - ground[..., None]).abs() - 3 * noise[..., None]).clamp_min(0)


def _ink_box(ink: Tensor, if_blank: Tensor) -> Tensor:
    """Return the box of the ink in (B, H, W), as `ink_box` does."""
    marks = ink * (ink > INK_LEVEL * ink.amax((1, 2), keepdim=True))
    total, edges = marks.sum((1, 2))[:, None], []
    for share in STRAY_SHARE, 1 - STRAY_SHARE:
        for lines in marks.sum(1), marks.sum(2):
            before = lines.cumsum(1) - lines
            edges.append(((share * total - before) / lines.clamp_min(TINY)).clamp(0, 1).sum(1))
    return torch.where(total > 0, torch.stack(edges, 1), if_blank)


def _whole(pixels: Tensor) -> Tensor:
    """Return the box of each whole picture: left, top, right and bottom."""
    zero = torch.zeros_like(pixels[:, 0, 0, 0], dtype=torch.int64)
    return torch.stack([zero, zero, zero + pixels.shape[3], zero + pixels.shape[2]], 1)


def _within(pixels: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
    """Mask the columns, (B, W), and the rows, (B, H), that pass through each box."""
    x, y = (torch.arange(pixels.shape[axis], device=pixels.device) for axis in (3, 2))
    return (x >= box[:, :1]) & (x < box[:, 2:3]), (y >= box[:, 1:2]) & (y < box[:, 3:])


def _border(pixels: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
    """Return the four lines along each box, (B, C, L), and which pixels touch it, (B, 1, L)."""

    def line(planes: Tensor, place: Tensor) -> Tensor:
        index = place[:, None, None, None].expand(-1, planes.shape[1], 1, planes.shape[3])
        return planes.gather(2, index)[:, :, 0]

    left, top, right, bottom = box.unbind(1)
    lines = [line(pixels, top), line(pixels, bottom - 1)]
    lines += [line(pixels.mT, left), line(pixels.mT, right - 1)]
    across, down = _within(pixels, box)
    return torch.cat(lines, 2), torch.cat([across, across, down, down], 1)[:, None]


def _quantile(values: Tensor, valid: Tensor, share: float, of_all: bool = False) -> Tensor:
    """Return a quantile of the valid values of each channel, (B, C, 1), or of all, (B, 1, 1)."""
    valid = valid.expand_as(values)
    if of_all:
        values, valid = values.flatten(1)[:, None], valid.flatten(1)[:, None]
    ranked = values.masked_fill(~valid, math.inf).sort(2).values
    rank = (valid.sum(2, keepdim=True) - 1) * share
    below, above = (ranked.gather(2, place.long()) for place in (rank.floor(), rank.ceil()))
    return below + (above - below) * (rank - rank.floor())


def _window(centre: Tensor, scale: Tensor, count: int, side: int, largest: float) -> Tensor:
    """Build matrices, (B, 1, count, side), that resample a window. No ink lies beyond the side."""
    margin = math.ceil(count * largest / 2) + 2
    places = torch.arange(-margin, side + margin, device=centre.device)
    centre, scale = centre[:, None, None], scale[:, None, None]
    start, end = centre - count * scale / 2, centre + count * scale / 2
    cut = (places >= start.floor() - 1) & (places < end.ceil() + 1)
    weights = _filter(_cubic, places, start, scale, count) * cut
    return (weights / weights.sum(-1, keepdim=True))[:, None, :, margin:-margin]


def _filter(
    kernel: Callable[[Tensor], Tensor], places: Tensor, start: Tensor, scale: Tensor, count: int
) -> Tensor:
    """Weigh each place for each of `count` new pixels, by a kernel that widens when shrinking."""
    centres = start + (torch.arange(count, device=places.device)[:, None] + 0.5) * scale
    return kernel(((places + 0.5 - centres) / scale.clamp_min(1)).abs())


def _triangle(x: Tensor) -> Tensor:
    return (1 - x).clamp_min(0)


def _cubic(x: Tensor) -> Tensor:
    """Evaluate the cubic kernel of Keys (1981), with a = -0.5."""
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    return torch.where(x < 1, near, far * (x < 2))
