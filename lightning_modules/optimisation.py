"""The optimisers and the schedule that configs choose from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.optimizer import ParamsT

from clustering.ranges import BelowOne, NotNegative, Positive, check_ranges

PLATEAU_RISE, PLATEAU_FALL = 0.005, 0.12  # shares of the run
LARS_TRUST = 0.001  # a matrix's step, as a share of its norm, before the learning rate

Factor = Callable[[int], float]


@dataclass(frozen=True)
class Optimisation:
    """The settings of an optimiser and its schedule.

    Args:
        algorithm: `adam` and `sgd` add weight decay to the gradient, as an L2 penalty does;
            `adamw` decouples it; `rmsprop` is TensorFlow's; `lars` is SimCLR's and BYOL's.
        learning_rate: The largest learning rate.
        schedule: `one_cycle` rises over the `warm_up`, then falls as a cosine.
            `plateau` rises at once, and falls in a line over the last 12%.
        momentum: Momentum, or Adam's first beta.
        weight_decay: Weight decay.
        epsilon: What Adam and RMSprop add to their divisor.
        second_beta: Adam's second beta.
        warm_up: The share of the run in which `one_cycle` rises. With 0 it is a plain cosine.
    """

    algorithm: Literal["adamw", "adam", "sgd", "rmsprop", "lars"] = "adamw"
    learning_rate: Positive[float] = 1e-3
    schedule: Literal["one_cycle", "plateau", "constant"] = "one_cycle"
    momentum: BelowOne = 0.9
    weight_decay: NotNegative[float] = 0.0
    epsilon: Positive[float] = 1e-8
    second_beta: BelowOne = 0.999
    warm_up: BelowOne = 0.15

    def __post_init__(self) -> None:
        check_ranges(self, "model.optimisation.")

    def configure(
        self,
        parameters: ParamsT,
        trainer: Trainer,
        factors: Sequence[Factor] = (),
        steps: float | None = None,
    ) -> OptimizerLRSchedulerConfig:
        """Build the optimiser and its schedule, for Lightning's `configure_optimizers`.

        Args:
            parameters: The weights to train, or groups of them.
            trainer: The trainer, which knows the run's length and precision.
            factors: For each group, a function from the step to the factor on its learning rate.
                They take the place of `schedule`.
            steps: The length of the schedule, by default the run's.
        """
        # Lightning will not clip a fused optimiser's gradients under mixed precision.
        fused = trainer.precision.endswith("-true") or not trainer.gradient_clip_val
        optimiser = self._optimiser(parameters, fused)
        if steps is None:
            steps = math.inf if self.schedule == "constant" else trainer.estimated_stepping_batches
        schedule = Schedule(optimiser, list(factors) or partial(self.share_of_rate, steps=steps))
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def share_of_rate(self, step: int, steps: float) -> float:
        """Return the factor on the learning rate at a step. A run with no end keeps all of it."""
        if self.schedule == "constant" or not 0 < steps < math.inf:
            return 1.0
        progress = min((step + 0.5) / steps, 1)
        if self.schedule == "plateau":
            return min(progress / PLATEAU_RISE, 1, (1 - progress) / PLATEAU_FALL)
        if progress < self.warm_up:
            return progress / self.warm_up
        return (1 + math.cos(math.pi * (progress - self.warm_up) / (1 - self.warm_up))) / 2

    def _optimiser(self, parameters: ParamsT, fused: bool) -> Optimizer:
        shared: dict[str, Any] = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        with_momentum: dict[str, Any] = shared | {"momentum": self.momentum}
        if self.algorithm == "sgd":
            return torch.optim.SGD(parameters, **with_momentum)
        if self.algorithm == "lars":
            return LARS(parameters, with_momentum)
        if self.algorithm == "rmsprop":
            from lightning_modules.shared.rmsprop import TensorFlowRMSprop  # it imports Numba

            return TensorFlowRMSprop(parameters, with_momentum | {"eps": self.epsilon})
        adam = torch.optim.AdamW if self.algorithm == "adamw" else torch.optim.Adam
        betas = self.momentum, self.second_beta
        # False would also turn off the next best form, which takes all tensors at once.
        return adam(parameters, betas=betas, eps=self.epsilon, fused=fused or None, **shared)


class Schedule(LambdaLR):
    """A learning-rate schedule that resumes at its place, under the config's settings.

    A checkpoint would otherwise bring back the optimiser's settings that it was saved with.
    """

    SETTINGS = "initial_lr", "weight_decay", "momentum", "betas", "eps"

    def __init__(self, optimiser: Optimizer, factors: Factor | list[Factor]) -> None:
        super().__init__(optimiser, factors)
        self.configured = [
            {key: group[key] for key in self.SETTINGS if key in group}
            for group in optimiser.param_groups
        ]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the place, and put the config's settings back into the restored optimiser."""
        own = {"base_lrs": self.base_lrs, "configured": self.configured}
        super().load_state_dict(state_dict | own)
        for group, settings in zip(self.optimizer.param_groups, self.configured, strict=True):
            group["lr"] *= settings["initial_lr"] / group["initial_lr"]
            group.update(settings)


class LARS(Optimizer):
    """Layer-wise adaptive rate scaling (You et al. 2017), in the form of SimCLR and BYOL.

    It is SGD whose step for each weight matrix is in proportion to that matrix's norm. Biases and
    batch norm's parameters are neither scaled nor decayed. timm's `Lars` differs under weight
    decay: it divides by |g| + decay |w|, where this divides by |g + decay w|.

    It is built from the parameters and a dictionary of `lr`, `momentum` and `weight_decay`.
    """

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
            change = change * (LARS_TRUST * size / length).where((size > 0) & (length > 0), 1)
        if not (state := self.state[weight]):
            state["velocity"] = torch.zeros_like(weight)
        weight.sub_(group["lr"] * state["velocity"].mul_(group["momentum"]).add_(change))


@torch.no_grad()
def trail(follower: torch.nn.Module, leader: torch.nn.Module, momentum: float) -> None:
    """Move the follower's parameters towards the leader's, as an exponential moving average."""
    torch._foreach_lerp_([*follower.parameters()], [*leader.parameters()], 1 - momentum)
