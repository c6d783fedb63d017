"""Times a step of the published SCAE against plain PyTorch. Run `python -m benchmarks.scae`."""

import statistics
from timeit import timeit

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.plain_scae import plain_losses
from datamodules.augmentation import Augmentation, augment
from datamodules.mnist import MNIST
from lightning_modules.scae import SCAE
from lightning_modules.shared.rmsprop import TensorFlowRMSprop
from uvl.cli.process import keep_freed_memory

BATCH, ROUNDS = 128, 15


def main() -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    model = SCAE((1, 28, 28), canvas=40, views=Augmentation(shift_pixels=6))
    optimiser = TensorFlowRMSprop(
        model.parameters(), {"lr": 3e-5, "momentum": 0.9, "eps": 0.01 / BATCH**2, "weight_decay": 0}
    )
    batch = MNIST(embedded=True).splits.train.__getitems__(list(range(BATCH)))

    def step(terms: dict[str, Tensor]) -> None:
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        optimiser.step()

    def plain_step() -> None:
        step(plain_losses(model, augment(F.pad(batch.images / 255, [6] * 4), model.views)))

    # They take turns, so that a change of load affects both. The first round warms up.
    steps = lambda: step(model.losses(batch)), plain_step
    _, *rounds = ([timeit(work, number=1) for work in steps] for _ in range(1 + ROUNDS))
    ours, plain = map(statistics.median, zip(*rounds, strict=True))
    print(f"a step: {1e3 * ours:.0f} ms against {1e3 * plain:.0f} ms, {plain / ours:.1f}x")


if __name__ == "__main__":
    main()
