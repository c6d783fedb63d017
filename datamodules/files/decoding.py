"""Decodes an image file into the picture that a viewer shows."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from tifffile import TiffFile

from datamodules.files import tiff
from datamodules.files.bare import JPEG_END, bare_jpeg, bare_png
from datamodules.files.formats import HEAD, READ, format_by_content, not_read
from datamodules.preparation.frame import Frame
from datamodules.preparation.levels import EIGHT_BIT, Levels
from datamodules.preparation.picture import TILE_SIDE, Picture, places_on_sheet

MOST_PIXELS, MOST_BYTES = 150_000_000, 2**30
MOST_FRAMES, MOST_PIXELS_IN_ALL = 50_000, 5 * 10**9  # of an animation or a stack
# Pillow goes by a file's content, and would hand one that holds PostScript to an interpreter.
FORMATS = "PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "AVIF", "PPM", "JPEG2000"
TOO_LARGE = f"larger than {MOST_PIXELS // 10**6} megapixels"
DAMAGED_FRAME = "has a damaged frame, and only those before it are used"
TORCHVISION_SUFFIXES = ".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"
COMPARED_SIDE = 256  # two readings of a JPEG are compared at no less
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unreadable(ValueError):
    """A file cannot be decoded. The message completes "the file is"."""


class NoRoom(Unreadable):
    """A picture would take more bytes than the caller allows."""

    def __init__(self, size: int) -> None:
        super().__init__(f"too large: its pixels take {size / 2**30:.1f} GiB")
        self.size = size


def open_picture(path: Path, side: int, levels: tuple[Levels, ...] | None = ()) -> Image.Image:
    """Decode a file to mode L or RGB, upright and opaque. It may shrink, down to `side`."""
    return decode(path, side).shown(side, levels)


def decode(path: Path, side: int, room: int = MOST_BYTES) -> Picture:
    """Decode a file, upright and at its own depth. A JPEG may shrink, down to `side`."""
    with _opened(path, side, room) as opened:
        first, count = opened.first_page, opened.frames
        size, whole = opened.size or first.size, partial(_every_frame, path.absolute())
        if opened.frame is None:
            return Picture([first], size, whole=None if size == first.size else whole)
        places = sorted(set(places_on_sheet(count)))
        frames = [
            tile.within(TILE_SIDE) if count > 1 else tile for tile in opened.frames_at(places)
        ]
        notice = DAMAGED_FRAME if len(frames) < len(places) else ""
        frames = [frames[place] for place in places_on_sheet(len(frames))] if frames else [first]
        return Picture(frames, size, notice, first, whole if count > 1 else None)


def readable_pictures(root: Path, names: Iterable[str], side: int) -> Iterator[Picture]:
    """Decode the files one by one, and pass over any that cannot be read."""
    for name in names:
        with suppress(Unreadable):
            yield decode(root / name, side)


def loads_as_shown(path: Path) -> bool:
    """Tell whether torchvision's `ImageFolder` would load from a file the picture that we show."""
    if not path.name.lower().endswith(TORCHVISION_SUFFIXES):
        return False
    try:
        picture = decode(path, COMPARED_SIDE)
        if picture.type != EIGHT_BIT or len(picture.frames) > 1:
            return False
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            image = Image.open(file, formats=FORMATS)
            image.draft(None, (COMPARED_SIDE, COMPARED_SIDE))
            loaded = image.convert("RGB")
    except Exception:  # decoders raise many kinds
        return False
    shown = picture.shown(MOST_PIXELS).convert("RGB")
    return loaded.size == shown.size and loaded.tobytes() == shown.tobytes()


class _Opened(NamedTuple):
    """An open file's first page, and a way to decode its frames."""

    first_page: Frame
    frames: int = 1
    frame: Callable[[int], Frame] | None = None  # by its place, if the first page is not all
    size: tuple[int, int] | None = None  # if the first page may have been decoded smaller

    def frames_at(self, places: Iterable[int]) -> Iterator[Frame]:
        """Decode the frames at `places`, up to the first that is damaged."""
        for place in places:
            try:
                frame = self.frame(place) if self.frame else self.first_page
            except Unreadable:
                raise
            except Exception:
                return
            yield frame


def _every_frame(path: Path) -> Iterator[Frame]:
    with _opened(path, MOST_PIXELS, MOST_BYTES) as opened:
        yield from opened.frames_at(range(opened.frames))


@contextmanager
def _opened(path: Path, side: int, room: int) -> Iterator[_Opened]:
    """Open a file, and turn any fault of its decoder into `Unreadable`."""
    kind = None
    try:
        # Given a path, Pillow would map the file, and scramble a TIFF that is turned.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            head = file.read(HEAD)
            if not (kind := format_by_content(head)):
                raise Unreadable("not an image of any known format" if head else "empty")
            if kind not in READ:
                raise Unreadable(not_read(kind))
            file.seek(0)
            yield _Decoder(side, room).open(file, kind)
    except Unreadable:
        raise
    except Image.DecompressionBombError:
        raise Unreadable(TOO_LARGE) from None
    except Image.UnidentifiedImageError:
        raise Unreadable(f"a damaged {kind} file, or a rare variant of one") from None
    except Exception as error:  # decoders raise many kinds
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise Unreadable(f"not readable{f' as {kind}' if kind else ''} ({cause})") from error


