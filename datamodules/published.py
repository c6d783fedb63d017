"""Finds, downloads and reads the files in which the common benchmarks are published.

torchvision's readers of CIFAR, STL-10 and SVHN take only files with the original checksums, so no
subset, and do not give CIFAR-100's superclasses. Its reader of MNIST takes no packed files.
"""

import gzip
import math
import pickle
import re
import socket
import struct
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.io import loadmat
from torchvision import datasets

from datamodules.batches.split import Split

FETCH_FAULTS = RuntimeError, OSError, tarfile.TarError, EOFError
ANSWER_SECONDS = 10  # for a host to accept the connection, and to begin its answer
PAUSE_SECONDS = 120  # the longest silence after that
IDX_KINDS = "images-idx3", "labels-idx1"
FILES = [f"{split}-{kind}-ubyte" for split in ("train", "t10k") for kind in IDX_KINDS]
LARGEST_FILE = 2**31
# These sets have the same file names and sizes. Their first training labels tell them apart.
FIRST_LABELS = {
    "mnist": [5, 0, 4, 1, 9, 2, 1, 3, 1, 4],
    "fashion-mnist": [9, 0, 0, 3, 0, 2, 7, 2, 5, 5],
    "kmnist": [8, 7, 0, 1, 4, 2, 4, 8, 1, 1],
}
ARRAY_PARTS = "_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"


@dataclass(frozen=True)
class Benchmark:
    """The files of a published data set, and the functions that read them."""

    torchvision_name: str
    folder: str  # under `root`, where torchvision puts the files
    train: Sequence[str]
    test: Sequence[str]
    read: Callable[..., Split]  # from the paths of one split
    source: str
    archive: str = ""  # which holds `folder`
    class_names: tuple[str, Callable[[Path], Sequence[str]]] | None = None  # a file, and its reader

    def find(self, root: Path) -> dict[str, Path]:
        """Return its files by name, from whichever usual folder under `root` has most of them."""
        folders = self.folder, "raw", self.torchvision_name, ""
        return max((self._files_in(root / folder) for folder in folders), key=len)

    def missing(self, files: dict[str, Path]) -> list[str]:
        return [name for name in (*self.train, *self.test) if name not in files]

    def _files_in(self, folder: Path) -> dict[str, Path]:
        listed = set(folder.glob("*"))  # in one look, since another process may be downloading
        return {
            name: folder / spelling
            for name in (*self.train, *self.test)
            for spelling in _spellings(name)
            if folder / spelling in listed and (folder / spelling).is_file()
        }


def _spellings(name: str) -> list[str]:
    """Return a file's possible names, the preferred one last. Some unpackers write `.idx3`."""
    return [f"{name}.gz", name.replace("-idx", ".idx"), name] if name in FILES else [name]


