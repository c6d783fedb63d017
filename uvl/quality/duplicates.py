"""Finds the pictures that are edited copies of one another, and the best copy of each.

Neighbours are only candidates. Sketches rule out most of them, thumbnails some more, and the
pictures themselves decide. People delete duplicates, so a pair in doubt is none.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from tqdm import tqdm

from clustering.neighbours.search import Indices, Points
from datamodules.files.preview import SIDE, Preview
from uvl.quality.candidates import READ_SIDE, Overlay, Read, Sketches, worth_comparing
from uvl.quality.comparison import FARTHEST, SURELY, UNRELATED, Match, compare
from uvl.quality.findings import BLANK, find_flaws
from uvl.quality.texture import Kind, is_grey

LARGE = 3 * SIDE  # a picture's longer side, from which it is worth sparing a read
FARTHEST_THUMBNAILS = 1
GAP, LARGEST_DOUBTFUL = 1.8, 20
BLACK, WHITE, OUTLINE = 12, 243, 80  # grey levels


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
        matches |= {(new.first, new.second): _match(new, previews, large, read) for new in bar}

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
    free = (pair for pair in matches if matches[pair].same and tuple(leaders[[*pair]]) == pair)
    links = ((first, second) for first, second in free if groups[first] == groups[second])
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


def best_copy(previews: Sequence[Preview]) -> int:
    """Return the place of the copy to keep. Of equals, such as mirror images, it is the first."""
    places = np.arange(len(previews))
    measured = np.array([_faults(preview) for preview in previews])  # (copies, signs, 2)
    for faults, tolerances in measured.transpose(1, 2, 0):
        places = places[faults[places] <= faults[places].min() + tolerances[places]]
    return int(places[0])


def _faults(preview: Preview) -> list[tuple[float, float]]:
    """Measure signs of editing, the gravest first, each with a difference too slight to count."""
    picture = preview.picture()
    grey = np.asarray(picture.convert("L"), np.int16)
    area, bars = np.log(max(1, math.prod(preview.size))), -np.log(_share_within_bars(grey))
    middle = grey[len(grey) // 4 : -len(grey) // 4, grey.shape[1] // 4 : -grey.shape[1] // 4]
    detail = sum(np.abs(np.diff(lines)).sum() for lines in (middle, middle.T))
    outlines = sum((np.abs(np.diff(lines)) > OUTLINE).mean() for lines in (grey, grey.T))
    return [
        (bars - area, np.log(2)),
        (is_grey(picture), 0),
        (bars - area, 0.06),
        (bars, 0.06),
        (-np.log(detail + 1), 0.25),
        (outlines, 0.002 + 0.1 * outlines),  # of a caption
        (preview.blockiness, 0.15),
        (np.log(grey.mean() + 1), 0.03),  # brightening clips
        (-area, 0),
        (preview.blockiness, 0.02),
    ]


def _share_within_bars(grey: NDArray[np.int16]) -> float:
    """Measure the share of a picture that lies between black or white bars along one axis.

    Margins on all sides are no bars, but belong to the picture.
    """
    share = 1.0
    for pure in grey <= BLACK, grey >= WHITE:
        lines = (np.flatnonzero(pure.mean(axis) < 0.9) for axis in (1, 0))
        spans = np.array([np.ptp(found) + 1 if len(found) else 0 for found in lines]) / grey.shape
        if min(spans) > 0 and max(spans) > 0.97:
            share = min(share, *spans)
    return share
