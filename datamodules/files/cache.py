"""A folder's prepared images in one memory-mapped file. Only new or changed files are decoded.

`index.json` names the file of pixels, and is replaced after it, so a kill leaves a whole cache.
Each file of pixels has a new name, since Windows cannot replace one that a run has mapped.
"""

import errno
import hashlib
import json
import math
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from datamodules.files.decoding import Unreadable, decode, readable_pictures
from datamodules.files.listing import Skipped, list_images, stamp_of
from datamodules.files.reading import none_readable, prepared, read_each, with_progress
from datamodules.preparation import DRAWING_SIDE, Preparation
from datamodules.preparation.survey import PreparationSettings

FORMAT_VERSION = 4  # it is part of the cache's name, so raise it when pixels are prepared otherwise

Read = tuple[NDArray[np.uint8], str] | Skipped


def cache_key(*facts: object) -> str:
    """Return a digest of `facts` to name a cache by, which also changes with `FORMAT_VERSION`."""
    return hashlib.sha256(ascii((FORMAT_VERSION, *facts)).encode()).hexdigest()[:32]


class Unwritable(OSError):
    """The cache's folder is read-only, or its disk is full."""


@dataclass
class Decoded:
    """Prepared images, and what could not be read."""

    images: NDArray[np.uint8]  # (N, C, H, W), in an order that is random and never changes
    names: list[str]
    preparation: Preparation
    notices: dict[str, str]  # by name: what is lost of the file
    skipped: list[Skipped] = field(default_factory=list)
    stamps: dict[str, str] = field(default_factory=dict)  # by name, of the files in a cache

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the pixels."""
        return hashlib.sha256(self.images.data).hexdigest()[:32]


def decode_folder(root: Path, settings: PreparationSettings, caches: Path) -> Decoded:
    """Return a folder's prepared images from its cache in `caches`, which is first updated."""
    listing, whole = list_images(root), root.resolve()
    # The order is random, and adding or removing files does not change that of the others.
    names = sorted(listing.names, key=lambda name: hashlib.sha256(os.fsencode(name)).digest())
    stamps = {name: stamp_of(whole / name) for name in names}
    cache = caches / cache_key(whole, settings)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "lock"):  # ranks and other runs wait for the first
            decoded = _updated(root, stamps, settings, cache)
            current = Path(cast(Any, decoded.images).filename)
            for outdated in set(cache.resolve().glob("*.pixels")) - {current.resolve()}:
                with suppress(PermissionError):  # Windows keeps what a run has mapped, for now
                    outdated.unlink()
    except OSError as error:
        raise Unwritable(
            f"the cache {cache} could not be written ({error.strerror}); give another --data.cache"
        ) from error
    decoded.skipped = sorted(listing.skipped + decoded.skipped)
    return decoded


def _stored(cache: Path) -> Decoded | None:
    """Open a cache, or return None if it is missing or damaged."""
    try:
        index = json.loads((cache / "index.json").read_bytes())
        stamps, preparation = index["stamps"], Preparation.of(index["preparation"])
        images = _mapped(cache / index["file"], preparation)
        stored = Decoded(images, list(stamps), preparation, index["notices"], [], stamps)
        if stored.fingerprint == index["fingerprint"]:
            return stored
    except FileNotFoundError:  # none yet, or cleaned away in part
        return None
    except (ValueError, TypeError, KeyError):
        pass
    print(f"warning: the cache {cache} is damaged, and is built again", file=sys.stderr)
    return None


def _updated(
    root: Path, stamps: dict[str, str], settings: PreparationSettings, cache: Path
) -> Decoded:
    """Return what the cache holds, once the files that are new or changed are decoded into it."""
    old = _stored(cache)
    if old and old.stamps.items() <= stamps.items():
        for name in stamps.keys() - old.stamps.keys():  # they are new, or were unreadable
            try:
                decode(root / name, old.preparation.working_side)
                break
            except Unreadable as fault:
                old.skipped.append(Skipped(name, str(fault)))
        else:
            return old
    preparation = settings.preparation_of(readable_pictures(root, stamps, DRAWING_SIDE))
    size, free = len(stamps) * math.prod(preparation.shape), shutil.disk_usage(cache).free
    if size > free:
        raise OSError(errno.ENOSPC, f"{size / 2**30:.1f} GiB are needed at this --data.size")
    return _write(root, stamps, preparation, _reads(root, stamps, preparation, old), cache)


def _reads(
    root: Path, stamps: dict[str, str], preparation: Preparation, old: Decoded | None
) -> Iterator[Read]:
    """Yield each file's pixels and notice, from the old cache if the file has not changed."""
    kept = {}
    if old and old.preparation == preparation:
        for name, pixels in zip(old.names, np.asarray(old.images), strict=True):
            if stamps.get(name) == old.stamps[name]:
                kept[name] = pixels, old.notices.get(name, "")
    changed = [name for name in stamps if name not in kept]
    reads = read_each(root, changed, preparation.working_side, partial(prepared, preparation))
    fresh = with_progress(reads, len(changed), True)
    yield from (kept.get(name) or next(fresh) for name in stamps)
    yield from fresh  # nothing is left, but its progress bar and its workers must end


def _write(
    root: Path, stamps: dict[str, str], preparation: Preparation, reads: Iterator[Read], cache: Path
) -> Decoded:
    """Write a new file of pixels and then its index."""
    held, notices, skipped = {}, dict[str, str](), []
    file, staged = cache / f"{uuid.uuid4().hex}.pixels", cache / "staged"
    try:
        with staged.open("wb") as output:
            for name, read in zip(stamps, reads, strict=True):
                if isinstance(read, Skipped):
                    skipped.append(read)
                    continue
                (pixels, notice), held[name] = read, stamps[name]
                notices |= {name: notice} if notice else {}
                output.write(pixels.tobytes())
        if not held:
            raise none_readable(root, skipped)
        images = _mapped(staged.rename(file), preparation)
        new = Decoded(images, list(held), preparation, notices, skipped, held)
        index = {"file": file.name, "fingerprint": new.fingerprint, "notices": notices}
        staged.write_text(json.dumps(index | {"stamps": held, "preparation": asdict(preparation)}))
        staged.replace(cache / "index.json")
    finally:
        staged.unlink(missing_ok=True)
    return new


def _mapped(file: Path, preparation: Preparation) -> NDArray[np.uint8]:
    return np.memmap(file, np.uint8, "r").reshape(-1, *preparation.shape)
