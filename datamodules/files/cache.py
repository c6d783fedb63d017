"""A folder's prepared images in one memory-mapped file. Only new or changed files are decoded.

`index.json` names the file of pixels, and is replaced after it, so a kill leaves a whole cache.
Each file of pixels has a new name, since Windows cannot replace one that a run has mapped.
"""

import hashlib
import json
import math
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from datamodules.files.listing import Skipped, list_images, stamp_of
from datamodules.files.reading import Read, none_readable, read_image, read_with_notices
from datamodules.preparation import DRAWING_SIDE, Preparation
from datamodules.preparation.survey import PreparationSettings, readable_pictures, shuffled

FORMAT_VERSION = 4  # it is part of the cache's name, so raise it when pixels are prepared otherwise


def cache_key(*facts: object) -> str:
    """Return a digest of `facts` to name a cache by, which also changes with `FORMAT_VERSION`."""
    return hashlib.sha256(ascii((FORMAT_VERSION, *facts)).encode()).hexdigest()[:32]


class Unwritable(OSError):
    """The cache's folder is read-only, or its disk is full."""


@dataclass
class Decoded:
    """A folder's prepared images, and what could not be read."""

    images: NDArray[np.uint8]  # (N, C, H, W), in an order that is random and never changes
    names: list[str]
    skipped: list[Skipped]
    preparation: Preparation
    fingerprint: str  # of the pixels
    notices: dict[str, str]  # by name: what is lost of the file


@dataclass
class _Index:
    """The content of `index.json`: which files the cache holds, and how they were prepared."""

    stamps: dict[str, str]  # by name, in the order of the images
    preparation: Preparation
    fingerprint: str
    file: str
    notices: dict[str, str]

    @classmethod
    def of(cls, cache: Path) -> "_Index | None":
        """Read a cache's index, or return None if the cache is missing or damaged."""
        try:
            stored = json.loads((cache / "index.json").read_bytes())
            index = cls(**stored | {"preparation": Preparation.of(stored["preparation"])})
            with (cache / index.file).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest()[:32] == index.fingerprint:
                    return index
        except FileNotFoundError:  # none yet, or cleaned away in part
            return None
        except (ValueError, TypeError, KeyError):
            pass
        print(f"warning: the cache {cache} is damaged, and is built again", file=sys.stderr)
        return None

    def faults_if_current(self, root: Path, stamps: dict[str, str]) -> list[Skipped] | None:
        """Return why the other files are not in the cache, or None if a file is changed or new."""
        if not self.stamps.items() <= stamps.items():
            return None
        faults = []
        for name in stamps.keys() - self.stamps.keys():
            read = read_image(root, name, self.preparation.working_side, self.preparation.pixels)
            if not isinstance(read, Skipped):
                return None
            faults.append(read)
        return faults

    def images(self, cache: Path) -> NDArray[np.uint8]:
        shape = len(self.stamps), *self.preparation.shape
        return np.memmap(cache / self.file, np.uint8, "r", shape=shape)


def decode_folder(root: Path, settings: PreparationSettings, caches: Path) -> Decoded:
    """Return a folder's prepared images from its cache in `caches`, which is first updated."""
    listing, whole = list_images(root), root.resolve()
    stamps = {name: stamp_of(whole / name) for name in shuffled(listing.names)}
    cache = caches / cache_key(whole, settings)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "lock"):  # ranks and other runs wait for the first
            index, unreadable = _current(root, stamps, settings, cache)
            images = index.images(cache)
    except OSError as error:
        raise Unwritable(
            f"the cache {cache} could not be written ({error.strerror}); give another --data.cache"
        ) from error
    skipped = sorted(listing.skipped + unreadable)
    names = list(index.stamps)
    return Decoded(images, names, skipped, index.preparation, index.fingerprint, index.notices)


def _current(
    root: Path, stamps: dict[str, str], settings: PreparationSettings, cache: Path
) -> tuple[_Index, list[Skipped]]:
    """Update a cache, and return its index and the files that cannot be read."""
    old = _Index.of(cache)
    if old and (unreadable := old.faults_if_current(root, stamps)) is not None:
        return old, unreadable
    preparation = settings.preparation_of(readable_pictures(root, stamps, DRAWING_SIDE))
    size, free = len(stamps) * math.prod(preparation.shape), shutil.disk_usage(cache).free
    if size > free:
        raise ValueError(
            f"the images need {size / 2**30:.1f} GiB in {cache}, where {free / 2**30:.1f} are "
            "free; lower --data.size, or give another --data.cache"
        )
    new = _Index({}, preparation, "", f"{uuid.uuid4().hex}.pixels", {})
    reads = _old_or_new(root, stamps, cache, old, new)
    unreadable = _store(root, stamps, cache, reads, new)
    for outdated in set(cache.glob("*.pixels")) - {cache / new.file}:
        with suppress(PermissionError):  # Windows keeps what a run has mapped; it goes next time
            outdated.unlink()
    return new, unreadable


def _old_or_new(
    root: Path, stamps: dict[str, str], cache: Path, old: _Index | None, new: _Index
) -> Iterator[Read]:
    """Yield each image's pixels, from the old cache if its file has not changed."""
    kept = {}
    if old is not None and old.preparation == new.preparation:
        rows = enumerate(old.stamps.items())
        kept = {name: row for row, (name, stamp) in rows if stamps.get(name) == stamp}
        new.notices |= {name: notice for name, notice in old.notices.items() if name in kept}
    others = [name for name in stamps if name not in kept]
    fresh = read_with_notices(root, others, new.preparation, new.notices)
    images = old.images(cache) if old else np.empty(0, np.uint8)
    for name in stamps:
        yield images[kept[name]] if name in kept else next(fresh)
    yield from fresh  # nothing is left, but its progress bar and its workers must end


def _store(
    root: Path, stamps: dict[str, str], cache: Path, reads: Iterator[Read], index: _Index
) -> list[Skipped]:
    """Write the pixels, fill `index` in and write it, and return the files that were skipped."""
    skipped, digest, staged = [], hashlib.sha256(), cache / "staged"
    try:
        with staged.open("wb") as file:
            for (name, stamp), image in zip(stamps.items(), reads, strict=True):
                if isinstance(image, Skipped):
                    skipped.append(image)
                    continue
                index.stamps[name] = stamp
                digest.update(pixels := image.tobytes())
                file.write(pixels)
        if not index.stamps:
            raise none_readable(root, skipped)
        index.fingerprint = digest.hexdigest()[:32]
        staged.rename(cache / index.file)
        staged.write_text(json.dumps(asdict(index)))
        staged.replace(cache / "index.json")
    finally:
        staged.unlink(missing_ok=True)
    return skipped
