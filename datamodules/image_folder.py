"""A folder of the user's own images, flat or nested, with labels or without."""

import math
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from platformdirs import user_cache_path
from pytorch_lightning.utilities import rank_zero_only

from datamodules.files.cache import decode_folder
from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.labels import read_labels
from datamodules.files.listing import refuse_inside
from datamodules.files.reading import warn_of
from datamodules.files.survey import Wishes
from datamodules.images import ImageDataModule, Split
from datamodules.preparation import Content, Preparation

SIZES = 8, 1024
FEWEST_IMAGES = 10
LARGEST_VALIDATION = 1000
# Training sees this many images times the square root of their number.
SEEN_PER_ROOT, FEWEST_EPOCHS = 2500, 8


class ImageFolder(ImageDataModule):
    name = "image-folder"
    stored_shuffled = True

    def __init__(
        self,
        root: str | None = None,
        labels: str | None = None,
        content: Content | Literal["auto"] = "auto",
        size: int = 32,
        colour: bool | Literal["auto"] = "auto",
        crop: bool | Literal["auto"] = "auto",
        cache: str | None = None,
        batch_size: int = 128,
        val_size: int | None = None,
        train_size: int | None = None,
        shortest_epoch: int = 4000,
    ) -> None:
        """
        Args:
            root: The folder of images. It is only read.
            labels: For scoring alone: `folders`, if each of `root`'s is a class, or a CSV file
                with the columns `path` and `label`.
            content: `drawings` are any shapes on a plain ground, and become light on black.
                `auto` looks at the borders of a sample.
            size: Images are resized to this many pixels a side.
            colour: Keep colour; `auto` keeps that of photographs.
            crop: Crop each drawing to its ink; `auto` does not if all are framed alike.
            cache: Where decoded images are kept; by default in your cache folder.
            batch_size: Images in a training step, on each device.
            val_size: Images set aside for validation; by default a tenth, and at most 1,000.
            train_size: Train on only this many of the others.
            shortest_epoch: An epoch repeats the images until it has this many.
        """
        if not root:
            raise ValueError("give the folder of your images as --data.root")
        if not SIZES[0] <= size <= SIZES[1]:
            raise ValueError(f"data.size must lie between {SIZES[0]} and {SIZES[1]}, not {size}")
        self.root = Path(root).expanduser()
        caches = Path(cache or user_cache_path("unsupervised-visual-learning")).expanduser()
        self.refuse_output(caches, "--data.cache")
        self.decoded = decode_folder(self.root, Wishes(size, content, colour, crop), caches)
        self.skipped, count = self.decoded.skipped, len(self.decoded.names)
        rank_zero_only(warn_of)(self.skipped)
        if count < FEWEST_IMAGES:
            raise ValueError(f"training needs {FEWEST_IMAGES} images or more; {root} has {count}")
        self.labels, self.class_names = read_labels(labels, self.root, self.decoded.names)
        self.fingerprint = self.decoded.fingerprint
        if val_size is None:
            val_size = max(2, min(count // 10, LARGEST_VALIDATION))
        super().__init__(batch_size, val_size, train_size)
        images = len(self.splits.train)
        self.shortest_epoch = shortest_epoch
        epoch = images * max(1, math.ceil(shortest_epoch / images))
        self.suggested_epochs = max(FEWEST_EPOCHS, round(SEEN_PER_ROOT * images**0.5 / epoch))

    @cached_property
    def preparation(self) -> Preparation:
        return self.decoded.preparation

    def load(self) -> tuple[Split, Split]:
        """The point is to sort these very images, so all of them are the test set too."""
        images, names = self.decoded.images, np.array(self.decoded.names, object)
        return Split(images, self.labels), Split(images, self.labels, names=names, is_all=True)

    def details(self) -> dict[str, object]:
        return {
            "test_images": "all, those trained on too",
            "labelled": int((self.labels >= 0).sum()),
            "skipped": dict(self.skipped),
        }

    def test_picture(self, index: int, side: int) -> Image.Image:
        try:
            return open_picture(self.root / self.decoded.names[index], side)
        except Unreadable:  # it has gone since training began
            return super().test_picture(index, side)

    def refuse_output(self, path: Path, flag: str) -> None:
        refuse_inside(self.root, path, flag)
