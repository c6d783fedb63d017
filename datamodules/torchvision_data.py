"""Any classification data set of torchvision, by name, with its official split."""

import difflib
import inspect
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torchvision import datasets

from datamodules import published
from datamodules.images import ImageDataModule, Split, check_size
from datamodules.published import BENCHMARKS, Benchmark, fetch_into, try_download

MOST_VALIDATION_IMAGES, VALIDATION_SHARE = 5000, 0.1
USUAL_SIZE, SIZES = 32, (4, 512)
NO_DOWNLOAD = ", and could not be downloaded"


class TorchvisionData(ImageDataModule):
    """A classification set of torchvision, held in memory as `uint8` images of (N, C, H, W)."""

    def __init__(
        self,
        name: str = "cifar10",
        root: str = "data",
        download: bool = True,
        size: int | None = None,
        options: dict[str, str | int | bool] | None = None,
        batch_size: int = 128,
        val_size: int | None = None,
        train_size: int | None = None,
    ) -> None:
        """Choose the data set. It is read when `splits` is first used.

        Args:
            name: cifar10, cifar100, cifar100-20 (its superclasses), stl10, stl10-unlabeled, svhn,
                fashion-mnist, kmnist, usps, mnist, or another class of `torchvision.datasets`.
            root: The folder that torchvision would be given.
            download: Download the data set into `root` if it is not there.
            size: Crop each image to a square, and resize it to this side. By default images keep
                their size, or take 32 pixels if they differ.
            options: More arguments for a class that is not listed above, such as EMNIST's `split`.
            batch_size: Images in a training step, on each device.
            val_size: Training images set aside for validation: a tenth, and 5,000 at most.
            train_size: Use only this many of the other training images.
        """
        most = MOST_VALIDATION_IMAGES if val_size is None else val_size
        super().__init__(batch_size, most, train_size)
        check_size(size, *SIZES)
        self.name = _proper_name(name)
        if options and self.name in BENCHMARKS:
            raise ValueError(f"{self.name} takes no data.options")
        self.root, self.download, self.size = Path(root).expanduser(), download, size
        self.options, self.chooses_val_size = options or {}, val_size is None

    def load(self) -> tuple[Split, Split]:
        benchmark = BENCHMARKS.get(self.name)
        train, test = self._read(benchmark) if benchmark else self._read_by_torchvision()
        if self.chooses_val_size:
            self.val_size = max(2, min(MOST_VALIDATION_IMAGES, int(VALIDATION_SHARE * len(train))))
        return train, test

    def details(self) -> dict[str, object]:
        return {**self.options, **({"size": self.size} if self.size else {})}

    def _read(self, benchmark: Benchmark) -> tuple[Split, Split]:
        files, splits = self._find_or_fetch(benchmark), []
        folder = files[benchmark.train[0]].parent
        for names in benchmark.train, benchmark.test:
            with _named_if_damaged(folder, names):
                split = benchmark.read(*(files[name] for name in names))
            splits.append(_resized(split, self.size) if self.size else split)
        published.refuse_other_set(self.name, splits[0].labels, folder)
        if benchmark.class_names and (folder / benchmark.class_names[0]).is_file():
            name, read = benchmark.class_names
            with _named_if_damaged(folder, [name]):
                self.class_names = read(folder / name)
        return splits[0], splits[1]

    def _find_or_fetch(self, benchmark: Benchmark) -> dict[str, Path]:
        root, archive, cause = self.root, self.root / benchmark.archive, None
        if not benchmark.missing(files := benchmark.find(root)):
            return files
        if archive.is_file():
            with _named_if_damaged(root, [archive.name]):
                fetch_into(root, partial(shutil.unpack_archive, archive, filter="data"))
        else:
            cause = self._download(benchmark.torchvision_name)
        if not (missing := benchmark.missing(files := benchmark.find(root))):
            return files
        folder = next((path.parent for path in files.values()), root / benchmark.folder)
        packed = f", or {archive.name} in {root}" if benchmark.archive else ""
        raise FileNotFoundError(
            f"{self.name} is not in {root}{NO_DOWNLOAD * bool(cause)}.\n"
            f"Put {', '.join(missing)} in {folder}{packed}. It is published at {benchmark.source}"
        ) from cause

    def _download(self, name: str) -> Exception | None:
        fetch = partial(_open_splits, name, options=self.options | {"download": True})
        return try_download(self.root, fetch) if self.download else None

    def _open_or_download(self) -> list[Any]:
        with suppress(*published.FETCH_FAULTS):
            return _open_splits(self.name, self.root, self.options)
        cause = self._download(self.name)
        try:
            return _open_splits(self.name, self.root, self.options)
        except published.FETCH_FAULTS as fault:
            raise FileNotFoundError(
                f"{self.name} is not in {self.root}{NO_DOWNLOAD * self.download}.\n"
                f"Run torchvision.datasets.{self.name}(..., download=True) on a machine with a "
                f"network, and copy its root folder to {self.root}"
            ) from cause or fault

    def _read_by_torchvision(self) -> tuple[Split, Split]:
        train, test = self._open_or_download()
        names = getattr(train, "classes", ())  # ImageNet's are tuples of synonyms
        self.class_names = [str(name[0] if isinstance(name, tuple) else name) for name in names]
        first, label = train[0]
        if not isinstance(first, Image.Image) or not isinstance(label, Integral):
            raise ValueError(f"{self.name} does not give one image and one class at a time")
        channels = 1 if first.mode == "L" else 3
        one_size = first.width == first.height and hasattr(train, "data")
        side = self.size or (first.width if one_size else USUAL_SIZE)
        train, test = (_squares(items, len(items), channels, side) for items in (train, test))
        return train, test


