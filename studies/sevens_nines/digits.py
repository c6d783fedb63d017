"""Loads the images of two digits, from MNIST or from the article's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

from datamodules.mnist import MNIST
from studies.sevens_nines.article import CLUSTER_COUNTS, DIGITS

MOST_PER_DIGIT = 1000
FEWEST_PER_DIGIT = max(CLUSTER_COUNTS) // 2  # an image for each centroid
MAT_FILES = "79.mat", "test79.mat"
MAT_KEY = "d79"
MAT_SHAPE = 2000, 784  # 1,000 sevens, then 1,000 nines
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Settings:
    """The command's flags, checked."""

    root: Path = Path("data")
    embedded: bool = False
    download: bool = True
    mat: Sequence[Path] | None = None
    digits: Sequence[int] = DIGITS
    per_digit: int = MOST_PER_DIGIT
    seed: int = 0

    def __post_init__(self) -> None:
        if len(set(self.digits) & set(range(10))) != 2:
            given = " ".join(map(str, self.digits))
            raise ValueError(f"--digits must be two different digits from 0 to 9, not {given}")
        if not FEWEST_PER_DIGIT <= self.per_digit <= MOST_PER_DIGIT:
            raise ValueError(
                f"--per_digit must be from {FEWEST_PER_DIGIT} to {MOST_PER_DIGIT}, "
                f"not {self.per_digit}"
            )
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")
        if self.mat and self.embedded:
            raise ValueError("give --mat or --data.embedded true, not both")
        if self.mat and not self.has_articles_digits:
            raise ValueError("the article's files hold only sevens and nines; leave out --digits")

    @property
    def has_articles_digits(self) -> bool:
        return set(self.digits) == set(DIGITS)


class Sample(NamedTuple):
    pixels: Floats  # (N, H * W), from 0 to 255
    signs: NDArray[np.int64]  # (N,), -1 for the first digit and 1 for the second


class Pair(NamedTuple):
    """The training and test images of the two digits."""

    source: str
    digits: Sequence[int]
    image_shape: tuple[int, ...]
    train: Sample
    test: Sample


def accuracy(signs: NDArray[np.int64], outputs: NDArray) -> float:
    """Return the share of outputs that have the right sign. An output of zero is a mistake."""
    return float(np.mean(np.sign(outputs) == signs))


def load_pair(settings: Settings) -> Pair:
    if files := _mat_files(settings):
        source, splits = "mat", [_read_mat(path) for path in files]
    else:
        mnist = MNIST(str(settings.root), settings.embedded, settings.download)
        source, splits = mnist.name, [(part.images[:, 0], part.labels) for part in mnist.load()]
    train, test = (_first_images(*split, settings) for split in splits)
    for digit, sign in zip(settings.digits, (-1, 1), strict=True):
        trained, tested = ((sample.signs == sign).sum() for sample in (train, test))
        if trained < FEWEST_PER_DIGIT or not tested:
            raise ValueError(
                f"{settings.root} has {trained} training and {tested} test images of digit "
                f"{digit}; the study needs at least {FEWEST_PER_DIGIT} and 1"
            )
    return Pair(source, settings.digits, splits[0][0].shape[1:], train, test)


def _first_images(images: NDArray, labels: NDArray[np.int64], settings: Settings) -> Sample:
    first, second = (images[labels == digit][: settings.per_digit] for digit in settings.digits)
    pixels = np.concatenate([first, second]).reshape(-1, images[0].size).astype(np.float64)
    return Sample(pixels, np.repeat([-1, 1], [len(first), len(second)]))


def _mat_files(settings: Settings) -> Sequence[Path] | None:
    if settings.mat or settings.embedded or not settings.has_articles_digits:
        return settings.mat
    paths = [settings.root / name for name in MAT_FILES]
    return paths if any(path.exists() for path in paths) else None


def _read_mat(path: Path) -> tuple[NDArray, NDArray[np.int64]]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}; name both files with --mat TRAIN TEST")
    try:
        with path.open("rb") as file:
            pixels = loadmat(file, variable_names=[MAT_KEY]).get(MAT_KEY)
    except Exception as error:  # SciPy's reader fails in many ways on a damaged file
        raise ValueError(
            f"{path} is not a readable MATLAB file of version 7 or older ({error})"
        ) from error
    if not isinstance(pixels, np.ndarray) or pixels.shape != MAT_SHAPE:
        raise ValueError(f"{path} must hold a matrix {MAT_KEY} of {MAT_SHAPE[0]} by {MAT_SHAPE[1]}")
    if pixels.dtype.kind not in "uif" or not (pixels.min() >= 0 and 1 < pixels.max() <= 255):
        raise ValueError(f"the pixels in {path} must run from 0 to 255, as the kernels assume")
    return pixels.reshape(-1, 28, 28), np.repeat(DIGITS, len(pixels) // 2)
