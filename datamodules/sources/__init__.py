"""One interface for reading images, whether they are a folder, a list, an array or a Dataset."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset

from datamodules.batches.split import random_order
from datamodules.files.decoding import Unreadable, readable_pictures
from datamodules.files.listing import Skipped, list_images
from datamodules.files.reading import none_readable, prepared, read_each, warnings_of, with_progress
from datamodules.preparation import DRAWING_SIDE, Preparation
from datamodules.preparation.picture import Picture
from datamodules.preparation.survey import SAMPLE, PreparationSettings, sample_of
from datamodules.sources.items import MOST_CHANNELS, Depths, content_of, is_path

T = TypeVar("T")
FORMS = "a folder, a list of paths, PIL images or arrays, an array of images, or a Dataset"


class Source:
    """A sequence of images. Its `names`, `paths` and `skipped` are final once `read` has ended."""

    def __init__(self, names: list[str], root: Path | None = None, skipped: Iterable[Skipped] = ()):
        self.names, self.root, self.skipped = names, root, list(skipped)
        self.skips = root is not None  # a list skips nothing, since its owner counts on the rows
        self.notices: dict[str, str] = {}  # by name: what is lost of an image

    @property
    def paths(self) -> list[Path] | None:
        return None

    @property
    def skipped_paths(self) -> dict[Path, str]:
        return {Path(self.root or "", name): reason for name, reason in self.skipped}

    def survey(self, settings: PreparationSettings) -> Preparation:
        """Choose how to prepare these images for training."""
        return settings.preparation_of(self.pictures(DRAWING_SIDE))

    def pictures(self, side: int, trained: Preparation | None = None) -> Iterator[Picture]:
        """Yield the pictures in a random order. A large one may shrink, down to `side`."""
        raise NotImplementedError

    def suit(self, trained: Preparation) -> Preparation:
        """Adapt a finished run's preparation to the depth of these images."""
        return trained.suited_to(sample_of(self.pictures(trained.working_side, trained)))

    def read(self, preparation: Preparation, progress: bool) -> Iterator[NDArray[np.uint8]]:
        """Yield each image's pixels in order, as a preparation from `survey` or `suit` says."""
        places, convert = range(len(self.names)), partial(prepared, preparation)
        reads = self.readable(places, convert, preparation.working_side, progress)
        for place, (pixels, notice) in reads:
            self.notices |= {self.names[place]: notice} if notice else {}
            yield pixels

    def readable(
        self, places: Sequence[int], convert: Callable[[Picture], T], side: int, progress: bool
    ) -> Iterator[tuple[int, T]]:
        """Yield the places of readable images, with what `convert` makes of their pictures.

        The others are refused or, of a folder, dropped from `names` at the end, with a warning.
        """
        reads = with_progress(self.take(places).map(convert, side), len(places), progress)
        for place, read in zip(places, reads, strict=True):
            if not isinstance(read, Skipped):
                yield place, read
            elif self.skips:
                self.skipped.append(read)
            else:
                raise ValueError(f"image {place}, {read.name}, is {read.reason}; leave it out")
        self.skipped.sort()
        reasons = dict(self.skipped)
        self.names = [name for name in self.names if name not in reasons]
        if not self.names:
            raise none_readable(self.root, self.skipped)
        for warning in warnings_of(self.root, self.skipped, self.notices):
            warnings.warn(warning, stacklevel=1)

    def map(self, convert: Callable[[Picture], T], side: int) -> Iterator[T | Skipped]:
        """Yield what `convert` makes of each picture, in order. It may run in another process."""
        raise NotImplementedError

    def take(self, places: Sequence[int]) -> Self:
        """Return a source of just these images, in this order, which may skip none of them."""
        part = copy.copy(self)
        part.names, part.skipped = [self.names[place] for place in places], []
        part.skips, part.notices = False, {}
        return part