class _PatientResponse(HTTPResponse):
    """A response that allows longer pauses once its headers have come."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.socket = sock

    def begin(self) -> None:
        super().begin()  # it reads the headers
        self.socket.settimeout(PAUSE_SECONDS)


def fetch_into(root: Path, fetch: Callable[[Path], object]) -> None:
    """Have `fetch` fill an empty folder, and move the files to `root` only if it succeeds."""
    root.mkdir(parents=True, exist_ok=True)
    usual_timeout, usual_response = socket.getdefaulttimeout(), HTTPConnection.response_class
    socket.setdefaulttimeout(ANSWER_SECONDS)  # torchvision sets none, and takes none
    HTTPConnection.response_class = _PatientResponse
    try:
        with tempfile.TemporaryDirectory(dir=root) as staging:
            fetch(Path(staging))
            _move_in(Path(staging), root)
    finally:
        socket.setdefaulttimeout(usual_timeout)
        HTTPConnection.response_class = usual_response


def try_download(root: Path, fetch: Callable[[Path], object]) -> Exception | None:
    """Run `fetch_into`, and return its failure. Another process may have brought the files."""
    try:
        fetch_into(root, fetch)
    except FETCH_FAULTS as fault:
        return fault
    return None


def _move_in(source: Path, folder: Path) -> None:
    """Move `source`'s content into `folder`: a new folder in one step, and replacing nothing."""
    for entry in list(source.iterdir()):
        target = folder / entry.name
        if entry.is_dir() and target.is_dir():
            _move_in(entry, target)
        elif not target.exists():
            entry.rename(target)


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    """Read MNIST's format, IDX: labels (1 dimension) or images (3). A `.gz` is unpacked."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            if file.read(4) != bytes([0, 0, 8, dimensions]):
                kind = "labels" if dimensions == 1 else "images"
                raise ValueError(f"{path} is not an IDX file of {kind}; is it packed, or swapped?")
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            size = math.prod(shape)
            if not 0 < size <= LARGEST_FILE:
                raise ValueError(f"{path} claims {size} bytes; an IDX file holds up to 2 GiB")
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
        raise ValueError(f"{images_path} and {labels_path} differ in length; was a file swapped?")
    return Split(images[:, None], labels.astype(np.int64))


def refuse_other_set(name: str, training_labels: NDArray[np.int64], folder: Path) -> None:
    """Raise if the labels are of another set than `name`, in any spelling such as `fashion`."""
    first, letters = training_labels[:10].tolist(), re.sub(r"[\W_]", "", name.lower())
    for found, labels in FIRST_LABELS.items():
        if labels == first and not letters.startswith(found.partition("-")[0]):
            raise ValueError(
                f"the files in {folder} are those of {found}, not of {name}. Give --data.name "
                f"{found}, or the folder of {name}'s own files as --data.root"
            )


class _ArraysOnly(pickle.Unpickler):
    """An unpickler that builds only arrays, so that CIFAR's pickles cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        of_numpy = module.partition(".")[0] == "numpy" and name in ARRAY_PARTS
        if not of_numpy and (module, name) != ("_codecs", "encode"):
            raise ValueError(f"it holds {module}.{name}, and not arrays alone")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _unpickled(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        entries = _ArraysOnly(file, encoding="latin1").load()
    return {_text(key): value for key, value in entries.items()}


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def _split(images: NDArray[Any], labels: ArrayLike) -> Split:
    numbers = np.asarray(labels, np.int64).ravel()
    if len(images) != len(numbers):
        raise ValueError(f"there are {len(images)} images but {len(numbers)} labels")
    return Split(np.ascontiguousarray(images, np.uint8), numbers)


def _read_cifar(labels: str, *paths: Path) -> Split:
    batches = [_unpickled(path) for path in paths]
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    return _split(images, np.concatenate([batch[labels] for batch in batches]))


def _read_stl10(images: Path, labels: Path, unlabelled: Path | None = None) -> Split:
    """Read STL-10, whose pixels are stored column by column and whose classes count from 1."""
    paths = filter(None, [images, unlabelled])
    parts = [np.memmap(path, np.uint8, "r").reshape(-1, 3, 96, 96).mT for path in paths]
    numbers = np.fromfile(labels, np.uint8).astype(np.int64) - 1
    none = np.full(sum(map(len, parts[1:])), -1)
    pixels = np.concatenate(parts, out=np.empty((sum(map(len, parts)), 3, 96, 96), np.uint8))
    return _split(pixels, np.concatenate([numbers, none]))


def _read_svhn(path: Path) -> Split:
    content = loadmat(path)
    return _split(content["X"].transpose(3, 2, 0, 1), content["y"] % 10)  # 0 is stored as 10


def _read_usps(path: Path) -> Split:
    digits = datasets.USPS(path.parent, train=path.name == "usps.bz2")
    return _split(digits.data[:, None], digits.targets)


def _like_mnist(name: str, source: str) -> Benchmark:
    return Benchmark(name, f"{name}/raw", FILES[:2], FILES[2:], read_idx_split, source)


def _cifar(kind: Any, prefix: str = "") -> Benchmark:
    """Describe CIFAR as torchvision's class `kind` does. `prefix` chooses fine or coarse labels."""
    train, test = ([name for name, _ in files] for files in (kind.train_list, kind.test_list))
    read = partial(_read_cifar, f"{prefix}labels")

    def read_names(path: Path) -> list[str]:
        return [_text(name) for name in _unpickled(path)[f"{prefix}label_names"]]

    folder, names = kind.base_folder, (kind.meta["filename"], read_names)
    return Benchmark(kind.__name__, folder, train, test, read, kind.url, kind.filename, names)


def _stl10(*unlabelled: str) -> Benchmark:
    kind = datasets.STL10
    train, test = ["train_X.bin", "train_y.bin", *unlabelled], ["test_X.bin", "test_y.bin"]
    folder, archive = kind.base_folder, kind.filename
    names = kind.class_names_file, lambda path: path.read_text("utf-8").split()
    return Benchmark("STL10", folder, train, test, _read_stl10, kind.url, archive, names)


SVHN_PAGE = "http://ufldl.stanford.edu/housenumbers/"
USPS_PAGE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass.html#usps"
FASHION_PAGE = "https://github.com/zalandoresearch/fashion-mnist"
BENCHMARKS = {
    "cifar10": _cifar(datasets.CIFAR10),
    "cifar100": _cifar(datasets.CIFAR100, "fine_"),
    "cifar100-20": _cifar(datasets.CIFAR100, "coarse_"),
    "stl10": _stl10(),
    "stl10-unlabeled": _stl10("unlabeled_X.bin"),
    "svhn": Benchmark("SVHN", "", ["train_32x32.mat"], ["test_32x32.mat"], _read_svhn, SVHN_PAGE),
    "usps": Benchmark("USPS", "", ["usps.bz2"], ["usps.t.bz2"], _read_usps, USPS_PAGE),
    "mnist": _like_mnist("MNIST", "https://ossci-datasets.s3.amazonaws.com/mnist/"),
    "fashion-mnist": _like_mnist("FashionMNIST", FASHION_PAGE),
    "kmnist": _like_mnist("KMNIST", "https://github.com/rois-codh/kmnist"),
}
