"""The options, launcher and elementary functions that the Numba kernels share.

The functions are our own, since a call to libm would stop a loop from vectorising.
"""

import math
import threading
from typing import Any

import numba
import numpy as np
import torch
from numba import float32, int32, njit
from numba.extending import intrinsic


def _can_cache() -> bool:
    """Whether Numba has a place for compiled code, beside this file or in the user's home."""
    try:
        njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


# Reordered sums vectorise. NaN keeps its meaning, which plain `fastmath=True` would give up.
OPTIONS: dict[str, Any] = {
    "cache": _can_cache(),
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
# Left as calls, steps run as one copy when freshly compiled and as another when read from the
# cache. The copies order their sums differently, so a first run would differ from every later one.
step = njit(forceinline=True, **OPTIONS)
_ONE_CALLER = threading.Lock()


@intrinsic
def _bits_to_float(_typing_context: Any, _bits: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(float32))

    return float32(int32), generate


@njit(inline="always", **OPTIONS)
def exp(x: float) -> float:
    """The exponential function, to float32 precision for |x| < 87."""
    in_base_two = x * float32(1 / math.log(2))
    whole = np.floor(in_base_two + float32(0.5))
    rest = (in_base_two - whole) * float32(math.log(2))
    series = float32(1 / 120) + rest * float32(1 / 720)
    series = float32(1 / 6) + rest * (float32(1 / 24) + rest * series)
    series = float32(1) + rest * (float32(1) + rest * (float32(0.5) + rest * series))
    return series * _bits_to_float(int32((int32(whole) + 127) << 23))


@step
def sigmoid(x: float) -> float:
    x = float32(-60) if x < -60 else x
    x = float32(60) if x > 60 else x
    return float32(1) / (float32(1) + exp(-x))


@step
def cos_and_sin(turns: float) -> tuple[float, float]:
    """The cosine and the sine of 2 pi `turns`, by the series for half of the angle."""
    x = (turns - np.floor(turns + float32(0.5))) * float32(math.pi)
    sin = cos = float32(1)
    for n in 10, 8, 6, 4, 2:
        sin = float32(1) - sin * x * x * float32(1 / (n * (n + 1)))
    for n in 12, 10, 8, 6, 4, 2:
        cos = float32(1) - cos * x * x * float32(1 / (n * (n - 1)))
    sin *= x
    return cos * cos - sin * sin, float32(2) * sin * cos


def launch(kernel: Any, *arguments: Any) -> None:
    """Run a parallel kernel on tensors, with as many threads as PyTorch uses."""
    arrays = [value.detach().numpy() if torch.is_tensor(value) else value for value in arguments]
    with _ONE_CALLER:  # Numba's pool of threads takes no more
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        kernel(*arrays)
        if torch.get_num_threads() != threads:  # Numba's start-up resets the shared OpenMP pool
            torch.set_num_threads(threads)
