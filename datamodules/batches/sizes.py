"""Cuts any number of images into batches that suit a network's forward pass."""

from collections.abc import Iterator
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

# On a CPU, small images stay in the cache, and large ones still fill the matrix products.
PIXELS_AT_ONCE, FEWEST_IMAGES, MOST_PIXELS = 256 * 28 * 28, 32, 2**21
GPU_FACTOR = 4


def images_at_once(height: int, width: int, device: torch.device) -> int:
    pixels = height * width
    on_cpu = max(1, PIXELS_AT_ONCE // pixels, min(FEWEST_IMAGES, MOST_PIXELS // pixels))
    return on_cpu if device.type == "cpu" else GPU_FACTOR * on_cpu


def unit_batches(
    images: NDArray[Any] | Tensor, device: torch.device, dtype: Any = torch.float32
) -> Iterator[Tensor]:
    """Yield (N, C, H, W) images, bytes or floats in [0, 1], as batches in [0, 1] on `device`."""
    are_bytes = _are_bytes(images)
    size = images_at_once(images.shape[2], images.shape[3], device)
    for start in range(0, len(images), size):
        chunk = images[start : start + size]
        batch = chunk if isinstance(chunk, Tensor) else torch.tensor(chunk)
        batch = batch.to(device) if batch.dtype == torch.uint8 else batch  # bytes travel lighter
        batch = batch.to(dtype).to(device)
        yield batch / 255 if are_bytes else batch


def _are_bytes(images: NDArray[Any] | Tensor) -> bool:
    """Whether white is 255, and not 1. Floats may be either, and their range tells which."""
    if images.ndim != 4:
        raise ValueError(f"images must have the shape (N, C, H, W), not {tuple(images.shape)}")
    kind = str(images.dtype).removeprefix("torch.")
    if kind == "uint8":
        return True
    low, high = float(images.min()), float(images.max())
    if "int" not in kind and 0 <= low <= high <= 1:
        return False
    if 0 <= low <= high <= 255 and ("int" in kind or high >= 2):  # less is a 1 that overshot
        return True
    raise ValueError(
        f"images must be bytes, or floats in [0, 1]; these {kind} span {low:g} to {high:g}"
    )
