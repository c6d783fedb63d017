"""Finds the pictures that are edited copies of one another.

Neighbours are only candidates. Sketches rule out most of them, thumbnails some more, and the
pictures themselves decide. People delete duplicates, so a pair in doubt is none.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from tqdm import tqdm

from clustering.neighbours.search import Indices, Points
from datamodules.files.preview import SIDE, Preview
from uvl.quality.candidates import READ_SIDE, Read, worth_comparing
from uvl.quality.comparison import FARTHEST, SURELY, UNRELATED, Match, compare
from uvl.quality.flaws import BLANK, find_flaws
from uvl.quality.originals import best_copy
from uvl.quality.sketches import Overlay, Sketches
from uvl.quality.texture import Kind

__all__ = ["best_copy", "duplicate_groups"]

LARGE = 3 * SIDE  # a picture's longer side, from which it is worth sparing a read
FARTHEST_THUMBNAILS = 1
GAP, LARGEST_DOUBTFUL = 1.8, 20


def duplicate_groups(
    previews: Sequence[Preview], features: Points, read: Read, progress: bool = False
) -> Indices:
    """Return each picture's group of duplicates, counted from 0, or -1 if it has no copy.

    `read(places, side)` yields those pictures, reduced to no less than `side` on their shorter
    side, or None for one that has gone.
    """
    sketches, leaders = Sketches(previews, features, progress), np.arange(len(previews))
    shows_something = find_flaws(previews) != BLANK
    areas = np.array([np.prod(preview.size) for preview in previews])
    large = np.array([max(preview.size) >= LARGE for preview in previews])
    matches: dict[tuple[int, int], Match] = {}
    grown = np.flatnonzero(shows_something)
    while len(grown):  # copies hide further copies from a search, so each group looks again
        pairs = sketches.neighbours(grown, np.unique(leaders[shows_something]))
        worthy = worth_comparing(sketches, pairs, large, read)
        overlays = [new for new in worthy if (new.first, new.second) not in matches]
        bar = tqdm(overlays, "Comparing", unit=" pairs", delay=2, disable=not progress)
        matches |= {(o.first, o.second): _match(o, previews, large, read) for o in bar}

        # A picture follows one larger picture only. A copy that is too small to show a page's
        # number matches all such pages, and must not join them.
        follows: dict[int, int] = {}
        for pair in _links(matches, leaders):
            smaller, larger = sorted(pair, key=lambda place: (areas[place], -place))
            follows.setdefault(smaller, larger)
        leaders[list(follows)] = list(follows.values())
        while (leaders[leaders] != leaders).any():
            leaders = leaders[leaders]
        grown = np.unique(leaders[list(follows)])
    numbers: dict[int, int] = {}
    has_copy = np.bincount(leaders) > 1
    groups = [numbers.setdefault(n, len(numbers)) if has_copy[n] else -1 for n in leaders.tolist()]
    return np.array(groups, np.int64)


def _match(
    overlay: Overlay, previews: Sequence[Preview], large: NDArray[np.bool_], read: Read
) -> Match:
    """Compare a pair, first by thumbnails if it is large. Those can only show that it differs."""
    ends = [overlay.first, overlay.second]
    if large[ends].any():
        first, second = (previews[end].picture() for end in ends)
        rough = compare(first, second, overlay.turn, overlay.warp, Kind.PHOTOGRAPH)
        if rough.distance > FARTHEST_THUMBNAILS:
            return rough
    ours, theirs = read(ends, READ_SIDE)
    if ours is None or theirs is None:
        return UNRELATED
    return compare(ours, theirs, overlay.turn, overlay.warp)


def _links(matches: dict[tuple[int, int], Match], leaders: Indices) -> list[tuple[int, int]]:
    """Return the pairs of duplicates among the pictures that follow no other, nearest first."""
    distances = np.array([match.distance for match in matches.values()], np.float32)
    groups = _isolated_groups(np.array(list(matches), np.int64).reshape(-1, 2), distances)
    links = (
        (first, second)
        for (first, second), match in matches.items()
        if match.same
        and groups[first] == groups[second]
        and leaders[first] == first
        and leaders[second] == second
    )
    return sorted(links, key=lambda pair: matches[pair].distance)


def _isolated_groups(pairs: Indices, lengths: NDArray[np.float32]) -> dict[int, int]:
    """Map each item to one member of its group, by single linkage.

    Views of a turning object are as alike as copies are, but they form a long chain. So a doubtful
    group counts only if it is small, and all else is `GAP` times as far as its longest link.
    """
    linked = DisjointSet(pairs.ravel().tolist())
    longest: dict[int, float] = {}

    def close(root: int, next_link: float) -> None:
        link = longest.pop(root, np.inf)
        small = linked.subset_size(root) <= LARGEST_DOUBTFUL
        if link <= FARTHEST and small and next_link >= GAP * link:
            groups.update(dict.fromkeys(linked.subset(root), root))

    for first, second in pairs[lengths <= SURELY].tolist():
        linked.merge(first, second)
    groups = {item: linked[item] for item in linked}
    for place in np.argsort(lengths)[(lengths <= SURELY).sum() : (lengths < GAP * FARTHEST).sum()]:
        first, second = (linked[end] for end in pairs[place].tolist())
        if first != second:
            close(first, lengths[place])
            close(second, lengths[place])
            linked.merge(first, second)
            longest[linked[first]] = lengths[place]
    for root in list(longest):
        close(root, np.inf)
    return groups
