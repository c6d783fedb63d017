"""python -m benchmarks.scae: the fused likelihood, and a whole step, at published size."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.plain_scae import plain_losses
from benchmarks.timing import compare
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from datamodules.mnist import MNIST
from lightning_modules.scae import SCAE
from lightning_modules.scae.fused_likelihood import fused_log_likelihood
from lightning_modules.scae.scene import Scene, dense_log_likelihood
from lightning_modules.shared.rmsprop import TensorFlowRMSprop

BATCH = 128


def main() -> None:
    torch.manual_seed(0)
    batch = MNIST(embedded=True).splits.train.__getitems__(list(range(BATCH)))
    model = published_scae()
    compare_likelihoods(model, placed(model, batch))

    optimiser = TensorFlowRMSprop(model.parameters(), lr=3e-5, momentum=0.9, eps=0.01 / BATCH**2)

    def step(terms: dict[str, Tensor]) -> None:
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        optimiser.step()

    compare(
        "training step against a plain SCAE",
        lambda: step(model.losses(batch)),
        lambda: step(plain_losses(model, placed(model, batch))),
        rounds=15,
    )


def published_scae() -> SCAE:
    return SCAE((1, 28, 28), canvas=40, views=Augmentation(shift_pixels=6))


def placed(model: SCAE, batch: Batch) -> Tensor:
    return augment(F.pad(batch.images / 255, [6] * 4), model.views)


def compare_likelihoods(model: SCAE, images: Tensor) -> None:
    scene = model.part_decoder(model.part_encoder(images, model.presence_noise))
    tensors = {name: each for name, each in vars(scene).items() if isinstance(each, Tensor)}

    def forward_and_backward(likelihood: Callable[[Scene, Tensor], Tensor]) -> None:
        leaves: dict = {name: each.detach().requires_grad_() for name, each in tensors.items()}
        likelihood(replace(scene, **leaves), images).backward()

    compare(
        "fused image likelihood against the dense form",
        lambda: forward_and_backward(fused_log_likelihood),
        lambda: forward_and_backward(dense_log_likelihood),
        rounds=15,
    )


if __name__ == "__main__":
    main()
