"""Features that were computed before, on which a method's head trains without touching a pixel.

Each vector is centred and rounded to bytes, as an image of one row. So it is batched, paired and
moved as any image is, and the backbone `identity` gives it back.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from clustering.arrays import as_tensor, check_features
from clustering.linear_head import LinearHead
from datamodules.images import ImageDataModule, Split
from datamodules.preparation import Preparation

ZERO, LEVELS_PER_UNIT = 128, 32  # the byte for 0, and the bytes for 1 in what a head sees
UNCLIPPED_SHARE = 0.99  # of the vectors; a few wild ones must not cost the others their levels
FEWEST_ROWS, LARGEST_VALIDATION, ROWS_AT_ONCE = 4, 1000, 8192
FEWEST_STEPS = 10  # in an epoch, since each one writes a checkpoint


class Embeddings(ImageDataModule):
    """Feature vectors (N, D) as a data set of one-row images, (N, 1, 1, D)."""

    name = "embeddings"
    stored_shuffled = True

    def __init__(
        self,
        root: str | Path | np.ndarray,
        labels: str | Path | np.ndarray | None = None,
        batch_size: int = 512,
        val_size: int | None = None,
        train_size: int | None = None,
    ) -> None:
        """Read the features, and round them to bytes.

        Args:
            root: A `.npy` file with a row for each image, a sorted folder, or such an array.
            labels: A `.npy` file or an array with each row's class, only to score the clusters.
                A negative number or an empty text stands for none.
            batch_size: Rows in a training step, on each device.
            val_size: Rows set aside for validation; by default a tenth. With 0 all rows train,
                and validation scores some of them.
            train_size: Use only this many of the other rows.
        """
        features = _array(root, "root")
        if features.ndim != 2 or len(features) < FEWEST_ROWS or features.dtype.kind not in "fiub":
            raise ValueError(
                f"data.root must hold numbers of the shape (images, D), for {FEWEST_ROWS} images "
                f"or more, not {features.dtype} of the shape {features.shape}"
            )
        tenth = max(2, min(len(features) // 10, LARGEST_VALIDATION))
        super().__init__(batch_size, val_size or tenth, train_size)
        self.shortest_epoch = FEWEST_STEPS * min(batch_size, len(features))
        self.trains_on_all = val_size == 0
        self.rows = np.random.default_rng(0).permutation(len(features))  # often sorted by class
        self.images = self._quantise(features)
        self.preparation = Preparation(self.images.shape[1:])
        self.labels = self._number(labels, len(features))[self.rows]
        self.fingerprint = hashlib.sha256(self.images.data).hexdigest()[:32]

    def on_raw_features(self, head: LinearHead) -> LinearHead:
        """Convert a head that was trained on the rounded features to one for the original ones."""
        weight, bias = (head.fitted[name].cpu().double() for name in ("weight", "bias"))
        weight = weight / (self.step * LEVELS_PER_UNIT)
        return LinearHead.with_weights(weight, bias - weight @ self.mean.double())

    def load(self) -> tuple[Split, Split]:
        """Return all rows as both training and test set, each named by its number."""
        digits = len(str(len(self.rows)))
        names = np.array([f"row {row:0{digits}}" for row in self.rows], object)
        everything = Split(self.images, self.labels, names=names, is_all=not self.trains_on_all)
        return Split(self.images, self.labels), everything

    def details(self) -> dict[str, object]:
        return {"test_images": "all, those trained on too"}

    def _quantise(self, features: NDArray[Any]) -> NDArray[np.uint8]:
        """Round to bytes, with one step for all dimensions, which keeps the angles."""
        blocks = np.split(self.rows, range(ROWS_AT_ONCE, len(self.rows), ROWS_AT_ONCE))
        for rows in blocks:
            check_features(as_tensor(features[rows]))
        self.mean = torch.from_numpy(np.asarray(features.mean(0, np.float64))).float()
        reaches = [(as_tensor(features[rows]) - self.mean).abs().amax(1) for rows in blocks]
        reach = torch.cat(reaches)
        self.step = float(np.quantile(reach, UNCLIPPED_SHARE) or reach.max() or 1) / (ZERO - 1)
        levels = ((as_tensor(features[rows]) - self.mean) / self.step + ZERO for rows in blocks)
        rounded = torch.cat([block.round().clamp(0, 255).byte() for block in levels])
        return rounded[:, None, None].numpy()

    def _number(self, labels: str | Path | NDArray[Any] | None, count: int) -> NDArray[np.int64]:
        numbers = np.full(count, -1)
        if labels is None:
            return numbers
        given = _array(labels, "labels")
        if given.shape != (count,):
            raise ValueError(f"data.labels must have the shape ({count},), not {given.shape}")
        known = given >= 0 if given.dtype.kind in "fiub" else given.astype(str) != ""
        classes, numbers[known] = np.unique(given[known], return_inverse=True)
        self.class_names = [str(name) for name in classes]
        return numbers


def _array(source: str | Path | NDArray[Any], setting: str) -> NDArray[Any]:
    if not isinstance(source, str | Path):
        return np.asarray(source)
    path = Path(source).expanduser()
    path = path / "embeddings.npy" if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}; give data.{setting} a .npy file")
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"data.{setting} {path} is not a plain .npy file: {error}") from error
