"""Where the files of the common benchmarks lie, and how each is read whole into an array.

torchvision's readers of CIFAR, STL-10 and SVHN take only files with the original checksums, so no
subset, and do not give CIFAR-100's superclasses. Its reader of MNIST takes no packed files.
"""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.io import loadmat
from torchvision import datasets

from datamodules.batches.split import Split
from datamodules.published.idx import FILES, read_idx_split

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
