"""A folder of the user's own images, flat or nested, with labels or without."""

import atexit
import math
import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import Image
from platformdirs import user_cache_path
from pytorch_lightning.utilities import rank_zero_only

from datamodules.files.cache import Decoded, Unwritable, decode_folder
from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.labels import read_labels
from datamodules.files.listing import FEWEST_IMAGES, refuse_inside
from datamodules.files.reading import give_notice, warn_of
from datamodules.images import ImageDataModule, Split, check_size
from datamodules.preparation import Content, Preparation
from datamodules.preparation.picture import EDITION, Edition
from datamodules.preparation.survey import PreparationSettings

SIZES = 8, 1024
LARGEST_VALIDATION = 1000
# Training sees this many images times the square root of their number.
SEEN_PER_ROOT, FEWEST_EPOCHS = 2500, 8
# A step of the default network takes 270 bytes for each pixel of its batch; others take more.
STEP_BYTES_PER_PIXEL, LARGEST_STEP = 400, 2**33


class ImageFolder(ImageDataModule):
    """A folder of image files, decoded once into a memory-mapped cache."""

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
        levels: Literal["data", "type"] = "data",
        edition: Edition = EDITION,
    ) -> None:
        """Decode the folder, or take it from the cache.

        Args:
            root: The folder of images. It is only read.
            labels: For scoring alone: `folders`, if each of `root`'s is a class, or a CSV file
                with the columns `path` and `label`.
            content: `drawings` are any shapes on a plain ground, and become light on black.
                `auto` looks at a sample, and takes objects of several colours for photographs.
            size: Images are resized to this many pixels a side.
            colour: Keep colour; `auto` keeps that of photographs and objects, but not a pen's.
            crop: Crop each drawing to its ink; `auto` does not if all are framed alike.
            cache: Where decoded images are kept; by default in your cache folder.
            batch_size: Images in a training step, on each device.
            val_size: Images set aside for validation; by default a tenth, and at most 1,000.
            train_size: Train on only this many of the others.
            shortest_epoch: An epoch repeats the images until it has this many.
            levels: What sets black and white in images of over 8 bits: the values in the `data`,
                or the range of their `type`, as in a run whose config has no `levels`.
            edition: The rules by which files become pixels. A checkpoint keeps its own; the first
                cut photographs square, and read one frame, three bands and no colour profile.
        """
        if not root:
            raise ValueError("give the folder of your images as --data.root")
        check_size(size, *SIZES)
        self.root = Path(root).expanduser()
        caches = Path(cache or user_cache_path("unsupervised-visual-learning")).expanduser()
        self.refuse_output(caches, "--data.cache")
        settings = PreparationSettings(size, content, colour, crop, levels, edition)
        try:
            self.decoded = decode_folder(self.root, settings, caches)
        except Unwritable as fault:
            if cache:
                raise
            print(f"warning: {fault}. This run uses a temporary one.", file=sys.stderr)
            self.decoded = self._decode_for_one_run(settings)
        self.skipped, count = self.decoded.skipped, len(self.decoded.names)
        rank_zero_only(warn_of)(self.skipped)
        rank_zero_only(give_notice)(self.decoded.notices)
        if count < FEWEST_IMAGES:
            raise ValueError(f"training needs {FEWEST_IMAGES} images or more; {root} has {count}")
        self.labels, self.class_names = read_labels(
            labels, self.root, self.decoded.names, self.skipped
        )
        self.fingerprint = self.decoded.fingerprint
        self._plan(batch_size, val_size, train_size, shortest_epoch)

    def _plan(
        self, batch_size: int, val_size: int | None, train_size: int | None, shortest_epoch: int
    ) -> None:
        """Set the size of the validation split and the run's length by the number of images."""
        if val_size is None:
            val_size = max(2, min(len(self.labels) // 10, LARGEST_VALIDATION))
        super().__init__(batch_size, val_size, train_size)
        images = len(self.splits.train)
        self.shortest_epoch = shortest_epoch
        epoch = images * max(1, math.ceil(shortest_epoch / images))
        self.suggested_epochs = max(FEWEST_EPOCHS, round(SEEN_PER_ROOT * images**0.5 / epoch))

    def _decode_for_one_run(self, settings: PreparationSettings) -> Decoded:
        self.refuse_output(Path(tempfile.gettempdir()), "--data.cache")
        caches = tempfile.mkdtemp(prefix="uvl-cache-")
        atexit.register(shutil.rmtree, caches, ignore_errors=True)
        return decode_folder(self.root, settings, Path(caches))

    def setup(self, stage: str) -> None:
        """Refuse a batch whose training step would not fit in memory."""
        on_gpu = self._device.type == "cuda"
        memory = torch.cuda.mem_get_info(self._device)[1] if on_gpu else LARGEST_STEP
        fitting = max(2, memory // (STEP_BYTES_PER_PIXEL * math.prod(self.image_shape[1:])))
        if stage == "fit" and (batch := self.batch_size_among(1)) > fitting:
            raise ValueError(
                f"a batch of {batch} images of {self.image_shape[1]} pixels a side needs too much "
                f"memory; lower --data.size, or give --data.batch_size {fitting}"
            )
        super().setup(stage)

    @cached_property
    def preparation(self) -> Preparation:
        return self.decoded.preparation

    def load(self) -> tuple[Split, Split]:
        """Return all images as both training and test set, since these are the ones to sort."""
        images, names = self.decoded.images, np.array(self.decoded.names, object)
        return Split(images, self.labels), Split(images, self.labels, names=names, is_all=True)

    def details(self) -> dict[str, object]:
        return {
            "test_images": "all, those trained on too",
            "labelled": int((self.labels >= 0).sum()),
            "skipped": dict(self.skipped),
            "notices": self.decoded.notices,
        }

    def test_picture(self, index: int, side: int) -> Image.Image:
        try:
            return open_picture(
                self.root / self.decoded.names[index], side, self.preparation.levels
            )
        except Unreadable:  # it has gone since training began
            return super().test_picture(index, side)

    def refuse_output(self, path: Path, flag: str) -> None:
        refuse_inside(self.root, path, flag)
