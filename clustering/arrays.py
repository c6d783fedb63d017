"""Conversions and checks for features, which come as a tensor or as a NumPy array."""

from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = TypeVar("Array", Tensor, NDArray[Any])


def as_tensor(features: Array) -> Tensor:
    """Convert features to a tensor, which shares an array's memory where PyTorch can."""
    if isinstance(features, Tensor):
        return features
    return torch.from_numpy(np.require(features, np.float32, ["C_CONTIGUOUS", "WRITEABLE"]))


def like(features: Array, result: Tensor) -> Array:
    """Return `result` as the same kind of array as `features`."""
    if isinstance(features, Tensor):
        return result
    return result.cpu().numpy()


def on_cuda_or_host(tensor: Tensor) -> Tensor:
    """Move a tensor to the CPU, unless it is on CUDA. Apple's MPS lacks float64, for one."""
    return tensor if tensor.is_cuda else tensor.cpu()


def check_features(features: Tensor) -> None:
    """Refuse features that are not (images, D), or not finite."""
    if features.ndim != 2 or not features.shape[1]:
        raise ValueError(f"features must have the shape (images, D), not {tuple(features.shape)}")
    if len(features) and not all(end.isfinite() for end in features.aminmax()):
        raise ValueError("the features hold NaN or infinity")


def largest_first(members: NDArray[np.int64]) -> NDArray[np.int64]:
    """Renumber groups by falling size."""
    return (-np.bincount(members)).argsort(kind="stable").argsort()[members]
