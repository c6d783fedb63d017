"""ShapeNet-Rotation, or any other folder that `python -m render` wrote."""

import shlex
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from datamodules.images import TYPICAL_SAMPLE, ImageDataModule, Split, check_size
from datamodules.preparation import Content, Preparation
from render.folder import DatasetFolder, read_manifest
from render.rotation_error import median_error
from render.settings import LIMITS

PIXELS_AT_ONCE = 2**22


class ShapeNetRotation(ImageDataModule):
    """Rendered views of meshes, (N, 1, size, size), each labelled with its mesh."""

    stored_shuffled = True

    def __init__(
        self,
        root: str = "data/chairs",
        size: int | None = None,
        invert: bool = False,
        batch_size: int = 128,
        val_size: int | None = None,
        train_size: int | None = None,
        shortest_epoch: int = 0,
    ) -> None:
        """Read the rendered set's manifest.

        Args:
            root: The renderer's `--out`.
            size: Resize the views to this many pixels a side.
            invert: Show light meshes on black, which is what views and SCAE pad with.
            batch_size: Images in a training step, on each device.
            val_size: Training images set aside for validation; by default a twelfth.
            train_size: Use only this many of the other training images.
            shortest_epoch: An epoch repeats the images until it has this many.
        """
        check_size(size, *LIMITS["size"])
        self.folder, self.invert = DatasetFolder(Path(root).expanduser()), invert
        self.manifest = self._read_manifest()
        self.size = size or self.manifest["settings"]["size"]
        self.preparation = Preparation((1, self.size, self.size), invert=invert)
        if val_size is None:
            val_size = max(2, self.manifest["images"]["train"] // 12)
        super().__init__(batch_size, val_size, train_size)
        self.shortest_epoch, origin = shortest_epoch, self.manifest["origin"]
        self.name = "shapenet-rotation" if self.manifest["shapenet"] else f"rendered {origin}"

    @property
    def content(self) -> Content:
        return Preparation.like(self.splits.train.images[:TYPICAL_SAMPLE]).content

    def details(self) -> dict[str, object]:
        return {key: self.manifest[key] for key in ("origin", "meshes", "settings")}

    def load(self) -> tuple[Split, Split]:
        """Return the training and test views. Their rotations stay on disk, away from any loss."""
        return self._split("train"), self._split("test")

    def rotation_error(
        self, clusters: NDArray[np.int64], rotations: NDArray[np.float32]
    ) -> dict[str, Any]:
        listed = self.manifest.get("symmetries")
        moves = list(map(np.array, listed or [[np.eye(3)]] * len(self.manifest["meshes"])))
        true = self.splits.test.labels, self.folder.map("test", "rotations")
        return {
            "median": median_error(clusters, rotations, *true, moves),
            "forgives_symmetries": bool(listed),
        }

    def _read_manifest(self) -> dict[str, Any]:
        root = self.folder.path
        if self.folder.manifest.is_file():
            return read_manifest(self.folder.manifest)
        if self.folder.plan.exists():
            raise FileNotFoundError(f"{root} is half rendered; run its render command again")
        out = "data/chairs" if root.is_file() or any(root.glob("[!.]*")) else str(root)
        raise FileNotFoundError(
            f"{root} holds no rendered data set. Make one (--meshes PATH takes your own meshes): "
            f"python -m render --out {shlex.quote(out)}"
        )

    def _split(self, split: str) -> Split:
        images, labels = (self.folder.map(split, kind) for kind in ("images", "labels"))
        count, side = self.manifest["images"][split], self.manifest["settings"]["size"]
        if (images.shape, images.dtype, labels.shape) != ((count, side, side), np.uint8, (count,)):
            raise ValueError(f"the {split} arrays in {self.folder.path} do not fit its manifest")
        unchanged = self.size == side and not self.invert
        return Split(images[:, None] if unchanged else self._prepared(split), np.array(labels))

    def _prepared(self, split: str) -> NDArray[np.uint8]:
        """Resize and invert the views into a temporary file, since their folder is only read."""
        (count, side, _), size = self.folder.map(split, "images").shape, self.size
        step = max(1, PIXELS_AT_ONCE // max(side, size) ** 2)
        with tempfile.TemporaryFile() as file:
            for start in range(0, count, step):
                # A map for each chunk, so that the pages read do not add up in this process.
                chunk = torch.tensor(self.folder.map(split, "images")[start : start + step, None])
                chunk = F.interpolate(chunk, (size, size), mode="bilinear", antialias=True)
                file.write((255 - chunk if self.invert else chunk).numpy().tobytes())
            file.flush()
            return np.memmap(file, np.uint8, "r", shape=(count, 1, size, size))
