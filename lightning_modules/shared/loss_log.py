"""Records a training step's curves, and stops a run whose loss is not finite."""

import math

import torch
from torch import Tensor

STEPS_BETWEEN_CHECKS = 200  # on a GPU, which a check makes wait for the host


class LossLog:
    """The latest step's curves, and the loss terms that are still to be checked."""

    def __init__(self) -> None:
        self.curves: dict[str, Tensor] = {}  # the latest step's
        # Set while a CUDA graph is captured, whose tensors hold no values until a replay.
        self.deferred = False
        self._terms: tuple[list[str], Tensor] = [], torch.empty(0)  # their names and values
        self.unchecked: list[tuple[int, list[str], Tensor]] = []  # steps, with their terms

    def plot(self, name: str, value: Tensor) -> None:
        self.curves[f"train/{name}"] = value.detach()

    def add_up(self, terms: dict[str, Tensor]) -> Tensor:
        """Record the terms and their sum, and return the sum."""
        values = torch.stack([term.float() for term in terms.values()])
        total = values.sum()
        self._terms = list(terms), values.detach()
        for name, term in (terms | {"loss": total}).items():
            self.plot(name, term)
        return total

    def read_from(self, other: "LossLog") -> None:
        """Share the tensors of a captured step's log, which each replay fills anew."""
        self.curves, self._terms = other.curves, other._terms

    def watch(self, step: int) -> None:
        """Queue this step's terms for a check. A CPU checks at once, before weights are spoilt."""
        names, values = self._terms
        # A copy, since a graph's next replay overwrites the values.
        self.unchecked.append((step, names, values.clone()))
        if values.device.type == "cpu" or len(self.unchecked) >= STEPS_BETWEEN_CHECKS:
            self.check()

    def check(self) -> None:
        """Stop if a term since the last check is not finite."""
        steps, self.unchecked = self.unchecked, []
        if not steps or torch.cat([values for _, _, values in steps]).isfinite().all():
            return
        for step, names, values in steps:
            terms = zip(names, values.tolist(), strict=True)
            if bad := [f"{name} is {term}" for name, term in terms if not math.isfinite(term)]:
                raise FloatingPointError(f"at step {step} the loss term {', '.join(bad)}")
