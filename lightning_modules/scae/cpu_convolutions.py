"""The published part encoder's convolutions with fewer products, for a CPU.

Both forms hold for unpadded 3x3 kernels, each followed by a ReLU.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KERNEL = 3
# With more ink, the overlapping patches take more memory than the maps that they replace.
MOST_INKED_SHARE = 0.5
PATCHES_IN_CACHE = 512
# Winograd's transforms and their rounding errors grow quickly with the side of a map.
LARGEST_WINOGRAD_SIDE = 9


def convolve(layers: Sequence[nn.Conv2d], images: Tensor) -> Tensor:
    """Each layer and a ReLU in turn. `images` get no gradient where they are black."""
    maps = images
    if len(layers) > 1 and (inked := _on_inked_patches(layers[0], layers[1], images)) is not None:
        maps, layers = inked, layers[2:]
    precise = images.element_size() >= 4 and not torch.is_autocast_enabled("cpu")
    for layer in layers:
        small = layer.stride == (1, 1) and max(maps.shape[2:]) <= LARGEST_WINOGRAD_SIDE
        maps = _by_winograd(layer, maps) if small and precise else layer(maps).relu_()
    return maps


def _on_inked_patches(first: nn.Conv2d, second: nn.Conv2d, images: Tensor) -> Tensor | None:
    """Each output of the second layer sees one patch, and one black patch can stand for all.

    Images with too much ink give None.
    """
    stride = first.stride[0]
    size = KERNEL + stride * (KERNEL - 1)
    patches = _windows(images.permute(0, 2, 3, 1), size, stride * second.stride[0])
    grid, patches = patches.shape[:3], patches.flatten(0, 2)
    inked = patches.flatten(1).any(1)
    if inked.sum() > MOST_INKED_SHARE * len(patches):
        return None

    distinct = torch.cat([patches.new_zeros(1, *patches.shape[1:]), patches[inked]])
    # A column of ones takes the bias into the product, which saves a pass over its large result.
    windows = F.pad(_windows(distinct, KERNEL, stride).flatten(3), [0, 1], value=1)
    assert first.bias is not None
    first_weight, second_weight = torch.cat([_matrix(first).T, first.bias[None]]), _matrix(second)
    outputs = []
    for some in windows.split(PATCHES_IN_CACHE):
        hidden = (some.flatten(0, 2) @ first_weight).relu_().view(len(some), -1)
        outputs.append(F.linear(hidden, second_weight, second.bias).relu_())
    row_of_patch = inked.cumsum(0) * inked
    return F.embedding(row_of_patch.view(grid), torch.cat(outputs)).permute(0, 3, 1, 2)


def _windows(images: Tensor, size: int, stride: int) -> Tensor:
    """(B, H, W, C) -> (B, rows, columns, size, size, C)."""
    return images.unfold(1, size, stride).unfold(2, size, stride).permute(0, 1, 2, 4, 5, 3)


def _matrix(layer: nn.Conv2d) -> Tensor:
    return layer.weight.permute(0, 2, 3, 1).flatten(1)


def _by_winograd(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """With a whole map as one tile, a layer mixes channels once for each input pixel, and not nine
    times for each output pixel (Lavin and Gray, 2016)."""
    height, width = maps.shape[2:]
    of_maps, of_kernels, of_products = (
        torch.kron(rows, columns).to(maps)
        for rows, columns in zip(_transforms(height), _transforms(width), strict=True)
    )
    inputs = _each(of_maps, maps.permute(0, 2, 3, 1).flatten(1, 2))  # (B, points, in)
    kernels = _each(of_kernels, layer.weight.permute(1, 2, 3, 0).flatten(1, 2).contiguous())
    products = inputs.transpose(0, 1) @ kernels.transpose(0, 1)  # (points, B, out)
    assert layer.bias is not None
    outputs = (_each(of_products, products.transpose(0, 1)) + layer.bias).relu_()
    return outputs.unflatten(1, (height - KERNEL + 1, -1)).permute(0, 3, 1, 2)


def _each(matrix: Tensor, stack: Tensor) -> Tensor:
    """`matrix @ stack`, which would copy the stack to make one wide and slower product."""
    return torch.bmm(matrix.expand(len(stack), -1, -1), stack)


@cache
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook's matrices along one axis, for the input, the kernel and the products.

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
