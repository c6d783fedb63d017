"""Many files as pixels: in parallel, in order, and in bounded memory."""

import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray
from tqdm import tqdm

from datamodules.files.decoding import Unreadable, open_picture
from datamodules.files.listing import Skipped
from datamodules.preparation import Preparation

FILES_IN_A_TASK = 32
FILES_AT_ONCE, BYTES_AT_ONCE = 4096, 2**27
BYTES_FOR_A_WORKER, FILES_FOR_A_WORKER = 2**22, 500  # less is read before a process has started
MOST_WORKERS = 16
WARNINGS_SHOWN = 10

Read = NDArray[np.uint8] | Skipped


def read_image(root: Path, name: str, preparation: Preparation) -> Read:
    try:
        return preparation.pixels(open_picture(root / name, preparation.working_side))
    except Unreadable as fault:
        return Skipped(name, str(fault))


def read_images(root: Path, names: Sequence[str], preparation: Preparation) -> Iterator[Read]:
    at_once = max(
        FILES_IN_A_TASK, min(FILES_AT_ONCE, BYTES_AT_ONCE // math.prod(preparation.shape))
    )
    with (
        Parallel(_workers(root, names), return_as="generator") as parallel,
        tqdm(total=len(names), desc="Reading", unit=" images", delay=1, mininterval=1) as progress,
    ):
        for block in _pieces(names, at_once):
            tasks = _pieces(block, FILES_IN_A_TASK)
            for task in parallel(
                delayed(_read)(root.resolve(), each, preparation) for each in tasks
            ):
                progress.update(len(task))
                yield from task


def warn_of(skipped: Sequence[Skipped]) -> None:
    for name, reason in skipped[:WARNINGS_SHOWN]:
        print(f"warning: skipped {name!r}, which is {reason}", file=sys.stderr)
    if len(skipped) > WARNINGS_SHOWN:
        print(f"warning: skipped {len(skipped) - WARNINGS_SHOWN:,} more files", file=sys.stderr)


def none_readable(root: Path, skipped: Sequence[Skipped]) -> ValueError:
    return ValueError("no image in {} could be read; {!r} is {}".format(root, *skipped[0]))


def _read(root: Path, names: Sequence[str], preparation: Preparation) -> list[Read]:
    return [read_image(root, name, preparation) for name in names]


def _workers(root: Path, names: Sequence[str]) -> int:
    first = (root / name for name in names[: MOST_WORKERS * FILES_FOR_A_WORKER])
    size = sum(path.stat().st_size for path in first if path.exists())
    wanted = max(len(names) // FILES_FOR_A_WORKER, size // BYTES_FOR_A_WORKER)
    return max(1, min(wanted, cpu_count(), MOST_WORKERS))


def _pieces(names: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (names[start : start + size] for start in range(0, len(names), size))
