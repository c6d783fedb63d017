"""What is kept of a picture beside its features: a thumbnail, and a few measures of its quality."""

import io
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datamodules.preparation.levels import Levels
from datamodules.preparation.picture import Picture, shrunk

SIDE, EXACT_SIDE = 128, 48  # a picture as small as the second is kept pixel for pixel
SKETCH_SIDE = 8
MARKS_SIDE = 168  # at which one word on a page still shows
JPEG_BLOCK = 8
MOST_IN_MEMORY = 2**25  # bytes of thumbnails


class Preview(NamedTuple):
    """A picture's thumbnail, and the measures by which flaws, outliers and copies are found."""

    thumbnail: bytes  # a JPEG or PNG file
    sketch: NDArray[np.uint8]  # (SKETCH_SIDE, SKETCH_SIDE, 3)
    contrast: float  # in grey levels
    sharpness: float  # about 1 over the width of its edges, in pixels of the thumbnail
    size: tuple[int, int]  # of the original
    blockiness: float = 0  # how plainly JPEG's blocks show; about 0 if they do not

    @classmethod
    def of(cls, picture: Image.Image, size: tuple[int, int] | None = None) -> "Preview":
        """Make the preview of a picture of mode L or RGB, whose file may have a larger `size`."""
        size = size or picture.size
        small = shrunk(picture, SIDE, reducing_gap=None)
        file, kind = io.BytesIO(), "PNG" if max(small.size) <= EXACT_SIDE else "JPEG"
        small.save(file, kind, quality=80, icc_profile=None, comment=b"")
        sketch = small.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BILINEAR).convert("RGB")
        whole = picture.convert("L")
        contrast = max(_contrast(small), _marks(whole))
        blockiness = _blockiness(whole, JPEG_BLOCK * picture.width / size[0])
        sharpness = _sharpness(np.asarray(small.convert("L"), np.float32))
        return cls(file.getvalue(), np.asarray(sketch), contrast, sharpness, size, blockiness)

    def picture(self) -> Image.Image:
        return Image.open(io.BytesIO(self.thumbnail), formats=["JPEG", "PNG"])


class Previews(Sequence[Preview]):
    """A list of previews whose thumbnails wait in a temporary file until they are wanted."""

    def __init__(self, previews: Iterable[Preview] = ()) -> None:
        self._file = SpooledTemporaryFile(MOST_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._entries: list[tuple[int, int, Preview]] = []
        self._reading = threading.Lock()
        for preview in previews:
            self.add(preview)

    def add(self, preview: Preview) -> int:
        """Append a preview, and return its place."""
        start, length = self._file.seek(0, io.SEEK_END), self._file.write(preview.thumbnail)
        self._entries.append((start, length, preview._replace(thumbnail=b"")))
        return len(self) - 1

    def keep(self, places: Iterable[int]) -> None:
        """Drop all previews but those at `places`, which take that order."""
        self._entries = [self._entries[place] for place in places]

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, place: Any) -> Any:
        start, length, rest = self._entries[place]
        with self._reading:
            self._file.seek(start)
            return rest._replace(thumbnail=self._file.read(length))

    def __reduce__(self) -> tuple[Any, ...]:
        return Previews, (list(self),)


def identified(levels: tuple[Levels, ...], picture: Picture) -> tuple[str, Preview]:
    """Return a picture's identity and its preview."""
    return picture.identity, Preview.of(picture.shown(2 * SIDE, levels), picture.size)


def pack_measures(previews: Sequence[Preview]) -> dict[str, NDArray[Any]]:
    """Return all of the previews but their thumbnails, as arrays to store."""
    return {
        "sketches": np.stack([preview.sketch for preview in previews]),
        "measures": np.array([(p.contrast, p.sharpness, p.blockiness) for p in previews]),
        "sizes": np.array([preview.size for preview in previews]),
    }


def unpack_previews(thumbnails: Iterable[bytes], arrays: Mapping[str, Any]) -> Previews:
    """Rebuild previews from their thumbnails and the arrays of `pack_measures`."""
    columns = arrays["sketches"], arrays["measures"].tolist(), arrays["sizes"].tolist()
    return Previews(
        Preview(thumbnail, sketch, contrast, sharpness, (width, height), *rest)
        for thumbnail, sketch, (contrast, sharpness, *rest), (width, height) in zip(
            thumbnails, *columns, strict=True
        )
    )


def _contrast(picture: Image.Image) -> float:
    """Measure the widest range of a channel, once a sensor's noise is averaged out."""
    return float(np.ptp(np.asarray(picture.reduce(max(1, min(picture.size) // 24))), (0, 1)).max())


def _marks(grey: Image.Image) -> float:
    """Measure the range of levels beyond noise, for marks that are too fine for `_contrast`."""
    levels = np.asarray(grey.reduce(max(1, min(grey.size) // MARKS_SIDE)), np.int16)
    return float(np.ptp(levels) - 10 * np.abs(np.diff(levels)).sum() / levels.size)


def _blockiness(grey: Image.Image, block: float) -> float:
    """Measure the steps from one of JPEG's blocks to the next, against those within one."""
    period = round(block)
    if period < 2 or abs(block - period) > 0.05 or min(grey.size) <= period:
        return 0.0
    levels = np.asarray(grey.crop((0, 0, min(grey.width, 512), min(grey.height, 512))), np.int16)
    steps = [np.abs(np.diff(lines)).clip(max=16).mean(0) for lines in (levels, levels.T)]
    ratios = [(step[period - 1 :: period].mean() + 0.1) / (step.mean() + 0.1) for step in steps]
    return float(np.mean(ratios) - 1)


def _sharpness(grey: NDArray[np.float32]) -> float:
    """Measure curvature against slope at the strongest edges, since the ground may be soft.

    It is the worse of two directions, since a shaken camera blurs only one. A direction with next
    to no edges, as along stripes, has no say.
    """
    if min(grey.shape) < 3:
        return 0.0
    slopes, curvatures = (
        np.array([np.square(np.square(np.diff(grey, n, axis))).mean() for axis in (0, 1)])
        for n in (1, 2)
    )
    ratios = (curvatures / (slopes + 16)) ** 0.25  # 16 keeps rounding from counting
    return float(ratios[slopes >= slopes.max() / 12**4].min())
