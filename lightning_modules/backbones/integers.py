"""Computes a frozen transformer's products in 8-bit integers, with ONNX Runtime's kernels.

A few tokens and a few channels hold huge values, which would leave no levels for the rest. So each
token and each row of weights has a scale of its own, and the channels are first mixed by a Hadamard
matrix, as in QuaRot (Ashkboos et al. 2024). That matrix is orthogonal, and so changes no product.
"""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import onnx
import torch
from scipy.linalg import hadamard
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from lightning_modules.shared.modes import single_threaded_pool

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else it reports to its makers when imported
import onnxruntime

MIXED_CHANNELS = 32
WEIGHT_LEVELS = 64  # AVX2 adds pairs of products in 16 bits, which larger weights would overflow
HEADER = '<ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]>'
LINEAR = """
linear (float[rows, inputs] x) => (float[rows, outputs] y)
<int64[1] across = {1}, float top = {127}, float one = {1},
 float least = {1e-30}, uint8 zero = {128}>
{
    count = Shape <end = 1> (x)
    shape = Shape (x)
    blocks = Reshape (x, block_shape)
    mixed_blocks = MatMul (blocks, mixing)
    mixed = Reshape (mixed_blocks, shape)
    sizes = Abs (mixed)
    largest = ReduceMax (sizes, across)
    exact_scales = Div (largest, top)
    scales = Max (exact_scales, least)
    row_scales = Squeeze (scales, across)
    zeros = Expand (zero, count)
    levels = QuantizeLinear <axis = 0> (mixed, row_scales, zeros)
    sums = com.microsoft.MatMulIntegerToFloat (levels, weights, one, weight_scales, zero)
    products = Mul (sums, scales)
    y = Add (products, bias)
}
"""
GELU = 'gelu (float[rows, n] x) => (float[rows, n] y) { y = Gelu <approximate = "tanh"> (x) }'

_layers = WeakTensorKeyDictionary()  # a session for each linear layer, by its weights


def in_integers(network: Callable[[Tensor], Tensor], batches: Sequence[Tensor]) -> Tensor:
    """Run a network in 8 bits on each batch, on all of PyTorch's threads, and join the rows."""

    def outputs_of(batch: Tensor) -> Tensor:
        with torch.no_grad(), IntegerProducts():
            return network(batch)

    if (threads := torch.get_num_threads()) == 1:
        return torch.cat(list(map(outputs_of, batches)))
    with single_threaded_pool(threads) as pool:
        return torch.cat(list(pool.map(outputs_of, batches)))


class IntegerProducts(TorchFunctionMode):
    """A context in which linear layers compute in 8 bits, for inference on the CPU only.

    Like autocast, it holds in one thread and leaves the network as it is.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.linear and args[0].ndim == 3 and args[0].shape[1] > 1:
            return _linear(*args, **kwargs)
        if function is F.gelu and kwargs.get("approximate") == "tanh":  # PyTorch's own is slow
            return _run(_gelu(), args[0])
        return function(*args, **kwargs)


def _linear(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight not in _layers:
        _layers[weight] = _rounded_layer(weight.detach(), bias)
    return _run(_layers[weight], tokens)


def _rounded_layer(weight: Tensor, bias: Tensor | None) -> onnxruntime.InferenceSession:
    width = math.gcd(MIXED_CHANNELS, weight.shape[1])
    mixing = torch.tensor(hadamard(width) / math.sqrt(width), dtype=torch.float32)
    mixed = (weight.reshape(-1, width) @ mixing).view(weight.shape)
    scales = (mixed.abs().amax(1) / WEIGHT_LEVELS).clamp(min=1e-30)
    return _session(
        LINEAR,
        block_shape=torch.tensor([-1, width]),
        mixing=mixing,
        weights=(mixed / scales[:, None]).round().to(torch.int8).T,
        weight_scales=scales,
        bias=torch.zeros_like(scales) if bias is None else bias.detach(),
    )


@cache
def _gelu() -> onnxruntime.InferenceSession:
    return _session(GELU)


def _session(graph: str, **constants: Tensor) -> onnxruntime.InferenceSession:
    model = onnx.parser.parse_model(HEADER + graph)
    for name, values in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.numpy(), name))
    options = onnxruntime.SessionOptions()
    # Else each of a hundred sessions would keep threads and memory of its own.
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def _run(session: onnxruntime.InferenceSession, tokens: Tensor) -> Tensor:
    [outputs] = session.run(None, {"x": tokens.reshape(-1, tokens.shape[-1]).numpy(force=True)})
    return torch.from_numpy(outputs).view(*tokens.shape[:-1], -1)
