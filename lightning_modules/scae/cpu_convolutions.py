"""The published part encoder's convolutions with fewer products, for a CPU.

Both forms hold for unpadded 3x3 kernels, each followed by a ReLU.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KERNEL = 3
# With more ink, PyTorch's own convolutions are as fast.
MOST_INKED_SHARE = 0.5
# Winograd's transforms and their rounding errors grow quickly with the side of a map.
LARGEST_WINOGRAD_SIDE = 9


def convolve(layers: Sequence[nn.Conv2d], images: Tensor) -> Tensor:
    """Apply each layer and a ReLU in turn. `images` get no gradient where they are black."""
    maps = images
    if len(layers) > 1 and (inked := _on_ink(layers[0], layers[1], images)) is not None:
        maps, layers = inked, layers[2:]
    precise = images.element_size() >= 4 and not torch.is_autocast_enabled("cpu")
    for layer in layers:
        small = layer.stride == (1, 1) and max(maps.shape[2:]) <= LARGEST_WINOGRAD_SIDE
        maps = _by_winograd(layer, maps) if small and precise else layer(maps).relu_()
    return maps


def _on_ink(first: nn.Conv2d, second: nn.Conv2d, images: Tensor) -> Tensor | None:
    """Apply two layers, computing only the windows that hold ink; None if too many do.

    The result is the output for a black image, plus what each inked window changes in it.
    """
    stride = second.stride[0]
    windows = images.unfold(2, KERNEL, first.stride[0]).unfold(3, KERNEL, first.stride[0])
    windows = windows.permute(2, 3, 0, 1, 4, 5).flatten(3)  # (rows, columns, B, values)
    inked = windows.abs().sum(-1) != 0
    if inked.sum() > MOST_INKED_SHARE * inked.numel():
        return None

    assert first.bias is not None
    black, batch = first.bias.relu(), len(images)
    height, width = ((side - KERNEL) // stride + 1 for side in inked.shape[:2])
    spill = height * width * batch  # the row that takes what falls outside the output
    outputs = F.linear(black, second.weight.sum((2, 3)), second.bias).expand(spill + 1, -1).clone()
    # A window's place within the stride decides which of the kernel's taps read it.
    for row, column in product(range(min(stride, KERNEL)), repeat=2):
        some = slice(row, None, stride), slice(column, None, stride)
        y, x, image = inked[some].nonzero(as_tuple=True)
        change = F.linear(windows[some][y, x, image], first.weight.flatten(1), first.bias)
        taps = second.weight.permute(2, 3, 0, 1)[some]  # (rows, columns, out, in)
        y = y[:, None, None] - torch.arange(taps.shape[0])[:, None]
        x = x[:, None, None] - torch.arange(taps.shape[1])
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        targets = ((y * width + x) * batch + image[:, None, None]).where(inside, spill)
        added = F.linear(change.relu_() - black, taps.flatten(0, 2))
        outputs.index_add_(0, targets.flatten(), added.view(-1, second.out_channels))
    return outputs.relu_().split(spill)[0].view(height, width, batch, -1).permute(2, 3, 0, 1)


def _by_winograd(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """Apply a layer and a ReLU by Winograd's algorithm (Lavin and Gray, 2016).

    With a whole map as one tile, channels are mixed once for each input pixel, and not nine times
    for each output pixel.
    """
    of_maps, of_kernels, of_products = zip(*map(_transforms, maps.shape[2:]), strict=True)
    inputs = _along_both_axes(of_maps, maps.permute(2, 3, 0, 1))  # (height, width, B, in)
    kernels = _along_both_axes(of_kernels, layer.weight.permute(2, 3, 1, 0))
    assert layer.bias is not None
    outputs = _along_both_axes(of_products, inputs @ kernels) + layer.bias
    return outputs.relu_().permute(2, 3, 0, 1)


def _along_both_axes(matrices: Sequence[Tensor], grid: Tensor) -> Tensor:
    """Multiply the first axis of `grid` by one matrix, and the second by the other."""
    rows, columns = (matrix.to(grid) for matrix in matrices)
    half = (rows @ grid.flatten(1)).view(len(rows), grid.shape[1], -1)
    return torch.bmm(columns.expand(len(rows), -1, -1), half).unflatten(2, grid.shape[2:])


@cache
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Build Toom-Cook's matrices along one axis, for the input, the kernel and the products.

    The points are spread evenly over the projective line, which keeps rounding errors small.
    """
    angles = torch.arange(side, dtype=torch.float64)[:, None] * math.pi / side

    def evaluation(terms: int) -> Tensor:
        powers = torch.arange(terms)
        return angles.sin() ** powers * angles.cos() ** powers.flip(0)

    return (
        evaluation(side).inverse().T.contiguous(),
        evaluation(KERNEL),
        evaluation(side - KERNEL + 1).T.contiguous(),
    )
