"""Context managers that set a network's evaluation mode, or the precision of its arithmetic."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn


@contextmanager
def evaluation_mode(network: nn.Module) -> Iterator[None]:
    """Put a network in evaluation mode, and then give each layer its own mode back.

    `train()` would also wake the layers that their owner froze.
    """
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """Turn autocast off on the device of `like`. Likelihoods and similarities need float32."""
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


def half_precision_if_fast(device: torch.device) -> AbstractContextManager[object]:
    """Turn autocast on where it gains time. A processor that emulates bfloat16 is slowed."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16 if native else torch.float16)
    fast = device.type == "cpu" and has_bfloat16_units()
    return torch.autocast("cpu", torch.bfloat16) if fast else nullcontext()


def integers_are_fast(device: torch.device) -> bool:
    """Return whether 8-bit products gain time. With AMX, bfloat16 is faster still."""
    units = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(units.get("avx512_vnni")) and not units.get("amx_bf16")


def has_bfloat16_units() -> bool:
    """Return whether the processor computes fast in bfloat16.

    Arm's flag `bf16` does not count: it promises the instructions, and no fast units.
    """
    units = torch.cpu.get_capabilities()
    return any(units.get(name) for name in ("avx512_bf16", "amx_bf16"))