@dataclass
class _Decoder:
    """Opens a file with the library that reads it best, if its pixels fit into `room` bytes."""

    side: int
    room: int

    def open(self, file: BinaryIO, kind: str) -> _Opened:
        if kind == "TIFF":
            return self._tiff(file)
        if kind == "HEIC":
            return self._heic(file)
        try:
            return self._by_pillow(file)
        except (Unreadable, Image.DecompressionBombError):
            raise
        except Exception:
            if kind not in ("PNG", "JPEG") or file.seek(0, io.SEEK_END) > MOST_BYTES:
                raise
        file.seek(0)
        if kind == "JPEG":
            return self._bare_jpeg(file.read())
        content, exif = bare_png(file.read())
        return self._by_pillow(io.BytesIO(content), exif)

    def _by_pillow(self, file: BinaryIO, exif: bytes = b"") -> _Opened:
        file.seek(0)
        head = file.read(HEAD)
        image: Image.Image = Image.open(file, formats=FORMATS)
        self._admit(size := image.size, 0)
        image.draft(None, (self.side, self.side))
        # Pillow keeps only the high byte of deep colour.
        deep = image.format == "JPEG2000" or (image.format == "PNG" and head[24] == 16 and head[25])
        count = 1
        if image.format not in ("MPO", "TIFF"):  # an MPO's others are previews, or a second eye's
            with suppress(Exception):
                count = getattr(image, "n_frames", 1)
        self._admit(image.size, 8 if deep else 4, count)
        image.load()
        if exif:
            image.info["exif"] = exif
        orientation = 1
        with suppress(Exception):  # metadata never costs an image
            orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
        turn = TO_UPRIGHT.get(orientation)

        def frame(place: int) -> Frame:
            image.seek(place)
            still = image.copy() if count > 1 else image
            return Frame.of(still if turn is None else still.transpose(turn))

        if deep:
            file.seek(0)
            content = file.read()
            if image.format == "PNG":
                values = imagecodecs.png_decode(bare_png(content)[0])
            else:
                values = imagecodecs.jpeg2k_decode(content)
            first = Frame.of(tiff.upright(values, orientation), image.info.get("icc_profile"))
        else:
            first = frame(image.tell())
        if count > 1:
            return _Opened(first, count, lambda place: frame(place) if place else first)
        turned = size[::-1] if orientation in (5, 6, 7, 8) else size
        return _Opened(first, size=turned if image.format in ("JPEG", "MPO") else None)

    def _bare_jpeg(self, content: bytes) -> _Opened:
        """Decode a JPEG without its metadata. It is whole if bytes put after it change no pixel."""
        content, exif = bare_jpeg(content)
        first, second = (
            self._by_pillow(io.BytesIO(content + filling + JPEG_END), exif)
            for filling in (b"", bytes(range(37, 237)))
        )
        if not np.array_equal(first.first_page.values, second.first_page.values):
            raise Unreadable("a truncated or damaged JPEG file")
        return first

    def _tiff(self, file: BinaryIO) -> _Opened:
        try:
            opened = TiffFile(file, _multifile=False)  # its OME-XML may name any other file
            stack = tiff.Stack(opened, MOST_FRAMES)
        except Exception:  # each library forgives other faults of the tags
            with suppress(Image.UnidentifiedImageError):
                return self._by_pillow(file)
            raise
        if tiff.is_camera_raw(opened):
            raise Unreadable(not_read("camera raw"))
        self._admit((1, 1), 0, stack.page_count)
        page, count = stack.pages[0], len(stack.frames)
        for pages, _ in stack.frames:
            width, height = pages[0].imagewidth, pages[0].imagelength
            depth = sum(channel.nbytes for channel in pages) // max(1, width * height)
            self._admit((width, height), max(4, depth), count // pages[0].imagedepth)
        first = None
        if tiff.is_ordinary(page):
            with suppress(Exception):
                first = self._by_pillow(file).first_page
        first = first or stack.of_page(page)
        if len(stack.frames[0][0]) > 1:  # the first page is one channel
            return _Opened(first, count, stack.frame)
        if count > 1:
            return _Opened(first, count, lambda place: stack.frame(place) if place else first)
        return _Opened(first)

    def _heic(self, file: BinaryIO) -> _Opened:
        try:
            from pillow_heif import open_heif
        except ImportError:
            remedy = "pip install 'unsupervised-visual-learning[heic]', or pillow-heif"
            raise Unreadable(f"a HEIC image, whose decoder is an extra: {remedy}") from None
        opened = open_heif(file)  # it turns the picture upright itself

        def frame(place: int) -> Frame:
            image = opened[place]
            self._admit(image.size, 8, len(opened))
            return Frame.of(np.array(image), image.info.get("icc_profile"))

        return _Opened(frame(opened.primary_index), len(opened), frame if len(opened) > 1 else None)

    def _admit(self, size: tuple[int, int], bytes_per_pixel: int, frames: int = 1) -> None:
        """Refuse a picture that is too large, before it is decoded."""
        pixels = size[0] * size[1]
        if pixels > MOST_PIXELS:
            raise Unreadable(TOO_LARGE)
        if frames > MOST_FRAMES or frames * pixels > MOST_PIXELS_IN_ALL:
            limits = f"{MOST_FRAMES:,} frames, or {MOST_PIXELS_IN_ALL // 10**9} gigapixels in all"
            raise Unreadable(f"a stack or an animation of more than {limits}")
        if frames > 1:  # the first, one in hand, and those of the sheet
            pixels = 2 * pixels + min(frames, 9) * min(pixels, TILE_SIDE**2)
        if pixels * bytes_per_pixel > self.room:
            raise NoRoom(pixels * bytes_per_pixel)
