"""Times SCAE's fused likelihood and its whole step, at published size, against plain PyTorch.

Run `python -m benchmarks.scae`. With `--gpu` it times only the plain step, for `make gpu-check`.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from timeit import timeit

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.plain_scae import plain_losses
from benchmarks.step_time import WARM_UP_STEPS, settled_clock
from benchmarks.timing import compare
from datamodules.augmentation import Augmentation, augment
from datamodules.mnist import MNIST
from lightning_modules.scae import SCAE
from lightning_modules.scae.fused_likelihood import fused_log_likelihood
from lightning_modules.scae.scene import Scene, dense_log_likelihood
from lightning_modules.shared.rmsprop import TensorFlowRMSprop

BATCH, ROUNDS, GPU_STEPS = 128, 15, 50


def main(device: torch.device) -> None:
    torch.manual_seed(0)
    model = SCAE((1, 28, 28), canvas=40, views=Augmentation(shift_pixels=6)).to(device)
    optimiser = TensorFlowRMSprop(
        model.parameters(), {"lr": 3e-5, "momentum": 0.9, "eps": 0.01 / BATCH**2, "weight_decay": 0}
    )
    digits = MNIST(embedded=True).splits.train
    digits.keep_on(device)
    batch = digits.__getitems__(list(range(BATCH)))

    def on_canvas() -> Tensor:
        return augment(F.pad(batch.images / 255, [6] * 4), model.views)

    def step(terms: dict[str, Tensor]) -> None:
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        optimiser.step()

    def plain_step() -> None:
        step(plain_losses(model, on_canvas()))

    if device.type == "cpu":
        compare_likelihoods(model, on_canvas())
        compare("a training step", lambda: step(model.losses(batch)), plain_step, ROUNDS)
    else:  # unlike our own paths, this one pays nothing for Lightning's loop or for loading
        timeit(plain_step, number=WARM_UP_STEPS)
        seconds = timeit(plain_step, timer=settled_clock, number=GPU_STEPS)
        print(f"{1e3 * seconds / GPU_STEPS:.2f} ms a step")


def compare_likelihoods(model: SCAE, images: Tensor) -> None:
    scene = model.part_decoder(model.part_encoder(images, model.presence_noise))
    tensors = {name: value for name, value in vars(scene).items() if isinstance(value, Tensor)}

    def forward_and_backward(likelihood: Callable[[Scene, Tensor], Tensor]) -> None:
        leaves: dict = {name: tensor.detach().requires_grad_() for name, tensor in tensors.items()}
        likelihood(replace(scene, **leaves), images).backward()

    compare(
        "the fused image likelihood against the dense form",
        lambda: forward_and_backward(fused_log_likelihood),
        lambda: forward_and_backward(dense_log_likelihood),
        ROUNDS,
    )


if __name__ == "__main__":
    main(torch.device("cuda" if "--gpu" in sys.argv else "cpu"))
