"""A program's own images, prepared as a folder's are, but with no cache on disk."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from datamodules.batches.split import random_order
from datamodules.files.cache import Decoded
from datamodules.image_folder import SIZES, ImageFolder
from datamodules.images import check_size
from datamodules.preparation import Content
from datamodules.preparation.survey import PreparationSettings
from datamodules.sources import source_of


class InMemory(ImageFolder):
    """A program's own images as a data set, held as one `uint8` array of (N, C, size, size).

    They have no labels, and all of them are the test set too.
    """

    name = "own images"

    def __init__(
        self,
        images: Any,
        content: Content | Literal["auto"] = "auto",
        size: int = 32,
        colour: bool | Literal["auto"] = "auto",
        crop: bool | Literal["auto"] = "auto",
        batch_size: int = 128,
        val_size: int | None = None,
        train_size: int | None = None,
        shortest_epoch: int = 4000,
        levels: Literal["data", "type"] = "data",
        progress: bool = True,
    ) -> None:
        """Read and prepare the images.

        Args:
            images: A folder, a `Dataset`, an array or tensor of (N, H, W), (N, C, H, W) or
                (N, H, W, C), or a list of paths, PIL images or arrays.
            content: `drawings` are any shapes on a plain ground, and become light on black.
                `auto` looks at a sample, and takes objects of several colours for photographs.
            size: Images are resized to this many pixels a side.
            colour: Keep colour; `auto` keeps that of photographs and objects, but not a pen's.
            crop: Crop each drawing to its ink; `auto` does not if all are framed alike.
            batch_size: Images in a training step, on each device.
            val_size: Images set aside for validation; by default a tenth, and at most 1,000.
            train_size: Train on only this many of the others.
            shortest_epoch: An epoch repeats the images until it has this many.
            levels: What sets black and white in images of over 8 bits: the values in the `data`,
                or the range of their `type`.
            progress: Show a progress bar while the images are read.
        """
        check_size(size, *SIZES)
        source = source_of(images)
        preparation = source.survey(PreparationSettings(size, content, colour, crop, levels))
        pixels = np.empty((len(source.names), *preparation.shape), np.uint8)
        for row, image in enumerate(source.read(preparation, progress)):
            pixels[row] = image
        order = random_order(len(source.names))  # an array is often sorted by class
        pixels, names = pixels[order], [source.names[place] for place in order]
        self.init_arguments["images"] = pixels  # the caller's are not held on to
        self.folder, self.root = source.root, (source.root or Path()).absolute()
        self.decoded = Decoded(pixels, names, preparation, source.notices, source.skipped)
        self._plan(None, batch_size, val_size, train_size, shortest_epoch)

    def refuse_output(self, path: Path, flag: str) -> None:
        if self.folder:
            super().refuse_output(path, flag)
