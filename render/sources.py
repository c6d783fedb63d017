"""Finds the meshes that `--meshes` names: in ShapeNetCore or any other folder, zipped or not."""

import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np

FORMATS = ".glb", ".obj", ".ply", ".off", ".stl"  # of one mesh saved twice, the first is taken
CHAIRS_SYNSET = "03001627"
SHAPENET_LAYOUTS = {
    "ShapeNetCore.v2": re.compile(r"(?:^|/)([^/]+)/models/model_normalized\.obj$"),
    "ShapeNetCore.v1": re.compile(r"(?:^|/)(?:\d{8}/|(?=[0-9a-f]{24,}/))([^/]+)/model\.obj$"),
}
SHAPENET_COUNT, MOST_MESHES = 10, 1000
LARGEST_UNPACKED = 8 * 2**30
T = TypeVar("T")


@dataclass(frozen=True)
class MeshFile:
    path: Path
    folder: Path  # a material or texture that is not where the mesh says is looked for in here
    root: Path = Path()  # nothing outside it is read


@dataclass(frozen=True)
class Found:
    origin: str
    meshes: dict[str, MeshFile]

    @property
    def shapenet(self) -> bool:
        return self.origin in SHAPENET_LAYOUTS


@contextmanager
def find_meshes(path: Path, ids: Sequence[str], count: int | None, seed: int) -> Iterator[Found]:
    """The files last as long as the context, since those of a zip are unpacked for it."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; give a folder or a zip as --meshes")
    path = path.resolve()
    path = next(
        p for p in (path / CHAIRS_SYNSET, path / f"{CHAIRS_SYNSET}.zip", path) if p.exists()
    )
    if path.is_dir():
        names = [
            Path(folder, file).relative_to(path.parent).as_posix()
            for folder, _, files in os.walk(path, followlinks=True)
            for file in files
        ]
        origin, meshes = _recognise(names, path)
        yield Found(origin, _under(path.parent, path, choose(meshes, origin, ids, count, seed)))
        return
    if path.suffix.lower() in FORMATS:
        raise ValueError(f"{path} is a single mesh; give a folder of two or more as --meshes")
    with TemporaryDirectory() as unpacked:
        try:
            with zipfile.ZipFile(path) as archive:
                origin, meshes = _recognise(archive.namelist(), path)
                meshes = choose(meshes, origin, ids, count, seed)
                # Outside ShapeNet, meshes may share a folder of textures.
                own = {mesh.folder for mesh in meshes.values()}
                _unpack(archive, own if origin in SHAPENET_LAYOUTS else {Path()}, unpacked)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise ValueError(f"{path} cannot be read as a zip ({error}); fetch it again") from error
        yield Found(origin, _under(Path(unpacked), Path(unpacked), meshes))


def choose(
    meshes: dict[str, T], origin: str, ids: Sequence[str], count: int | None, seed: int
) -> dict[str, T]:
    """The meshes named, or else `count` drawn by the seed: ten of ShapeNet's, or all of others."""
    if unknown := [each for each in ids if each not in meshes]:
        raise ValueError(f"{origin} has no mesh {unknown[0]}; it has, say, {min(meshes)}")
    if len(set(ids)) < len(ids):
        raise ValueError(f"--ids lists {max(ids, key=ids.count)} twice")
    names = list(ids) or sorted(meshes)
    if count is None:
        count = SHAPENET_COUNT if origin in SHAPENET_LAYOUTS and not ids else len(names)
    if count > len(names):
        raise ValueError(f"{origin} has only {len(names)} of {count} meshes; lower --count")
    if count < 2:
        raise ValueError(f"a data set needs two meshes or more, and {origin} gives {count}")
    if count > MOST_MESHES:
        raise ValueError(f"{count} meshes are more than {MOST_MESHES}; choose fewer with --count")
    drawn = sorted(np.random.RandomState([seed % 2**32]).permutation(len(names))[:count])
    return {names[place]: meshes[names[place]] for place in drawn}


def _recognise(names: list[str], source: Path) -> tuple[str, dict[str, MeshFile]]:
    """Where the meshes come from, and each one's file by its name."""
    names = [
        name
        for name in names
        if name.lower().endswith(FORMATS) and not re.search(r"/\.|^\._|(^|/)__MACOSX/", name)
    ]
    if not names:
        raise ValueError(f"{source} holds no mesh ({', '.join(FORMATS)})")
    names = [name for name in names if CHAIRS_SYNSET in name.split("/")] or names
    for version, layout in SHAPENET_LAYOUTS.items():
        if matches := [match for name in names if (match := layout.search(name))]:
            files = {m[1]: MeshFile(Path(m.string), Path(m.string[: m.end(1)])) for m in matches}
            return version, files
    return source.name, _plain_meshes([PurePosixPath(name) for name in names])


def _plain_meshes(paths: list[PurePosixPath]) -> dict[str, MeshFile]:
    """Each file in the meshes' common folder is a mesh, and so is each folder in it."""
    common = Path(os.path.commonpath([path.parent for path in paths]))
    candidates = defaultdict(list)
    for path in map(Path, paths):
        top, *below = path.relative_to(common).parts
        mesh = MeshFile(path, common / top if below else common)
        candidates[top if below else path.stem].append(mesh)
    for name, files in candidates.items():
        if len({mesh.path.stem for mesh in files}) > 1:
            listed = ", ".join(sorted(mesh.path.name for mesh in files)[:3])
            raise ValueError(f"the folder {name} holds several meshes ({listed}); keep one in each")
    return {
        name: min(files, key=lambda mesh: (FORMATS.index(mesh.path.suffix.lower()), mesh.path))
        for name, files in candidates.items()
    }


def _unpack(archive: zipfile.ZipFile, folders: set[Path], into: str) -> None:
    prefixes = tuple(f"{folder.as_posix()}/".removeprefix("./") for folder in folders)
    members = [each for each in archive.infolist() if each.filename.startswith(prefixes)]
    if sum(each.file_size for each in members) > LARGEST_UNPACKED:
        raise ValueError(f"the meshes in {archive.filename} exceed {LARGEST_UNPACKED >> 30} GiB")
    archive.extractall(into, members)


def _under(base: Path, root: Path, meshes: dict[str, MeshFile]) -> dict[str, MeshFile]:
    return {name: MeshFile(base / m.path, base / m.folder, root) for name, m in meshes.items()}
