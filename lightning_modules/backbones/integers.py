"""Computes a frozen transformer's products in 8-bit integers, twice as fast on x86 as bfloat16.

Each token and each row of weights has a scale of its own. With one for a whole tensor, the few
tokens that hold huge values would leave no levels for the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import float32, njit
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from lightning_modules.shared.kernels import OPTIONS, sigmoid

_rounded_weights = WeakTensorKeyDictionary()


class IntegerProducts(TorchFunctionMode):
    """A context in which linear layers compute in 8 bits, for inference only.

    Like autocast, it holds in one thread and leaves the network as it is.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.linear and args[0].ndim == 3 and args[0].shape[1] > 1:
            return _linear(*args, **kwargs)
        if function is F.gelu and kwargs.get("approximate") == "tanh":
            result = torch.empty(args[0].shape)
            _gelu(args[0].reshape(-1).numpy(), result.view(-1).numpy())
            return result
        return function(*args, **kwargs)


def _linear(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight not in _rounded_weights:
        _rounded_weights[weight] = _rounded(weight.detach())
    (rows, row_scales), (columns, column_scales) = _rounded(tokens), _rounded_weights[weight]
    sums = torch._int_mm(rows, columns.T).numpy()
    offsets = np.zeros_like(column_scales) if bias is None else bias.detach().numpy()
    _rescale(sums, row_scales, column_scales, offsets)
    return torch.from_numpy(sums.view(np.float32)).view(*tokens.shape[:-1], -1)


def _rounded(values: Tensor) -> tuple[Tensor, np.ndarray]:
    rows = values.flatten(0, -2).contiguous()
    scales = torch.maximum(rows.amax(1), -rows.amin(1)).div_(127).clamp_(min=1e-30).numpy()
    levels = np.empty(rows.shape, np.int8)
    _round(rows.numpy(), scales, levels)
    return torch.from_numpy(levels), scales


@njit(nogil=True, **OPTIONS)
def _round(rows: np.ndarray, scales: np.ndarray, levels: np.ndarray) -> None:
    for row in range(len(rows)):
        values, result, factor = rows[row], levels[row], float32(1) / scales[row]
        for place in range(len(values)):
            result[place] = np.int32(np.rint(values[place] * factor))


@njit(nogil=True, **OPTIONS)
def _rescale(sums: np.ndarray, rows: np.ndarray, columns: np.ndarray, offsets: np.ndarray) -> None:
    """Turn the integer sums into floats, in place."""
    for row in range(len(rows)):
        values = sums[row].astype(np.float32)
        result, scale = sums[row].view(np.float32), rows[row]
        for column in range(len(columns)):
            result[column] = values[column] * scale * columns[column] + offsets[column]


@njit(nogil=True, **OPTIONS)
def _gelu(values: np.ndarray, result: np.ndarray) -> None:
    """GELU by its tanh formula. PyTorch's own would take a fifth of the time that is left."""
    for place in range(len(values)):
        x = values[place]
        result[place] = x * sigmoid(x * (float32(1.5957691) + float32(0.0713548) * x * x))
