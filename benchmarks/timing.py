"""Times our code and a peer's in turns, so that a change in the machine's load affects both."""

import statistics
from collections.abc import Callable
from timeit import timeit

from uvl.cli.process import keep_freed_memory

Work = Callable[[], object]


def compare(title: str, ours: Work, peer: Work, rounds: int) -> None:
    """Print the median times of `ours` and `peer`, after one round that warms both up."""
    keep_freed_memory()
    _, *seconds = ((timeit(ours, number=1), timeit(peer, number=1)) for _ in range(1 + rounds))
    our_time, peer_time = map(statistics.median, zip(*seconds, strict=True))
    ratio = peer_time / our_time
    print(f"{title}: {1e3 * our_time:.0f} ms against {1e3 * peer_time:.0f} ms, {ratio:.1f}x")
