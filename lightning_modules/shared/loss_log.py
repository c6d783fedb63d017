"""A training step's curves, and the watch on its losses."""

import torch
from torch import Tensor

from lightning_modules.shared.divergence import DivergenceWatch


class LossLog:
    def __init__(self) -> None:
        self.divergence = DivergenceWatch()
        self.curves: dict[str, Tensor] = {}  # the latest step's
        # Set while a CUDA graph is captured, whose tensors hold no values until a replay.
        self.deferred = False
        self._names: list[str] = []
        self._values = torch.empty(0)

    def plot(self, name: str, value: Tensor) -> None:
        self.curves[f"train/{name}"] = value.detach()

    def add_up(self, terms: dict[str, Tensor], name: str) -> Tensor:
        values = torch.stack([term.float() for term in terms.values()])
        total = values.sum()
        self._names, self._values = list(terms), values.detach()
        for key, term in (terms | {name: total}).items():
            self.plot(key, term)
        return total

    def watch(self, step: int) -> None:
        """Stop if one of the latest terms is not finite."""
        values = self._values.clone()  # a graph's next replay overwrites them
        self.divergence.note(step, self._names, values)
