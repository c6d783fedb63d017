"""The ways in which a network can run: in evaluation mode, at another precision, or compiled."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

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


@contextmanager
def single_threaded_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Give threads in each of which PyTorch computes on one core, and so waits for no other."""
    usual = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(usual)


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


def has_bfloat16_units() -> bool:
    """Return whether the processor computes fast in bfloat16.

    Arm's flag `bf16` does not count: it promises the instructions, and no fast units.
    """
    units = torch.cpu.get_capabilities()
    return any(units.get(name) for name in ("avx512_bf16", "amx_bf16"))


def compile_losses(method: nn.Module, **options: Any) -> None:
    """Replace a method's `losses` by a compiled one. Its `embed` and its weights' names stay."""
    from torch._inductor import config

    compiled: Callable[..., dict[str, Tensor]] = torch.compile(type(method).losses, **options)  # type: ignore[attr-defined]

    def losses(batch: Any) -> dict[str, Tensor]:
        torch.compiler.cudagraph_mark_step_begin()
        # With PyTorch's own random numbers, a compiled step can be checked against a plain one.
        with config.patch(fallback_random=True):
            return compiled(method, batch)

    vars(method)["losses"] = losses
