"""RMSprop as TensorFlow has it, which the published SCAE was trained with."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from lightning_modules.shared.kernels import OPTIONS, launch

Floats = NDArray[np.float32]

DECAY = 0.9
# From this size on, memory is the cost on a CPU, and one pass over it is worth a kernel's call.
LARGE = 100_000


class TensorFlowRMSprop(Optimizer):
    """RMSprop with epsilon inside the root and a mean square that starts at 1.

    It is built from the parameters and a dictionary of `lr`, `momentum`, `eps` and `weight_decay`.
    Unlike timm's `RMSpropTF`, it updates a large tensor on a CPU in one pass over its memory.
    """

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            settings, rest = [group[key] for key in ("lr", "momentum", "eps", "weight_decay")], []
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not (state := self.state[weight]):
                    state["mean_square"] = torch.ones_like(weight)
                    state["velocity"] = torch.zeros_like(weight)
                tensors = weight, weight.grad, state["mean_square"], state["velocity"]
                if all(map(_suits_kernel, tensors)):
                    flat = (tensor.view(-1) for tensor in tensors)
                    launch(_in_one_pass, *flat, np.array(settings, np.float32))
                else:
                    rest.append(tensors)
            if rest:
                self._update(group, *zip(*rest, strict=True))
        return loss

    @torch.no_grad()
    def _update(self, group: dict[str, Any], *tensors: Any) -> None:
        """Update all tensors at once, since on a GPU a launch costs more than its arithmetic."""
        parameters, grads, squares, velocities = tensors
        if group["weight_decay"]:
            grads = torch._foreach_add(grads, parameters, alpha=group["weight_decay"])
        torch._foreach_mul_(squares, DECAY)
        torch._foreach_addcmul_(squares, grads, grads, value=1 - DECAY)
        scales = torch._foreach_add(squares, group["eps"])
        torch._foreach_rsqrt_(scales)
        torch._foreach_mul_(velocities, group["momentum"])
        if isinstance(group["lr"], torch.Tensor):  # in a CUDA graph, which cannot read it back
            torch._foreach_mul_(scales, group["lr"])
            torch._foreach_addcmul_(velocities, grads, scales)
        else:
            torch._foreach_addcmul_(velocities, grads, scales, value=group["lr"])
        torch._foreach_sub_(parameters, velocities)


def _suits_kernel(tensor: Tensor) -> bool:
    plain = tensor.is_cpu and tensor.dtype == torch.float32 and tensor.is_contiguous()
    return plain and tensor.numel() >= LARGE


@njit(parallel=True, **OPTIONS)
def _in_one_pass(
    weights: Floats, grads: Floats, squares: Floats, velocities: Floats, settings: Floats
) -> None:
    lr, momentum, eps, weight_decay = settings[0], settings[1], settings[2], settings[3]
    for i in prange(len(weights)):
        grad = grads[i] + weight_decay * weights[i]
        squares[i] = np.float32(DECAY) * squares[i] + np.float32(1 - DECAY) * grad * grad
        velocities[i] = momentum * velocities[i] + lr * grad / np.sqrt(squares[i] + eps)
        weights[i] -= velocities[i]
