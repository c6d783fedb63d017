"""A set of `uint8` images in one array, its batches, and the loader that slices them from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


@dataclass
class Batch:
    """The images of one step, without labels. It unpacks as `images, indices`."""

    images: Tensor  # (B, C, H, W), uint8
    indices: Tensor  # (B,), places in the split
    neighbours: Tensor | None = None  # (B, C, H, W), uint8, for a method that asks for them
    # Lightning leaves an array on the CPU. Reading `indices` back from a GPU would wait for it.
    host_indices: NDArray[np.int64] | None = field(default=None, init=False)

    @property
    def partners(self) -> Tensor:
        """The image that each is paired with: its neighbour, or else itself."""
        return self.images if self.neighbours is None else self.neighbours

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(self) if self.neighbours is None else (*self, self.neighbours)

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.images, self.indices))

    def __getitem__(self, place: int) -> Tensor:
        return (self.images, self.indices)[place]

    def pin_memory(self) -> "Batch":
        """Pin the tensors, for a `DataLoader` with `pin_memory`."""
        self.images, self.indices = self.images.pin_memory(), self.indices.pin_memory()
        return self


@dataclass
class Split(Dataset[Batch]):
    """Images and their labels, such as the training set."""

    images: NDArray[np.uint8]  # (N, C, H, W)
    labels: NDArray[np.int64]  # (N,), -1 for an image that has none
    resident: Tensor | None = None  # the images again, on the training device
    names: NDArray[np.object_] | None = None  # of the images' files
    is_all: bool = False  # it starts with the validation images, and holds the training images
    train_start: int = 0  # their first place in it, if so

    def __len__(self) -> int:
        return len(self.images)

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        places = torch.tensor(indices)
        if self.resident is None:
            batch = Batch(self.images_at(places), places)
            batch.host_indices = places.numpy()
            return batch
        places = places.pin_memory() if self.resident.is_cuda else places  # or the copy would wait
        places = places.to(self.resident.device, non_blocking=True)
        return Batch(self.resident[places], places)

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
        return self.take(random_order(len(self)))


class Splits(NamedTuple):
    train: Split
    val: Split
    test: Split


class ResumableLoader(DataLoader[Any]):
    """A training loader that can take up an epoch where a checkpoint left it.

    Lightning's own way, a loader's `state_dict`, is passed over once a schedule has asked for the
    number of steps.
    """

    position: dict[str, Any] | None = None  # of the batch last given
    resume_at: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Yield the batches. Their order is drawn only when the first is asked for."""
        start = self.resume_at or {"random": torch.get_rng_state(), "batch": 0}
        self.resume_at = None
        torch.set_rng_state(start["random"])
        for place, batch in islice(enumerate(super().__iter__()), start["batch"], None):
            self.position = start | {"batch": place}
            yield batch


def random_order(count: int) -> NDArray[np.int64]:
    """Return a fixed permutation, which depends on the number of images and on nothing else."""
    return np.random.RandomState(0).permutation(count)