def _proper_name(given: str) -> str:
    """Return the data set's own spelling of a name. CIFAR-10, CIFAR10 and cifar_10 are one."""
    names = [*BENCHMARKS, *(name for name in datasets.__all__ if name[0].isupper())]
    bare = partial(re.sub, r"[\W_]", "")
    for name in names:
        if bare(name.lower()) == bare(given.lower()):
            return name
    nearest = difflib.get_close_matches(given.lower(), [name.lower() for name in names], n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"Try one of {', '.join(BENCHMARKS)}."
    raise ValueError(f"data.name {given} is no data set of torchvision. {hint}")


def _open_splits(name: str, root: Path, options: dict[str, Any]) -> list[Any]:
    """Open the training and the test split with torchvision's class of that name."""
    kind = getattr(datasets, name)
    parameters = inspect.signature(kind).parameters
    try:
        if "train" in parameters or issubclass(kind, datasets.MNIST):
            return [kind(root, train=True, **options), kind(root, train=False, **options)]
        if "split" not in parameters:
            raise ValueError(
                f"{name} has no official split; use --config image_folder on its images"
            )
        usual = str(parameters["split"].default)  # such as trainval, or train-standard
        train = kind(root, split=usual if usual.startswith("train") else "train", **options)
        try:
            return [train, kind(root, split="test", **options)]
        except ValueError:  # it has no split of that name
            return [train, kind(root, split="val", **options)]
    except TypeError as fault:
        raise ValueError(f"{fault}. Its arguments are set by --data.options") from fault


def _squares(items: Iterable[Any], count: int, channels: int, side: int) -> Split:
    """Gather `count` pictures and their labels. Each is cropped to a square of `side` pixels."""
    split = Split(np.empty((count, channels, side, side), np.uint8), np.empty(count, np.int64))
    for place, (picture, label) in enumerate(islice(items, count)):
        square = ImageOps.fit(picture.convert("L" if channels == 1 else "RGB"), (side, side))
        split.images[place] = np.atleast_3d(np.asarray(square)).transpose(2, 0, 1)
        split.labels[place] = label
    return split


def _resized(split: Split, side: int) -> Split:
    pictures = (Image.fromarray(image.transpose(1, 2, 0).squeeze()) for image in split.images)
    count, channels = split.images.shape[:2]
    return _squares(zip(pictures, split.labels, strict=True), count, channels, side)


@contextmanager
def _named_if_damaged(folder: Path, names: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except Exception as fault:  # each format's library has errors of its own
        raise ValueError(
            f"{' or '.join(names)} in {folder} could not be read ({fault}); get a new copy"
        ) from fault
