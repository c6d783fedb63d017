"""The surface that every method offers, so that no callback or command asks which one it holds."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningModule
from torch import Tensor

from clustering.clusterer import Clusterer
from datamodules.images import Batch

PIXELS_AT_ONCE = 256 * 28 * 28


class Method(LightningModule):
    """A method gives `embed`, `losses` and `configure_optimizers`; the rest is optional."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def learns(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    @property
    def training_images(self) -> NDArray[np.uint8]:
        """All of them, without their labels, for a method that looks beyond its batch."""
        return self.trainer.datamodule.splits.train.images  # type: ignore[attr-defined]

    def embed(self, images: Tensor) -> Tensor:
        """The features to cluster: (B, C, H, W) in [0, 1] -> (B, D)."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms whose sum a training step lowers."""
        raise NotImplementedError

    def own_clusterer(self) -> Clusterer | None:
        """The method's own clusters, if it has any, as a clusterer of its features."""
        return None

    def pictures(self, images: Tensor) -> dict[str, Tensor]:
        """Grids for TensorBoard, each (rows, columns, C, H, W) in [0, 1], from a few images."""
        return {}

    def details(self) -> dict[str, object]:
        """What results must say beside the method's name, such as a changed objective."""
        return {}

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        return self.total(self.losses(batch))

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.embed(self.to_unit(batch.images)).float()

    def total(self, terms: dict[str, Tensor], name: str = "loss") -> Tensor:
        """Log the terms and their sum, and stop before a step that would spoil the weights."""
        total = torch.stack([term.float() for term in terms.values()]).sum()
        if not total.isfinite():
            bad = [f"{key} is {term.item()}" for key, term in terms.items() if not term.isfinite()]
            raise FloatingPointError(f"at step {self.global_step} the loss term {', '.join(bad)}")
        self.log_dict({f"train/{key}": term.detach() for key, term in terms.items()})
        self.log(f"train/{name}", total.detach(), prog_bar=True)
        return total

    def to_unit(self, images: Tensor) -> Tensor:
        """`uint8` images as numbers in [0, 1] on this method's device."""
        return images.to(self.device).to(self.dtype) / 255

    def batches(self, images: NDArray[np.uint8]) -> Iterator[Tensor]:
        size = max(1, PIXELS_AT_ONCE // (images.shape[2] * images.shape[3]))
        for start in range(0, len(images), size):
            yield self.to_unit(torch.tensor(images[start : start + size]))

    def embed_all(self, images: NDArray[np.uint8]) -> Tensor:
        with self.evaluating():
            return torch.cat([self.embed(batch).float() for batch in self.batches(images)])

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No gradients, no training noise, and no draw that training would miss."""
        modes = {module: module.training for module in self.modules()}
        self.eval()
        try:
            gpus = [self.device] if self.device.type == "cuda" else []
            with torch.no_grad(), torch.random.fork_rng(gpus):
                yield
        finally:
            for module, training in modes.items():
                module.training = training
