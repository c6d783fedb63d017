"""python -m benchmarks.plain_step: a published-size SCAE step in eager PyTorch, on a GPU."""

import torch

from benchmarks.plain_scae import plain_losses
from benchmarks.scae import BATCH, placed, published_scae
from benchmarks.step_time import WARM_UP_STEPS, settled_clock
from datamodules.mnist import MNIST
from lightning_modules.shared.rmsprop import TensorFlowRMSprop

TIMED_STEPS = 50


def step_seconds(device: torch.device) -> float:
    """Only our own paths pay for Lightning's loop and for loading."""
    model, digits = published_scae().to(device), MNIST(embedded=True).splits.train
    digits.keep_on(device)
    batch = digits.__getitems__(list(range(BATCH)))
    optimiser = TensorFlowRMSprop(model.parameters(), lr=3e-5, momentum=0.9, eps=0.01 / BATCH**2)
    for steps in WARM_UP_STEPS, TIMED_STEPS:
        started = settled_clock()
        for _ in range(steps):
            optimiser.zero_grad()
            torch.stack(list(plain_losses(model, placed(model, batch)).values())).sum().backward()
            optimiser.step()
    return (settled_clock() - started) / TIMED_STEPS


if __name__ == "__main__":
    print(f"{1e3 * step_seconds(torch.device('cuda')):.2f} ms a step")
