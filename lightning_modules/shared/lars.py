"""Layer-wise adaptive rate scaling (You, Gitman and Ginsburg 2017), as SimCLR and BYOL use it."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

TRUST = 0.001


class LARS(Optimizer):
    """SGD whose step for each weight matrix is in proportion to that matrix's norm.

    Biases and batch norm's parameters are neither scaled nor decayed.
    """

    def __init__(
        self, parameters: ParamsT, lr: float, momentum: float, weight_decay: float
    ) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._update(weight, group)
        return loss

    def _update(self, weight: Any, group: dict[str, Any]) -> None:
        change = weight.grad
        if weight.ndim > 1:
            change = change + group["weight_decay"] * weight
            size, length = weight.norm(), change.norm()
            change = change * (TRUST * size / length).where((size > 0) & (length > 0), 1)
        if not (state := self.state[weight]):
            state["velocity"] = torch.zeros_like(weight)
        weight.sub_(group["lr"] * state["velocity"].mul_(group["momentum"]).add_(change))
