"""A folder's prepared images in one memory-mapped file. Only new or changed files are decoded.

`index.json` names the file of pixels, and is replaced after it, so a kill leaves a whole cache.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from datamodules.files.listing import Skipped, list_images
from datamodules.files.reading import Read, none_readable, read_image, read_images
from datamodules.files.survey import Wishes
from datamodules.preparation import Preparation

FORMAT_VERSION = 1  # it is part of the cache's name, so raise it when pixels are prepared otherwise


@dataclass
class Decoded:
    images: NDArray[np.uint8]  # (N, C, H, W), in an order that is random and never changes
    names: list[str]
    skipped: list[Skipped]
    preparation: Preparation
    fingerprint: str  # of the pixels


@dataclass
class _Index:
    stamps: dict[str, str]  # by name, in the order of the images
    preparation: Preparation
    fingerprint: str

    @classmethod
    def of(cls, cache: Path) -> "_Index | None":
        try:
            stored = json.loads((cache / "index.json").read_bytes())
            index = cls(**stored | {"preparation": Preparation.of(stored["preparation"])})
            index.images(cache)
        except (OSError, ValueError):  # none yet, or cleaned away in part
            return None
        return index

    def faults_if_current(self, root: Path, stamps: dict[str, str]) -> list[Skipped] | None:
        """Why the other files are not in the cache; None if a file has changed or is new."""
        if not self.stamps.items() <= stamps.items():
            return None
        others = (name for name in stamps if name not in self.stamps)
        faults = []
        for name in others:
            if not isinstance(read := read_image(root, name, self.preparation), Skipped):
                return None
            faults.append(read)
        return faults

    def images(self, cache: Path) -> NDArray[np.uint8]:
        shape = len(self.stamps), *self.preparation.shape
        return np.memmap(cache / f"{self.fingerprint}.pixels", np.uint8, "r", shape=shape)


def decode_folder(root: Path, wishes: Wishes, caches: Path) -> Decoded:
    listing = list_images(root)
    stamps = {name: _stamp(root / name) for name in sorted(listing.names, key=_digest)}
    cache = caches / _digest(repr((FORMAT_VERSION, root.resolve(), wishes)))
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):  # ranks and other runs wait for the first
        index = _Index.of(cache)
        unreadable = index.faults_if_current(root, stamps) if index else None
        if index is None or unreadable is None:
            preparation = wishes.preparation(root, list(stamps))
            images = _old_or_new(root, stamps, preparation, cache, index)
            index, unreadable = _store(root, stamps, preparation, cache, images)
        skipped = sorted(listing.skipped + unreadable)
        return Decoded(
            index.images(cache), list(index.stamps), skipped, index.preparation, index.fingerprint
        )


def _old_or_new(
    root: Path, stamps: dict[str, str], preparation: Preparation, cache: Path, old: _Index | None
) -> Iterator[Read]:
    kept = {}
    if old is not None and old.preparation == preparation:
        rows = zip(old.stamps.items(), np.asarray(old.images(cache)), strict=True)
        kept = {name: row for (name, stamp), row in rows if stamps.get(name) == stamp}
    fresh = read_images(root, [name for name in stamps if name not in kept], preparation)
    yield from (kept[name] if name in kept else next(fresh) for name in stamps)
    yield from fresh  # nothing is left, but its progress bar and its workers must end


def _store(
    root: Path, stamps: dict[str, str], preparation: Preparation, cache: Path, reads: Iterator[Read]
) -> tuple[_Index, list[Skipped]]:
    readable, skipped, digest, staged = {}, [], hashlib.sha256(), cache / "staged"
    try:
        with staged.open("wb") as file:
            for (name, stamp), image in zip(stamps.items(), reads, strict=True):
                if isinstance(image, Skipped):
                    skipped.append(image)
                    continue
                readable[name] = stamp
                digest.update(pixels := image.tobytes())
                file.write(pixels)
        if not readable:
            raise none_readable(root, skipped)
        index = _Index(readable, preparation, digest.hexdigest()[:32])
        current = staged.replace(cache / f"{index.fingerprint}.pixels")
        staged.write_text(json.dumps(asdict(index)))
        staged.replace(cache / "index.json")
    except OSError as error:
        raise OSError(
            f"the cache {cache} could not be written ({error.strerror}); give another --data.cache"
        ) from error
    finally:
        staged.unlink(missing_ok=True)
    for outdated in set(cache.glob("*.pixels")) - {current}:
        outdated.unlink()
    return index, skipped


def _stamp(path: Path) -> str:
    """A copy can keep the size and the time of change of the file it replaces, but not ctime."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