class Files(Source):
    """Image files: those of the folder `root` or, without one, a list of paths."""

    @property
    def paths(self) -> list[Path]:
        return [Path(self.root or "", name) for name in self.names]

    def map(self, convert: Callable[[Picture], T], side: int) -> Iterator[T | Skipped]:
        return read_each(self.root or Path(), self.names, side, convert)

    def pictures(self, side: int, trained: Preparation | None = None) -> Iterator[Picture]:
        names = (self.names[place] for place in random_order(len(self.names)))
        return readable_pictures(self.root or Path(), names, side)


class Items(Source):
    """Images in anything with a length and an index. Only one is held at a time."""

    def __init__(self, items: Any) -> None:
        digits = len(str(len(items) - 1))
        super().__init__([f"#{place:0{digits}}" for place in range(len(items))])
        self.items, self.depths = items, Depths()

    def map(self, convert: Callable[[Picture], T], side: int) -> Iterator[T]:
        return (convert(self._picture(place, side)) for place in range(len(self.names)))

    def pictures(self, side: int, trained: Preparation | None = None) -> Iterator[Picture]:
        order = random_order(len(self.names)).tolist()
        self.depths = Depths.of((self._content(place, side) for place in order[:SAMPLE]), trained)
        return (self._picture(place, side) for place in order)

    def _picture(self, place: int, side: int) -> Picture:
        content = self._content(place, side)
        return content if isinstance(content, Picture) else Picture.of(self.depths.plain(content))

    def _content(self, place: int, side: int) -> Picture | NDArray:
        place = int(self.names[place][1:])  # among all, if these are a part
        item = self.items[place]
        try:
            return content_of(item, side)
        except Unreadable as fault:
            raise ValueError(f"image {place} is {fault}") from fault
        except TypeError as fault:
            raise TypeError(f"image {place} is {fault}; give {FORMS}") from None


def source_of(images: Any, progress: bool = True, exclude: Sequence[str] = ()) -> Source:
    """Wrap images of any of the `FORMS`. Of a folder, leave out what `exclude`'s patterns match."""
    if isinstance(images, Source):
        return images
    if is_path(images):
        root = Path(images).expanduser()
        listing = list_images(root, progress, exclude)
        return Files(listing.names, root, listing.skipped)
    if exclude:
        warnings.warn("nothing is excluded, since the images are not a folder", stacklevel=1)
    items = _with_places(images)
    if not len(items):
        raise ValueError("there are no images: 0 samples were given")
    if isinstance(items, list) and all(map(is_path, items)):
        paths = [Path(path).expanduser() for path in items]
        if missing := next((path for path in paths if not path.is_file()), None):
            raise FileNotFoundError(f"image {paths.index(missing)}, {missing}, is no file")
        return Files(list(map(str, paths)))
    return Items(items)


def _with_places(images: Any) -> Any:
    """Return the images as something with a length and an index: a list, array or Dataset."""
    if isinstance(images, Image.Image):
        raise TypeError("this is a single image; put it in a list")
    if isinstance(images, DataLoader):
        raise TypeError("a DataLoader gives batches, in an order of its own; give its `dataset`")
    if hasattr(images, "ndim"):
        if images.ndim == 1 and np.asarray(images).dtype.kind in "OU":  # such as a column of paths
            return list(images)
        shape = tuple(images.shape)
        are_images = len(shape) == 4 or (len(shape) == 3 and shape[2] > MOST_CHANNELS)
        if not are_images and shape[:1] != (0,):
            raise ValueError(
                "an array of images must have the shape (N, H, W), (N, H, W, C) or (N, C, H, W), "
                f"not {shape}; reshape flattened images, and put a single image in a list"
            )
        return images
    if not isinstance(images, Mapping | bytes):
        indexed = hasattr(images, "__len__") and hasattr(images, "__getitem__")
        if indexed and not isinstance(images, tuple | IterableDataset):
            return images
        if isinstance(images, Iterable):
            return list(images)
    raise TypeError(f"images must be {FORMS}, not {type(images).__name__}")
