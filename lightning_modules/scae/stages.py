"""Training the parts first, then the objects, then both. The published model has only the last."""

from dataclasses import dataclass
from typing import Literal

from clustering.ranges import NotNegative, Positive, Share, check_ranges
from lightning_modules.optimisation import Optimisation
from lightning_modules.staged import Stage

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
        joint_rate: Multiplies those two again in the last stage, so that the objects keep up.
        own_schedules: Run the learning-rate schedule through in each stage, and not once in all.
    """

    parts: Share = 0.0
    objects: Share = 0.0
    parts_noise: NotNegative[float | None] = None
    parts_rate: Positive[float] = 1.0
    templates_rate: Positive[float] = 1.0
    joint_rate: Positive[float] = 1.0
    own_schedules: bool = False

    def __post_init__(self) -> None:
        check_ranges(self, "model.stages.")
        if self.parts + self.objects > 1:
            raise ValueError("model.stages.parts and model.stages.objects add up to more than 1")

    @property
    def used(self) -> bool:
        return self != Stages()

    def in_order(self, optimisation: Optimisation) -> list[Stage]:
        starts = {"parts": 0, "objects": self.parts, "both": self.parts + self.objects}
        return [Stage(name, start, optimisation) for name, start in starts.items()]

    def rate(self, side: Side, stage: str) -> float:
        """The factor on one side's learning rate."""
        if side == "objects":
            return 1.0
        own = self.templates_rate if side == "templates" else self.parts_rate
        return own * (self.joint_rate if stage == "both" else 1)
