"""Decodes many files: in parallel, in order, and in bounded memory."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray
from tqdm import tqdm

from datamodules.files.decoding import MOST_BYTES, NoRoom, Unreadable, decode
from datamodules.files.listing import Skipped
from datamodules.preparation import Preparation
from datamodules.preparation.levels import EIGHT_BIT
from datamodules.preparation.picture import Picture

FILES_AT_ONCE, BYTES_AT_ONCE, FEWEST_FOR_A_WORKER = 4096, 2**27, 32
BYTES_FOR_A_WORKER, FILES_FOR_A_WORKER = 2**22, 500  # less is read before a process has started
MOST_WORKERS = 16

T = TypeVar("T")


def read_each(
    root: Path, names: Sequence[str], side: int, convert: Callable[[Picture], T]
) -> Iterator[T | Skipped]:
    """Yield what `convert` makes of each file's picture. A JPEG may shrink, down to `side`."""
    root, workers = root.resolve(), _workers(root, names)
    if workers > 1:
        workers = max(1, min(workers, MOST_BYTES // _usual_size(root, names, side)))
    at_once = min(FILES_AT_ONCE, max(FEWEST_FOR_A_WORKER * workers, BYTES_AT_ONCE // side**2))
    room = MOST_BYTES // workers
    with Parallel(
        workers, return_as="generator", initializer=_end_with, initargs=(os.getpid(),)
    ) as parallel:
        for start in range(0, len(names), at_once):  # so that unread results cannot pile up
            block = names[start : start + at_once]
            reads = parallel(delayed(read_image)(root, name, side, convert, room) for name in block)
            for name, read in zip(block, reads, strict=True):
                # What a worker skips may only have been too large for its share of the room.
                yield read_image(root, name, side, convert) if isinstance(read, Skipped) else read


def read_image(
    root: Path, name: str, side: int, convert: Callable[[Picture], T], room: int = MOST_BYTES
) -> T | Skipped:
    """Decode one file in this process, and return what `convert` makes of its picture."""
    try:
        return convert(decode(root / name, side, room))
    except Unreadable as fault:
        return Skipped(name, str(fault))


def prepared(preparation: Preparation, picture: Picture) -> tuple[NDArray[np.uint8], str]:
    """Return a picture's prepared pixels, and a notice of what is lost of it, if anything is."""
    pixels, notice = preparation.pixels(picture), picture.notice
    if not notice and picture.type != EIGHT_BIT:
        if preparation.levels is None and pixels.max() < 32 and picture.span.high > 0:
            notice = "is nearly black, as this run scales deep images by type; train a new one"
        elif np.ptp(pixels) <= 1 and picture.span.low < picture.span.high:
            notice = "comes out plain, since its values span little of the other images' range"
    return pixels, notice


def with_progress(images: Iterator[T], count: int, shown: bool) -> Iterator[T]:
    return iter(tqdm(images, "Reading", count, unit=" images", delay=1, disable=not shown))


def depth_notices(trained: Preparation, suited: Preparation) -> list[str]:
    """Describe the levels that were guessed for images of another depth than training's."""
    return [
        f"the {levels.type} images have another depth or range than training's; "
        f"{levels.black:.5g} is taken for black and {levels.white:.5g} for white"
        for levels in suited.levels or ()
        if levels[:3] != (EIGHT_BIT, 0, 255) and levels not in (trained.levels or ())
    ]


def warnings_of(root: object, skipped: list[Skipped], notices: dict[str, str]) -> Iterator[str]:
    """Yield a warning about the skipped files, and one for each kind of notice, with an example."""
    if skipped:
        name, reason = skipped[0]
        yield f"no row is given to {len(skipped):,} of the files in {root}; {name!r} is {reason}"
    for notice in sorted(set(notices.values())):
        first, *others = sorted(name for name, text in notices.items() if text == notice)
        more = f" (like {len(others):,} more)" if others else ""
        yield f"{first!r}{more} {notice}"


def none_readable(root: Path | None, skipped: Sequence[Skipped]) -> ValueError:
    return ValueError("no image in {} could be read; {!r} is {}".format(root, *skipped[0]))


def _usual_size(root: Path, names: Sequence[str], side: int) -> int:
    """Estimate the bytes of a decoded picture, from the headers of the first files."""
    sizes = [1]
    for name in names[:MOST_WORKERS]:
        try:
            decode(root / name, side, room=0)
        except Unreadable as fault:
            sizes.append(fault.size if isinstance(fault, NoRoom) else 1)
    return sorted(sizes)[len(sizes) * 3 // 4]


def _end_with(parent: int) -> None:
    """Make this worker end with its parent, which it would outlive if that were killed."""

    def watch() -> None:
        if sys.platform == "win32" and (process := multiprocessing.parent_process()):
            process.join()  # there, an orphan keeps its parent's number
        else:
            while os.getppid() == parent:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _workers(root: Path, names: Sequence[str]) -> int:
    first = (root / name for name in names[: MOST_WORKERS * FILES_FOR_A_WORKER])
    size = sum(path.stat().st_size for path in first if path.exists())
    wanted = max(len(names) // FILES_FOR_A_WORKER, size // BYTES_FOR_A_WORKER)
    return max(1, min(wanted, cpu_count(), MOST_WORKERS))
