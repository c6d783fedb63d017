"""Trains one of the volumes' small helper networks, within a single step of the run."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

from lightning_modules.optimisation import Optimisation

OPTIMISATION = Optimisation(learning_rate=5e-3, warm_up=0.1)


def taught(
    network: nn.Module, lesson: Callable[[], Tensor], steps: int, title: str, progress: bool
) -> None:
    """Lower the loss that `lesson` gives, by so many steps of AdamW."""
    optimiser = torch.optim.AdamW(network.parameters())
    for step in trange(steps, desc=title, delay=2, leave=False, disable=not progress):
        optimiser.param_groups[0]["lr"] = OPTIMISATION.learning_rate * OPTIMISATION.share_of_rate(
            step, steps
        )
        optimiser.zero_grad()
        with torch.enable_grad():
            lesson().backward()
        optimiser.step()
