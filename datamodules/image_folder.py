"""A folder of the user's own images, flat or nested, with labels or without."""

import atexit
import math
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import Image
from platformdirs import user_cache_path
from pytorch_lightning.utilities import rank_zero_only

from datamodules.files.cache import Unwritable, decode_folder
from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.labels import read_labels
from datamodules.files.listing import FEWEST_IMAGES, refuse_inside
from datamodules.files.reading import warnings_of
from datamodules.images import ImageDataModule, Split, check_size
from datamodules.preparation import Content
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
        trains_on_all: bool = False,
        pad: bool = False,
    ) -> None:
        """Decode the folder, or take it from the cache.

        Args:
            root: The folder of images. It is only read.
            labels: For scoring alone: a CSV file with the columns `path` and `label`, or `folders`
                if each of `root`'s top folders is a class. `folders:N` takes the folders at level
                N, and `folders:last` each image's own.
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
            trains_on_all: Train on the validation images too, for a folder that has none to spare.
            pad: Make a photograph square by repeating its edges, and not by squeezing it.
        """
        if not root:
            raise ValueError("give the folder of your images as --data.root")
        check_size(size, *SIZES)
        self.root, self.trains_on_all = Path(root).expanduser(), trains_on_all
        caches = Path(cache or user_cache_path("unsupervised-visual-learning")).expanduser()
        self.refuse_output(caches, "--data.cache")
        settings = PreparationSettings(size, content, colour, crop, levels, edition, pad)
        try:
            self.decoded = decoded = decode_folder(self.root, settings, caches)
        except Unwritable as fault:
            if cache:
                raise
            print(f"warning: {fault}. This run uses a temporary one.", file=sys.stderr)
            self.refuse_output(Path(tempfile.gettempdir()), "--data.cache")
            atexit.register(shutil.rmtree, spare := tempfile.mkdtemp(), ignore_errors=True)
            self.decoded = decoded = decode_folder(self.root, settings, Path(spare))
        for warning in warnings_of(self.root, decoded.skipped, decoded.notices):
            rank_zero_only(print)(f"warning: {warning}", file=sys.stderr)
        self._plan(labels, batch_size, val_size, train_size, shortest_epoch)

    def _plan(
        self, labels: str | None, batch: int, val: int | None, train: int | None, shortest: int
    ) -> None:
        """Label the decoded images, and suit the splits and the run's length to their number."""
        names, self.skipped = self.decoded.names, self.decoded.skipped
        if len(names) < FEWEST_IMAGES:
            raise ValueError(f"training needs {FEWEST_IMAGES} images or more, not {len(names)}")
        self.labels, self.class_names = read_labels(labels, self.root, names, self.skipped)
        tenth = max(2, min(len(names) // 10, LARGEST_VALIDATION))
        super().__init__(batch, tenth if val is None else val, train)
        self.fingerprint, self.preparation = self.decoded.fingerprint, self.decoded.preparation
        self.shortest_epoch, images = shortest, len(self.splits.train)
        epoch = images * max(1, math.ceil(shortest / images))
        self.suggested_epochs = max(FEWEST_EPOCHS, round(SEEN_PER_ROOT * images**0.5 / epoch))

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
        path = self.root / self.decoded.names[index]
        try:
            return open_picture(path, side, self.preparation.levels)
        except Unreadable:  # it has gone since training began, or never was a file
            return super().test_picture(index, side)

    def refuse_output(self, path: Path, flag: str) -> None:
        refuse_inside(self.root, path, flag)
