"""A method that trains in stages within one run."""

import math
from bisect import bisect_right
from typing import NamedTuple

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor

from clustering.neighbours.pairing import step_at_share
from datamodules.images import Batch
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation


class Stage(NamedTuple):
    """One stage of a run, with its own optimiser."""

    name: str
    start: float  # as a share of the run, so that a run of any length has every stage
    optimisation: Optimisation


class StagedMethod(Method):
    """A method whose `losses` read `self.stage`, and which may prepare in `begin_stage`."""

    optimiser_for_each_stage = True

    def __init__(self, stages: list[Stage]) -> None:
        """Keep the stages, but for any that starts where the next does or at the run's end."""
        super().__init__()
        ends = [*(stage.start for stage in stages[1:]), 1]
        self.stages = [stage for stage, end in zip(stages, ends, strict=True) if stage.start < end]
        self.stage_number = 0
        self.boundaries: list[int] = []  # each stage's first step, and then the run's length

    @property
    def stage(self) -> str:
        """The name of the present stage."""
        return self.stages[self.stage_number].name

    @property
    def phase(self) -> int:
        return self.stage_number

    def begin_stage(self) -> None:
        """Prepare a new stage. It is called before the first step of each stage but the first."""

    def first_step(self, stage: Stage, steps: float) -> int:
        return step_at_share(stage.start, steps)

    def share_out_steps(self) -> None:
        """Work out each stage's first step from the run's length."""
        steps = self.trainer.estimated_stepping_batches
        if not 0 <= steps < math.inf:
            raise ValueError(
                f"{self.name} shares its steps out among stages, so its run needs an end; "
                "set --trainer.max_epochs or --trainer.max_steps"
            )
        self.boundaries = [*(self.first_step(stage, steps) for stage in self.stages), int(steps)]

    def stage_number_at(self, step: int) -> int:
        """Return the stage of a step. A step past the run's end is in the last stage."""
        return bisect_right(self.boundaries[1:-1], step)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        while self.stage_number < self.stage_number_at(self.global_step):
            self.stage_number += 1
            self.begin_stage()
            if self.optimiser_for_each_stage:
                self.trainer.strategy.setup_optimizers(self.trainer)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        self.share_out_steps()
        first, end = self.boundaries[self.stage_number :][:2]
        learned = [weight for weight in self.parameters() if weight.requires_grad]
        optimisation = self.stages[self.stage_number].optimisation
        return optimisation.configure(learned, self.trainer, steps=end - first)

    def get_extra_state(self) -> Tensor:
        """Store the stage with the weights, since a resumed run needs it before its optimiser."""
        return torch.tensor(self.stage_number)

    def set_extra_state(self, state: Tensor) -> None:
        self.stage_number = min(int(state), len(self.stages) - 1)
