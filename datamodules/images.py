"""The base class of all data sets: three splits of `uint8` images, and their loaders."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Subset, default_convert

from datamodules.arguments import RemembersArguments
from datamodules.batches.sizes import images_at_once
from datamodules.batches.split import Batch, ResumableLoader, Split, Splits
from datamodules.files.listing import Skipped
from datamodules.preparation import Content, Preparation

RESIDENT_SHARE = 0.25  # of a GPU's free memory
TYPICAL_SAMPLE = 100


def check_size(size: int | None, low: int, high: float) -> None:
    if size is not None and not low <= size <= high:
        raise ValueError(f"data.size must lie between {low} and {high}, not {size}")


class ImageDataModule(RemembersArguments, LightningDataModule):
    """The base class of data sets. A subclass sets `name` and gives `load`."""

    name: str
    # Shuffling copies every image, so a memory-mapped set comes in a random order already.
    stored_shuffled = False
    class_names: Sequence[str] = ()  # by default a class is called by its number
    skipped: Sequence[Skipped] = ()
    trains_on_all = False  # none is then held out, and validation scores some that it trains on
    shortest_epoch = 0  # a smaller set is gone through several times in an epoch
    suggested_epochs: int | None = None  # for a config that sets no length
    fingerprint: str | None = None  # of images that can change while a run is stopped

    def __init__(
        self, batch_size: int = 128, val_size: int = 5000, train_size: int | None = None
    ) -> None:
        """Set the sizes of the batches and splits.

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
        """Return the training and the test images."""
        raise NotImplementedError

    def details(self) -> dict[str, object]:
        """Return the facts that results record beside the data set's name."""
        return {}

    def refuse_output(self, path: Path, flag: str) -> None:
        """Raise if writing to `path`, which `flag` sets, would touch the user's images."""

    def rotation_error(
        self, clusters: NDArray[np.int64], rotations: NDArray[np.float32]
    ) -> dict[str, Any] | None:
        """Score rotations that were found for the test images, if their true ones are known."""
        return None

    def test_picture(self, index: int, side: int) -> Image.Image:
        """Return a test image for the report, at no less than `side` pixels if it has them."""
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
        return self.load_splits()

    def load_splits(self) -> Splits:
        """Read the images, and set the validation images aside."""
        train, test = self.load()
        held_out = 0 if self.trains_on_all else self.val_size
        if held_out + (self.train_size or 2) > len(train):
            raise ValueError(
                f"{self.name} has only {len(train)} training images; "
                "lower data.val_size or data.train_size"
            )
        train = train if self.stored_shuffled else train.shuffled()
        rest = train.take(slice(held_out, None)).take(slice(self.train_size))
        return Splits(rest, train.take(slice(self.val_size)), replace(test, train_start=held_out))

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
        """Return each device's batch size, lowered so that every device gets a whole batch."""
        return min(self.batch_size, len(self.splits.train) // ranks)

    def train_dataloader(self) -> DataLoader[Batch]:
        train = self.splits.train
        size = self.batch_size_among(self.trainer.world_size if self.trainer else 1)
        pinned = self._device.type == "cuda" and train.resident is None
        repeats = math.ceil(self.shortest_epoch / len(train)) or 1
        epoch = Subset(train, list(range(len(train))) * repeats) if repeats > 1 else train
        return ResumableLoader(
            epoch, size, shuffle=True, drop_last=True, collate_fn=default_convert, pin_memory=pinned
        )

    def val_dataloader(self) -> DataLoader[Batch]:
        size = min(256, images_at_once(self.image_shape[1], self.image_shape[2], self._device))
        generator = torch.Generator()  # so that validating more often changes no training draw
        return DataLoader(self.splits.val, size, collate_fn=default_convert, generator=generator)
