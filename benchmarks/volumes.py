"""Times a step of the volumes against plain PyTorch. Run `python -m benchmarks.volumes`."""

from collections.abc import Callable

import torch

from benchmarks.timing import compare
from datamodules.mnist import MNIST
from lightning_modules.volumes import Volumes

BATCH = 384


def main() -> None:
    torch.manual_seed(0)
    batch = MNIST(embedded=True).splits.train.__getitems__(list(range(BATCH)))  # any outlines serve

    def stepper(fused: bool, progress: float) -> Callable[[], None]:
        model = Volumes((1, 28, 28), fused=fused)
        model.progress, model.alive = progress, 10 + model.schedule.spare_at(progress, model.spare)
        optimiser = torch.optim.Adam(model.parameters())

        def step() -> None:
            optimiser.zero_grad()
            model.losses(batch)["silhouette"].backward()
            optimiser.step()

        return step

    for name, progress in ("first", 0.0), ("middle", 0.5), ("last", 1.0):
        ours, plain = stepper(True, progress), stepper(False, progress)
        compare(f"the {name} step against `grid_sample`", ours, plain, rounds=3)


if __name__ == "__main__":
    main()
