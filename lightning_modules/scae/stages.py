"""Training the parts, the objects, both, and then new objects. The published model trains both."""

import math
from dataclasses import dataclass
from typing import Literal

from lightning_modules.shared import checks
from neighbours.pairing import step_at_share

Stage = Literal["parts", "objects", "both", "refit"]
Side = Literal["part encoder", "templates", "objects"]


@dataclass(frozen=True)
class Stages:
    """How a run's steps are shared out, and how fast each side learns.

    With a stage for the parts, images are augmented in that stage alone.

    Args:
        parts: The first share of the steps, in which the part capsules train alone.
        objects: The next share, in which the object capsules train alone, on fixed parts.
        parts_noise: The noise on the parts' presence logits, if it is not the model's.
        parts_rate: Multiplies the learning rate of the part encoder.
        templates_rate: Multiplies that of the templates and the background.
        joint_rate: Multiplies those two again when both sides train, so that the objects keep up.
        refit: A share after all those, in which new object capsules train on the finished parts.
            They then give the features. This stage has a learning-rate schedule of its own.
        refit_sets: How many independent sets of object capsules it trains.
    """

    parts: float = 0.0
    objects: float = 0.0
    parts_noise: float | None = None
    parts_rate: float = 1.0
    templates_rate: float = 1.0
    joint_rate: float = 1.0
    refit: float = 0.0
    refit_sets: int = 1

    def __post_init__(self) -> None:
        checks.fraction("stages", parts=self.parts, objects=self.objects, refit=self.refit)
        checks.not_negative("stages", parts_noise=self.parts_noise or 0)
        rates = "parts_rate", "templates_rate", "joint_rate", "refit_sets"
        checks.positive("stages", **{name: getattr(self, name) for name in rates})
        if self.parts + self.objects + self.refit > 1:
            raise ValueError("model.stages.parts, objects and refit add up to more than 1")

    @property
    def used(self) -> bool:
        return self != Stages()

    def at(self, step: int, steps: float) -> Stage:
        if not 0 < steps < math.inf:  # a run with no set end has no shares
            return "both"
        if step >= self.refit_step(steps):
            return "refit"
        if step < round(self.parts * steps):
            return "parts"
        return "objects" if step < round((self.parts + self.objects) * steps) else "both"

    def refit_step(self, steps: float) -> float:
        """The first step of that stage, if the run has it."""
        return (
            step_at_share(1 - self.refit, steps)
            if self.refit and 0 < steps < math.inf
            else math.inf
        )

    def cycle(self, step: int, steps: float) -> tuple[int, float]:
        """The step's place in its learning-rate schedule, and that schedule's length."""
        first = self.refit_step(steps)
        return (step, min(first, steps)) if step < first else (step - int(first), steps - first)

    def rate(self, side: Side, steps: float, step: int) -> float:
        """The factor on one side's learning rate."""
        if side == "objects":
            return 1.0
        own = self.templates_rate if side == "templates" else self.parts_rate
        return own * (self.joint_rate if self.at(step, steps) == "both" else 1)
