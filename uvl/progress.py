"""A sign of life from work that has no steps to count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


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
