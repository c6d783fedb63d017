"""Reads IDX, the file format of MNIST: a magic number, big-endian sizes, then bytes."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datamodules.batches.split import Split

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
LARGEST_FILE = 2**31
_CONTENTS = {1: "labels", 3: "images"}
# These sets have the same file names and sizes. Their first training labels tell them apart.
FIRST_LABELS = {
    "mnist": [5, 0, 4, 1, 9, 2, 1, 3, 1, 4],
    "fashion-mnist": [9, 0, 0, 3, 0, 2, 7, 2, 5, 5],
    "kmnist": [8, 7, 0, 1, 4, 2, 4, 8, 1, 1],
}


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    """Read labels (1 dimension) or images (3); a name that ends in `.gz` is unpacked."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            _check_magic(path, file.read(4), dimensions)
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            size = math.prod(shape)
            if not 0 < size <= LARGEST_FILE:
                raise ValueError(
                    f"{path} claims {size} bytes; an IDX file may hold 1 byte to 2 GiB"
                )
            content = file.read(size + 1)
    except (EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}); get a new copy") from error
    if len(content) != size:
        fault = "truncated" if len(content) < size else "longer than its header says"
        raise ValueError(f"{path} is {fault}; get a new copy")
    return np.frombuffer(content, np.uint8).reshape(shape).copy()


def read_idx_split(images_path: Path, labels_path: Path) -> Split:
    images, labels = read_idx(images_path, 3), read_idx(labels_path, 1)
    if len(images) != len(labels):
        raise ValueError(
            f"{images_path} holds {len(images)} images but {labels_path} holds "
            f"{len(labels)} labels; were two files swapped?"
        )
    return Split(images[:, None], labels.astype(np.int64))


def published_set(training_labels: NDArray[np.int64]) -> str | None:
    """Return the name of the published set that starts with these labels, if any does."""
    first = training_labels[:10].tolist()
    return next((name for name, labels in FIRST_LABELS.items() if labels == first), None)


def refuse_other_set(name: str, training_labels: NDArray[np.int64], folder: Path) -> None:
    """Raise if the labels are of another set than `name`, in any spelling such as `fashion`."""
    found = published_set(training_labels)
    if found and not re.sub(r"[\W_]", "", name.lower()).startswith(found.partition("-")[0]):
        raise ValueError(
            f"the files in {folder} are those of {found}, not of {name}. Give --data.name {found}, "
            f"or the folder of {name}'s own files as --data.root"
        )


def _check_magic(path: Path, magic: bytes, dimensions: int) -> None:
    if magic.startswith(b"\x1f\x8b"):
        raise ValueError(f"{path} is still packed; unpack it, or end its name in .gz")
    if len(magic) < 4 or magic[:3] != b"\0\0\x08" or magic[3] not in _CONTENTS:
        raise ValueError(f"{path} is not an IDX file of {_CONTENTS[dimensions]}; get a new copy")
    if magic[3] != dimensions:
        raise ValueError(
            f"{path} holds {_CONTENTS[magic[3]]}, not {_CONTENTS[dimensions]}; "
            "were two files swapped?"
        )
