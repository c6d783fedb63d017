"""What training, sorting and the commands all have to tell a user."""

import errno
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lightning_utilities.core.rank_zero import rank_zero_only
from tqdm import tqdm

MISTAKES = OSError, ValueError  # a user's, which end a command in a line or two
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
MAKE_ROOM = "The disk is full, or a limit on your files is reached; make room first."
# Controls, marks that reverse the text around them, and the lone surrogates that stand for a file
# name's undecodable bytes.
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def readable(text: str, longest: int = 160) -> str:
    """Spell out invisible characters, and cut a long text in the middle, to keep a path's ends."""
    text = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(message: str) -> None:
    """Print a warning. Of several ranks, only the first does."""
    if getattr(rank_zero_only, "rank", 0) == 0:
        print(f"warning: {message}", file=sys.stderr)


def lacks_room(failure: BaseException) -> bool:
    return any(getattr(fault, "errno", None) in NO_ROOM for fault in (failure, failure.__cause__))


def describe(mistake: Exception) -> str:
    return f"{mistake}\n{MAKE_ROOM}" if lacks_room(mistake) else str(mistake)


@contextmanager
def working(title: str, shown: bool) -> Iterator[None]:
    """Show the title and the time so far, once the work has taken two seconds."""
    done = threading.Event()
    with tqdm(desc=title, bar_format="{desc}: {elapsed}", delay=2, disable=not shown) as bar:

        def tick() -> None:
            while not done.wait(1):
                bar.update()

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield
        finally:
            done.set()
            clock.join()
