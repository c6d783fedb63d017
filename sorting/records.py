"""What is computed once for each image, kept under the digest of the file's content."""

import hashlib
import os
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from datamodules.files.glance import Glance
from experiment.run_folder import replacing

FORMAT_VERSION = 1
FILES_AT_ONCE = 1024


class Record(NamedTuple):
    features: NDArray[np.float32]
    glance: Glance


class Identity(NamedTuple):
    stamp: str  # while it stays the same, so does the digest
    digest: str


def identify(root: Path, names: Sequence[str], known: Mapping[str, str]) -> dict[str, Identity]:
    """By name. `known` holds digests by stamp, so that a file is read only if it has changed."""

    def identity(name: str) -> Identity:
        try:
            status = (root / name).stat()
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            stamp = _short(hashlib.sha256(os.fsencode(f"{name} {stamp}")))
            if stamp in known:
                return Identity(stamp, known[stamp])
            with (root / name).open("rb") as file:
                return Identity(stamp, _short(hashlib.file_digest(file, "sha256")))
        except OSError:  # decoding says why
            return Identity("", _short(hashlib.sha256(os.fsencode(name))))

    found: list[Identity] = []
    bar = tqdm(total=len(names), desc="Checking", unit=" files", delay=3)
    with ThreadPoolExecutor(4) as pool, bar:
        for start in range(0, len(names), FILES_AT_ONCE):
            found += pool.map(identity, names[start : start + FILES_AT_ONCE])
            bar.update(len(found) - bar.n)
    return dict(zip(names, found, strict=True))


def pack_glances(glances: Sequence[Glance]) -> dict[str, NDArray[Any]]:
    return {
        "thumbnails": np.frombuffer(b"".join(each.thumbnail for each in glances), np.uint8),
        "thumbnail_ends": np.cumsum([len(each.thumbnail) for each in glances]),
        "sketches": np.stack([each.sketch for each in glances]),
        "measures": np.array([(each.contrast, each.sharpness) for each in glances]),
    }


def unpack_records(arrays: Mapping[str, Any], features: NDArray[np.float32]) -> dict[str, Record]:
    thumbnails = np.split(arrays["thumbnails"], arrays["thumbnail_ends"][:-1])
    columns = arrays["digests"].tolist(), features, thumbnails, arrays["sketches"]
    return {
        digest: Record(row, Glance(thumbnail.tobytes(), sketch, *measures))
        for digest, row, thumbnail, sketch, measures in zip(
            *columns, arrays["measures"].tolist(), strict=True
        )
    }


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as staged:
        np.savez(staged, format_version=FORMAT_VERSION, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    """Reading all of a member checks its checksum."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        newer = arrays["format_version"] > FORMAT_VERSION
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise ValueError(f"{path} is truncated or damaged; copy it again") from error
    if newer:
        raise ValueError(f"{path} was written by a newer release; upgrade to read it")
    return arrays


def _short(digest: Any) -> str:
    return digest.hexdigest()[:32]
