"""How far this process has come with embedding, for the terminal and for the live page."""

import time
from typing import Any, ClassVar, NamedTuple

from tqdm import tqdm


class Progress(NamedTuple):
    title: str
    done: int
    total: int
    seconds_left: float  # of the whole sorting; 0 if that is not known


class EmbeddingBar(tqdm):
    """A bar that counts images. Another thread can read the one that is being shown."""

    shown: ClassVar["EmbeddingBar | None"] = None
    forecast_end: ClassVar[float] = 0  # by `time.monotonic`

    def __init__(self, desc: str = "Embedding", **options: Any) -> None:
        super().__init__(desc=desc, unit=" images", delay=2, smoothing=0.1, **options)
        if not self.disable:
            EmbeddingBar.shown = self


def expect(seconds: float) -> None:
    """Note the forecast of a sorting that starts now."""
    EmbeddingBar.forecast_end = time.monotonic() + seconds


def current_progress() -> Progress:
    bar, left = EmbeddingBar.shown, max(EmbeddingBar.forecast_end - time.monotonic(), 0)
    if bar is None or bar.disable or not bar.total:  # as a closed one is
        return Progress("Sorting", 0, 0, left)
    rate = bar.format_dict["rate"]
    own = (bar.total - bar.n) / rate if rate else 0
    return Progress(bar.desc, int(bar.n), int(bar.total), max(left, own))
