"""Notices a loss term that is not finite, without making a GPU wait for the host."""

import torch
from torch import Tensor

STEPS_BETWEEN_CHECKS = 200  # on a GPU


class DivergenceWatch:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.steps: list[int] = []
        self.values: list[Tensor] = []

    def note(self, step: int, names: list[str], values: Tensor) -> None:
        """On a CPU this checks at once, so that the step does not spoil the weights."""
        if names != self.names:
            self.check()
        self.names = names
        self.steps.append(step)
        self.values.append(values.detach())
        if values.device.type == "cpu" or len(self.steps) >= STEPS_BETWEEN_CHECKS:
            self.check()

    def check(self) -> None:
        steps, values, self.steps, self.values = self.steps, self.values, [], []
        if not steps:
            return
        rows = torch.stack(values).cpu()
        finite = rows.sum(1).isfinite().tolist()
        if not all(finite):
            first = finite.index(False)
            terms = zip(self.names, rows[first], strict=True)
            bad = [f"{name} is {term.item()}" for name, term in terms if not term.isfinite()]
            raise FloatingPointError(f"at step {steps[first]} the loss term {', '.join(bad)}")
