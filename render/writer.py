"""Fills a data set's folder so that a kill at any moment loses only the jobs that are running.

Arrays grow as `.part` files. A job's byte in `progress.part` is set only once its rows are on disk.
"""

import fcntl
import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from render.folder import DatasetFolder, read_manifest
from render.settings import SPLITS, Settings

SPARE_BYTES = 16 * 2**20
SHEET_COLUMNS, MOST_SHEET_ROWS = 12, 50
CELL, CAPTION = 128, 18  # pixels of the contact sheet


class Writer:
    """Writes the data set that a manifest describes, or what its folder still lacks."""

    def __init__(self, folder: DatasetFolder, manifest: dict[str, Any]) -> None:
        self.folder, self.manifest = folder, manifest
        self.progress = folder.path / "progress.part"
        side = manifest["settings"]["size"]
        self.rows = {
            "images": np.dtype((np.uint8, (side, side))),
            "labels": np.dtype(np.int64),
            "rotations": np.dtype((np.float32, (3, 3))),
        }

    def is_finished(self) -> bool:
        """Tell whether the data set is whole. Refuse a folder with anything else, or no room."""
        out = self.folder.path
        if out.exists() and not out.is_dir():
            raise NotADirectoryError(f"{out} is a file; give a folder as --out")
        for record in self.folder.manifest, self.folder.plan:
            if record.exists():
                self._refuse_another(read_manifest(record))
                break
        else:
            if other := next(out.glob("[!.]*"), None):
                raise FileExistsError(f"{out} already holds {other.name}; choose another --out")
        if not self.folder.manifest.exists():
            self._refuse_small_disk()
            return False
        for split, kind in product(SPLITS, self.rows):
            self.folder.map(split, kind)  # raises if it is damaged
        return True

    @contextmanager
    def writing(self, jobs: int) -> Iterator[bytes]:
        """Lock the folder, and give a byte for each job, set if it is done. At the end, finish."""
        self.folder.path.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.folder.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileExistsError(f"another render is writing {self.folder.path}") from None
            self.is_finished()  # another render may have begun, and ended, since the first look
            if not self.progress.exists():
                self._begin()
            yield self.progress.read_bytes().ljust(jobs, b"\0")
            self._finish()
        finally:
            os.close(lock)

    def write(
        self, job: int, split: str, places: NDArray[np.int64], arrays: dict[str, np.ndarray]
    ) -> None:
        """Write a job's rows, and mark it as done. Several processes may write at once."""
        for kind, row in self.rows.items():
            with self._part(split, kind).open("r+b") as file:
                start = file.seek(-row.itemsize * self.manifest["images"][split], os.SEEK_END)
                for place, values in zip(places, arrays[kind].astype(row.base), strict=True):
                    os.pwrite(file.fileno(), values.tobytes(), start + row.itemsize * place)
                os.fdatasync(file)
        with self.progress.open("r+b") as file:
            os.pwrite(file.fileno(), b"\1", job)

    def _begin(self) -> None:
        staged = self.folder.path / ".unfinished.json"
        staged.write_text(json.dumps(self.manifest, indent=2) + "\n")
        staged.replace(self.folder.plan)
        for split, (kind, row) in product(SPLITS, self.rows.items()):
            shape = self.manifest["images"][split], *row.shape
            np.lib.format.open_memmap(self._part(split, kind), "w+", row.base, shape)
        self.progress.touch()

    def _finish(self) -> None:
        for split, kind in product(SPLITS, self.rows):
            if self._part(split, kind).exists():
                self._part(split, kind).replace(self.folder.array(split, kind))
        _draw_sheet(self.folder, [mesh["name"] for mesh in self.manifest["meshes"]])
        self.progress.unlink()
        self.folder.plan.replace(self.folder.manifest)

    def _part(self, split: str, kind: str) -> Path:
        return self.folder.array(split, kind).with_suffix(".part")

    def _refuse_another(self, theirs: dict[str, Any]) -> None:
        settings = vars(Settings()) | theirs["settings"]  # a later flag is off in an earlier set
        differences = [
            f"--{name} {settings[name]}"
            for name, value in self.manifest["settings"].items()
            if settings[name] != value
        ]
        if theirs["meshes"] != self.manifest["meshes"]:
            differences.append("other meshes")
        if differences:
            raise FileExistsError(
                f"{self.folder.path} holds a data set with {', '.join(differences)}; "
                "choose another --out, or delete it"
            )

    def _refuse_small_disk(self) -> None:
        out = self.folder.path.absolute()
        total = sum(self.manifest["images"].values()) * sum(r.itemsize for r in self.rows.values())
        needed = total + SPARE_BYTES - sum(512 * file.stat().st_blocks for file in out.glob("*"))
        free = shutil.disk_usage(next(path for path in (out, *out.parents) if path.exists())).free
        if needed > free:
            raise OSError(
                f"{self.folder.path} needs {math.ceil(needed / 1e6):,} MB and its disk has "
                f"{free // 10**6:,} MB free; make room, or lower --views or --size"
            )


def _draw_sheet(folder: DatasetFolder, names: list[str]) -> None:
    """Draw the contact sheet: a row of training views for each mesh, under its label and name."""
    images, labels = folder.map("train", "images"), folder.map("train", "labels")
    shown = names[:MOST_SHEET_ROWS]
    sheet = Image.new("L", (SHEET_COLUMNS * (CELL + 1), len(shown) * (CELL + CAPTION)), 225)
    for label, name in enumerate(shown):
        top = label * (CELL + CAPTION)
        caption = f"{label}  {name}".encode(errors="replace").decode()
        ImageDraw.Draw(sheet).text((4, top + 2), caption, fill=0, font_size=13)
        for column, place in enumerate(np.flatnonzero(labels == label)[:SHEET_COLUMNS]):
            view = Image.fromarray(images[place]).resize((CELL, CELL), Image.Resampling.BOX)
            sheet.paste(view, (column * (CELL + 1), top + CAPTION))
    sheet.save(folder.sheet)
