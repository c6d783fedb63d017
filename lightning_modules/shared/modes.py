"""Context managers that set a network's evaluation mode, or the precision of its arithmetic."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn


@contextmanager
def evaluation_mode(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """Turns autocast off on the device that holds `like`."""
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


def half_precision_if_fast(device: torch.device) -> AbstractContextManager[object]:
    """Autocast, where it gains time. A processor that only emulates bfloat16 is slowed by it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16 if native else torch.float16)
    fast = device.type == "cpu" and has_bfloat16_units()
    return torch.autocast("cpu", torch.bfloat16) if fast else nullcontext()


def integers_are_fast(device: torch.device) -> bool:
    """Whether 8-bit products gain time. With AMX, bfloat16 is so fast that they do not."""
    units = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(units.get("avx512_vnni")) and not units.get("amx_bf16")


def has_bfloat16_units() -> bool:
    """Arm's flag `bf16` does not count: it promises the instructions, and no fast units."""
    units = torch.cpu.get_capabilities()
    return any(units.get(name) for name in ("avx512_bf16", "amx_bf16"))
