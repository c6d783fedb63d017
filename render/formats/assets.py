"""Finds and reads the files that a mesh names: its material libraries, textures and buffers."""

import io
import os
import re
from functools import cached_property
from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import NDArray
from PIL import Image

from render.formats.wavefront import LIBRARY, plain_mtl
from render.sources import MeshFile

LARGEST_FILE = 512 * 2**20
LARGEST_TEXTURE = 1024  # pixels a side; larger ones are shrunk
UNREADABLE = OSError, Image.DecompressionBombError


class Unsupported(ValueError):
    """A valid mesh needs something that we lack. The message is put after the mesh's name."""


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def texture_pixels(image: Image.Image, opaque: bool = False) -> NDArray[np.uint8]:
    """Return a texture as RGBA bytes, shrunk if it is large."""
    if image.mode.startswith("I;16"):  # `convert` would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGB" if opaque else "RGBA").convert("RGBA")
    scale = min(1, LARGEST_TEXTURE / max(image.size))
    width, height = (max(1, round(scale * length)) for length in image.size)  # a ramp has one row
    return np.asarray(image.resize((width, height)))


class Assets(trimesh.resolvers.FilePathResolver):
    """The files of one mesh. It replaces trimesh's resolver, which drops ShapeNet's textures."""

    def __init__(self, mesh: MeshFile) -> None:
        super().__init__(str(mesh.path))
        self.mesh = mesh
        self.libraries: list[str] = []
        self.lacking: dict[str, None] = {}

    def get(self, name: str) -> bytes:
        if name == LIBRARY:
            return "\n".join(map(self._library, self.libraries)).encode()
        try:
            with Image.open(path := self._find(name)) as image:
                image.load()
            return path.read_bytes()
        except UNREADABLE:
            self.lacking[name] = None
            raise

    def texture(self, name: str) -> NDArray[np.uint8] | None:
        try:
            return texture_pixels(Image.open(io.BytesIO(self.get(name))))
        except UNREADABLE:
            return None

    def buffer(self, name: str) -> bytes:
        try:
            path = self._find(name)
        except FileNotFoundError:
            raise Unsupported(f"keeps its data in {name}; put that file beside it") from None
        if path.stat().st_size > LARGEST_FILE:
            raise Unsupported(f"has more than {LARGEST_FILE >> 20} MiB in {name}; simplify it")
        return path.read_bytes()

    @cached_property
    def _files(self) -> list[Path]:
        return sorted(path for path in self.mesh.folder.rglob("*") if path.is_file())

    def _library(self, name: str) -> str:
        try:
            return plain_mtl(read_text(self._find(name)))
        except (OSError, IndexError):
            self.lacking[name] = None
            return ""

    def _find(self, name: str) -> Path:
        """Find a file by its path, or else by its name, since exporters write their own paths."""
        name = name.strip().strip('"').replace("\\", "/")
        exact = Path(os.path.normpath(self.mesh.path.parent / name))
        if exact.is_relative_to(self.mesh.root) and exact.is_file():
            return exact
        last = re.compile(r"(?:^|[/\s])(?=([^/]+)$)")  # a space may end an option, like `-s 1 1`
        for ending in last.findall(name.lower()):
            if found := [path for path in self._files if path.name.lower() == ending]:
                return found[0]
        raise FileNotFoundError(name)
