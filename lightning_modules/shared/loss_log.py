"""A training step's curves, and the watch on its losses."""

import math

import torch
from torch import Tensor

STEPS_BETWEEN_CHECKS = 200  # on a GPU, which a check makes wait for the host


class LossLog:
    def __init__(self) -> None:
        self.curves: dict[str, Tensor] = {}  # the latest step's
        # Set while a CUDA graph is captured, whose tensors hold no values until a replay.
        self.deferred = False
        self._names: list[str] = []
        self._values = torch.empty(0)
        self.unchecked: list[tuple[int, list[str], Tensor]] = []  # steps, with their terms

    def plot(self, name: str, value: Tensor) -> None:
        self.curves[f"train/{name}"] = value.detach()

    def add_up(self, terms: dict[str, Tensor], name: str) -> Tensor:
        values = torch.stack([term.float() for term in terms.values()])
        total = values.sum()
        self._names, self._values = list(terms), values.detach()
        for key, term in (terms | {name: total}).items():
            self.plot(key, term)
        return total

    def read_from(self, other: "LossLog") -> None:
        """Of a captured step, whose tensors each replay fills anew."""
        self.curves, self._names, self._values = other.curves, other._names, other._values

    def watch(self, step: int) -> None:
        """On a CPU this checks at once, so that the step does not spoil the weights."""
        values = self._values.clone()  # a graph's next replay overwrites them
        self.unchecked.append((step, self._names, values))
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
