"""Finds the meshes that `--meshes` names: ShapeNetCore, ModelNet or any folder, zipped or not."""

import os
import re
import warnings
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np

# Of one mesh saved twice, the first is taken.
FORMATS = ".glb", ".obj", ".ply", ".off", ".stl", ".gltf", ".drc"
SECOND_COPIES = ".gltf", ".drc"  # what they are taken for, beside another format
UNREAD_FORMATS = (
    *(".fbx", ".dae", ".3ds", ".3mf", ".amf", ".abc", ".blend", ".max", ".c4d", ".ma", ".mb"),
    *(".usd", ".usda", ".usdc", ".usdz", ".wrl", ".vrml", ".x3d", ".vrm", ".lwo", ".skp", ".3dm"),
    *(".step", ".stp", ".iges", ".igs", ".dxf", ".vtk", ".vtp", ".vtu", ".msh", ".mesh", ".kmz"),
    *(".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz"),  # they may hold meshes
)
CHAIRS_SYNSET = "03001627"
SHAPENET_LAYOUTS = {
    "ShapeNetCore.v2": re.compile(r"(?:^|/)([^/]+)/models/model_normalized\.obj$"),
    "ShapeNetCore.v1": re.compile(r"(?:^|/)(?:\d{8}/|(?=[0-9a-f]{24,}/))([^/]+)/model\.obj$"),
}
MODELNET, MODELNET_CHAIRS = "ModelNet", "chair"
MODELNET_LAYOUT = re.compile(r"(?:^|/)(?:([^/]+)/)?(train|test)/[^/]+\.off$", re.IGNORECASE)
USUAL_COUNT, MOST_MESHES = 10, 1000
MOST_NAMED = 10  # files in a warning
LARGEST_UNPACKED = 8 * 2**30
T = TypeVar("T")


class LeftOutWarning(UserWarning):
    """A file that may be a mesh is not among those to choose from."""


@dataclass(frozen=True)
class MeshFile:
    """A mesh's file, and where its materials and textures may be."""

    path: Path
    folder: Path  # a material or texture that is not where the mesh says is looked for in here
    root: Path = Path()  # nothing outside it is read


Files = dict[str, MeshFile]  # by the meshes' names


