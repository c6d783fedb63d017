"""Compiles a method's augmentation, networks and losses as one function."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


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
