"""What every data set shares: three splits of `uint8` images, sliced a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Batch(NamedTuple):
    """All that a method sees. It holds no labels, so none can reach a loss."""

    images: Tensor  # (B, C, H, W), uint8
    indices: Tensor  # (B,), places in the split


@dataclass
class Split(Dataset[Batch]):
    images: NDArray[np.uint8]  # (N, C, H, W)
    labels: NDArray[np.int64]  # (N,)

    def __len__(self) -> int:
        return len(self.images)

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        return Batch(torch.from_numpy(self.images[indices]), torch.tensor(indices))

    def take(self, which: slice | NDArray[np.int64]) -> "Split":
        return Split(self.images[which], self.labels[which])

    def shuffled(self) -> "Split":
        """Always the same order: it depends on neither the labels nor the run's seed."""
        return self.take(np.random.RandomState(0).permutation(len(self)))


class Splits(NamedTuple):
    train: Split
    val: Split
    test: Split


class ImageDataModule(LightningDataModule):
    """A data set gives its `name` and a `load` method."""

    name: str
    # Shuffling copies every image, so a memory-mapped set comes in a random order already.
    stored_shuffled = False

    def __init__(
        self,
        batch_size: int = 128,
        val_size: int = 5000,
        train_size: int | None = None,
    ) -> None:
        """
        Args:
            batch_size: Images in a training step, on each device.
            val_size: Training images set aside for validation.
            train_size: Use only this many of the other training images.
        """
        super().__init__()
        sizes = {"batch_size": batch_size, "val_size": val_size, "train_size": train_size}
        for name, size in sizes.items():
            if size is not None and size < 2:
                raise ValueError(f"data.{name} must be at least 2, not {size}")
        self.batch_size, self.val_size, self.train_size = batch_size, val_size, train_size

    def load(self) -> tuple[Split, Split]:
        """The training and test images."""
        raise NotImplementedError

    def details(self) -> dict[str, object]:
        """What results must say beside the data set's name."""
        return {}

    @cached_property
    def splits(self) -> Splits:
        train, test = self.load()
        if self.val_size + (self.train_size or 2) > len(train):
            raise ValueError(
                f"{self.name} has only {len(train)} training images; "
                "lower data.val_size or data.train_size"
            )
        train = train if self.stored_shuffled else train.shuffled()
        rest = train.take(slice(self.val_size, None)).take(slice(self.train_size))
        return Splits(rest, train.take(slice(self.val_size)), test)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.splits.train.images.shape[1:]

    def train_dataloader(self) -> DataLoader[Batch]:
        train = self.splits.train
        # Batch norm and batch-wide losses need whole batches.
        size = min(self.batch_size, len(train) // (self.trainer.world_size if self.trainer else 1))
        return DataLoader(train, size, shuffle=True, drop_last=True, collate_fn=_unchanged)

    def val_dataloader(self) -> DataLoader[Batch]:
        # With a generator of its own, validating more or less often changes no training draw.
        return DataLoader(self.splits.val, 256, collate_fn=_unchanged, generator=torch.Generator())


def _unchanged(batch: object) -> object:
    return batch
