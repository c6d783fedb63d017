"""What every data set shares: three splits of `uint8` images, sliced a batch at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from datamodules.files.listing import Skipped
from datamodules.loader import ResumableLoader
from datamodules.preparation import Content, Preparation

RESIDENT_SHARE = 0.25  # of a GPU's free memory
TYPICAL_SAMPLE = 100


class Batch(NamedTuple):
    """All that a method sees. It holds no labels, so none can reach a loss."""

    images: Tensor  # (B, C, H, W), uint8
    indices: Tensor  # (B,), places in the split


@dataclass
class Split(Dataset[Batch]):
    images: NDArray[np.uint8]  # (N, C, H, W)
    labels: NDArray[np.int64]  # (N,), -1 for an image that has none
    resident: Tensor | None = None  # the images again, on the training device
    names: NDArray[np.object_] | None = None  # of the images' files
    is_all: bool = False  # it is the validation images, then the training images, then any others

    def __len__(self) -> int:
        return len(self.images)

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        places = torch.tensor(indices)
        if self.resident is not None:  # only from pinned memory does a copy not wait
            places = places.pin_memory() if self.resident.is_cuda else places
            places = places.to(self.resident.device, non_blocking=True)
        return Batch(self.images_at(places), places)

    @property
    def pixels(self) -> NDArray[np.uint8] | Tensor:
        """The images, from the training device if they are kept there."""
        return self.images if self.resident is None else self.resident

    def images_at(self, places: Tensor) -> Tensor:
        if self.resident is None:
            return torch.from_numpy(self.images[places.cpu().numpy()])
        return self.resident[places]

    def keep_on(self, device: torch.device) -> None:
        self.resident = torch.tensor(self.images, device=device)

    def take(self, which: slice | NDArray[np.int64]) -> "Split":
        resident = None if self.resident is None else self.resident[which]
        names = None if self.names is None else self.names[which]
        return Split(self.images[which], self.labels[which], resident, names)

    def shuffled(self) -> "Split":
        """Always the same order: it depends on neither the labels nor the run's seed."""
        return self.take(np.random.RandomState(0).permutation(len(self)))


@dataclass
class _Repeated(Dataset[Batch]):
    split: Split
    times: int

    def __len__(self) -> int:
        return self.times * len(self.split)

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        count = len(self.split)
        return self.split.__getitems__([index % count for index in indices])


class Splits(NamedTuple):
    train: Split
    val: Split
    test: Split


class ImageDataModule(LightningDataModule):
    """A data set gives its `name` and a `load` method."""

    name: str
    # Shuffling copies every image, so a memory-mapped set comes in a random order already.
    stored_shuffled = False
    class_names: Sequence[str] = ()  # by default a class is called by its number
    skipped: Sequence[Skipped] = ()
    shortest_epoch = 0  # a smaller set is gone through several times in an epoch
    suggested_epochs: int | None = None  # for a config that sets no length
    fingerprint: str | None = None  # of images that can change while a run is stopped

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

    def refuse_output(self, path: Path, flag: str) -> None:
        """Raise if writing to `path`, which `flag` sets, would touch the user's images."""

    def test_picture(self, index: int, side: int) -> Image.Image:
        """A test image as the report shows it, at no less than `side` pixels if it has them."""
        planes = self.splits.test.images[index]
        return Image.fromarray(planes.transpose(1, 2, 0) if len(planes) == 3 else planes[0])

    def state_dict(self) -> dict[str, Any]:
        return {"fingerprint": self.fingerprint} if self.fingerprint else {}

    @cached_property
    def preparation(self) -> Preparation:
        """How prediction makes an image file look like the training images."""
        return Preparation.like(self.splits.train.images[:TYPICAL_SAMPLE])

    @property
    def content(self) -> Content:
        return self.preparation.content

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

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def setup(self, stage: str) -> None:
        """Keep the images on the GPU if they fit, so that a step copies none."""
        device = self._device
        size = sum(split.images.nbytes for split in self.splits)
        if device.type == "cuda" and size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            for split in self.splits:
                split.keep_on(device)

    def batch_size_among(self, ranks: int) -> int:
        """On each device. Batch norm and batch-wide losses need whole batches."""
        return min(self.batch_size, len(self.splits.train) // ranks)

    def train_dataloader(self) -> DataLoader[Batch]:
        train = self.splits.train
        size = self.batch_size_among(self.trainer.world_size if self.trainer else 1)
        pinned = self._device.type == "cuda" and train.resident is None
        epoch = _Repeated(train, math.ceil(self.shortest_epoch / len(train)) or 1)
        return ResumableLoader(
            epoch, size, shuffle=True, drop_last=True, collate_fn=_unchanged, pin_memory=pinned
        )

    def val_dataloader(self) -> DataLoader[Batch]:
        # With a generator of its own, validating more or less often changes no training draw.
        return DataLoader(self.splits.val, 256, collate_fn=_unchanged, generator=torch.Generator())


def _unchanged(batch: object) -> object:
    return batch