@contextmanager
def find_meshes(
    path: Path, ids: Sequence[str], count: int | None, seed: int
) -> Iterator[tuple[str, Files]]:
    """Give the meshes' origin and the chosen files. A zip's files last as long as the context."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; give a folder or a zip as --meshes")
    path = path.resolve()
    path = next(filter(Path.exists, (path / CHAIRS_SYNSET, path / f"{CHAIRS_SYNSET}.zip", path)))
    if path.is_dir():
        names = [
            Path(folder, file).relative_to(path.parent).as_posix()
            for folder, _, files in os.walk(path, onerror=_warn_of_folder, followlinks=True)
            for file in files
        ]
        origin, meshes = _recognise(names, path)
        yield origin, _under(path.parent, path, choose(meshes, origin, ids, count, seed))
        return
    if path.suffix.lower() in FORMATS:
        raise ValueError(f"{path} is a single mesh; give a folder of two or more as --meshes")
    with TemporaryDirectory() as unpacked:
        try:
            with zipfile.ZipFile(path) as archive:
                origin, meshes = _recognise(archive.namelist(), path)
                meshes = choose(meshes, origin, ids, count, seed)
                _unpack(archive, origin, meshes, unpacked)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise ValueError(f"{path} cannot be read as a zip ({error}); fetch it again") from error
        yield origin, _under(Path(unpacked), Path(unpacked), meshes)


def choose(
    meshes: dict[str, T], origin: str, ids: Sequence[str], count: int | None, seed: int
) -> dict[str, T]:
    """Choose the meshes in `ids`, or draw `count`: by default ten of a collection, or else all."""
    if unknown := [name for name in ids if name not in meshes]:
        raise ValueError(f"{origin} has no mesh {unknown[0]}; it has, say, {min(meshes)}")
    if len(set(ids)) < len(ids):
        raise ValueError(f"--ids lists {max(ids, key=ids.count)} twice")
    names = list(ids) or sorted(meshes)
    if count is None:
        usual = USUAL_COUNT if origin in SHAPENET_LAYOUTS else min(USUAL_COUNT, len(names))
        count = usual if origin in (MODELNET, *SHAPENET_LAYOUTS) and not ids else len(names)
    if count > len(names):
        raise ValueError(f"{origin} has only {len(names)} of {count} meshes; lower --count")
    if count < 2:
        raise ValueError(f"a data set needs two meshes or more, and {origin} gives {count}")
    if count > MOST_MESHES:
        raise ValueError(f"{count} meshes are more than {MOST_MESHES}; choose fewer with --count")
    drawn = sorted(np.random.RandomState([seed % 2**32]).permutation(len(names))[:count])
    return {names[place]: meshes[names[place]] for place in drawn}


def _recognise(names: list[str], source: Path) -> tuple[str, Files]:
    """Recognise the collection that the files belong to, if any, and name each mesh."""
    names = [name for name in names if not re.search(r"/\.|^\._|(^|/)__MACOSX/", name)]
    unread = sorted(name for name in names if name.lower().endswith(UNREAD_FORMATS))
    names = [name for name in names if name.lower().endswith(FORMATS)]
    if not names:
        remedy = f"; unpack or convert such files as {unread[0]}" if unread else ""
        raise ValueError(f"{source} holds no mesh ({', '.join(FORMATS)}){remedy}")
    _warn_left_out(unread, f"in a format that is not read; unpack, or export as {FORMATS[0]}")
    names = [name for name in names if CHAIRS_SYNSET in name.split("/")] or names
    origin, meshes = _shapenet(names) or _modelnet(names) or ("", {})
    reason = f"outside the layout of {origin}"
    if not origin:
        meshes = _plain_meshes([Path(name) for name in names])
        reason = "another file has the same mesh's name"
    taken = {mesh.path for mesh in meshes.values()}
    _warn_left_out(sorted(name for name in names if Path(name) not in taken), reason)
    if origin == MODELNET:
        chairs = {n: m for n, m in meshes.items() if m.folder.parent.name == MODELNET_CHAIRS}
        meshes = chairs or meshes
    # A folder that merely bears the name must not pass for the collection.
    return origin or source.name + "/" * (source.name == MODELNET), meshes


def _shapenet(names: list[str]) -> tuple[str, Files] | None:
    for version, layout in SHAPENET_LAYOUTS.items():
        if matches := [match for name in names if (match := layout.search(name))]:
            files = {m[1]: MeshFile(Path(m.string), Path(m.string[: m.end(1)])) for m in matches}
            return version, files
    return None


def _modelnet(names: list[str]) -> tuple[str, Files] | None:
    """Recognise ModelNet. Its splits are pooled, since we test on new views of the same meshes."""
    matches = [match for name in names if (match := MODELNET_LAYOUT.search(name))]
    if not any(m[1] for m in matches) and len({m[2] for m in matches}) < 2:
        return None  # at most a plain folder called `train`
    paths = [Path(match.string) for match in matches]
    stems = Counter(path.stem for path in paths)
    long = {path: "/".join([*path.parts[-3:-1], path.stem]) for path in paths}
    files = {p.stem if stems[p.stem] == 1 else long[p]: MeshFile(p, p.parent) for p in paths}
    return MODELNET, files


def _plain_meshes(paths: list[Path]) -> Files:
    """Take each file in the meshes' common folder for a mesh, and each folder in it too."""
    common = Path(os.path.commonpath([path.parent for path in paths]))
    candidates = defaultdict(list)
    for path in paths:
        top, *below = path.relative_to(common).parts
        mesh = MeshFile(path, common / top if below else common)
        candidates[top if below else path.stem].append(mesh)
    for name, files in candidates.items():
        files[:] = [m for m in files if m.path.suffix.lower() not in SECOND_COPIES] or files
        if len({mesh.path.stem for mesh in files}) > 1:
            listed = ", ".join(sorted(mesh.path.name for mesh in files)[:3])
            raise ValueError(f"the folder {name} holds several meshes ({listed}); keep one in each")
    return {
        name: min(files, key=lambda mesh: (FORMATS.index(mesh.path.suffix.lower()), mesh.path))
        for name, files in candidates.items()
    }


def _warn_left_out(names: list[str], reason: str) -> None:
    if names:
        more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
        listed = ", ".join(names[:MOST_NAMED])
        warnings.warn(f"left out {listed}{more}: {reason}", LeftOutWarning, stacklevel=2)


def _warn_of_folder(error: OSError) -> None:
    _warn_left_out([error.filename], f"not readable ({error.strerror})")


def _unpack(archive: zipfile.ZipFile, origin: str, meshes: Files, into: str) -> None:
    """Unpack a collection's chosen meshes, or else all, since others may share their textures."""
    members = archive.infolist()
    if origin in (MODELNET, *SHAPENET_LAYOUTS):
        own = tuple(str(m.path) if origin == MODELNET else f"{m.folder}/" for m in meshes.values())
        members = [member for member in members if member.filename.startswith(own)]
    if sum(member.file_size for member in members) > LARGEST_UNPACKED:
        raise ValueError(f"the meshes in {archive.filename} exceed {LARGEST_UNPACKED >> 30} GiB")
    archive.extractall(into, members)


def _under(base: Path, root: Path, meshes: Files) -> Files:
    return {name: MeshFile(base / m.path, base / m.folder, root) for name, m in meshes.items()}
