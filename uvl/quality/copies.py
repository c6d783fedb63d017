"""Pictures that give each other away: groups of duplicates, and the frames of one clip.

A clip is a branch of the single-linkage tree whose frames lie close together, and clearly apart
from all other pictures. Neither measure shrinks when most of a folder is clips.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from PIL.Image import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from clustering.feature_graph import SAMPLE, FeatureGraph
from clustering.neighbours.search import Indices, Points, nearest_others
from clustering.space import by_blocks, unit
from datamodules.files.labels import SPLIT
from datamodules.files.listing import Skipped
from datamodules.files.preview import Preview
from datamodules.preparation.picture import Picture
from datamodules.sources import Source
from datamodules.sources.catalogue import Catalogue
from uvl.features.screening import measured
from uvl.quality.duplicates import best_copy, duplicate_groups
from uvl.records import TRAIN, VAL, Copies, Fit

NEAR_COPY = 0.4  # of the usual distance to a nearest neighbour
LONGEST_STEP = 0.5  # between frames, as a share of the usual distance between two pictures
GAP = 1.5  # the nearest outsider is this many times further away than a clip's longest step
# A tight class stands apart too, so a clip's frames must also look alike. These are correlations of
# their sketches. The higher is asked of a branch that holds most of its class.
MOVING_CAMERA, FIXED_CAMERA, MOST_OF_A_CLASS = 0.4, 0.98, 0.8
NEIGHBOURS, THINNING = 10, 4


def find_originals(
    images: Catalogue, source: Source | None, features: Points, progress: bool
) -> Indices:
    """Find each picture's original: the best of its edited copies, or else itself."""
    originals = np.arange(len(features))
    if images.previews is None or source is None:
        return originals

    def read(places: Sequence[int], side: int) -> Iterator[Image | None]:
        reads = source.take(places).map(partial(Picture.shown, side=side), side)
        return (None if isinstance(read, Skipped) else read for read in reads)

    members = defaultdict(list)
    for picture, group in enumerate(duplicate_groups(images.previews, features, read, progress)):
        members[group].append(picture)
    members.pop(-1, None)
    for copies in members.values():
        originals[copies] = copies[best_copy([images.previews[picture] for picture in copies])]
    return originals


def group_copies(fit: Fit) -> Copies:
    """Number the groups of identical and edited images, and choose the one to keep of each."""
    pictures, originals = fit.images.pictures, fit.originals[fit.images.pictures]
    has_copy, numbers = np.bincount(originals) > 1, dict[int, int]()
    groups = [numbers.setdefault(row, len(numbers)) if has_copy[row] else -1 for row in originals]
    is_original = originals == pictures
    # Of identical files the shortest name is kept, since copying lengthens one.
    by_length = np.argsort(
        [len(name.rpartition("/")[2]) for name in fit.images.names], kind="stable"
    )
    shortest = by_length[np.unique(pictures[by_length], return_index=True)[1]]
    kept = is_original & np.isin(np.arange(len(pictures)), shortest)
    exact = is_original & (np.bincount(pictures)[pictures] > 1)
    return Copies(np.array(groups), exact, kept)


class Leak(NamedTuple):
    group: int
    path: str
    split: str


def clip_links(
    fit: Fit, graph: FeatureGraph, labels: Sequence[str], earlier_sides: Mapping[str, str]
) -> Iterator[tuple[int, int]]:
    """Pairs of pictures that join near copies, and the frames of each clip."""
    features = measured(fit.features, fit.estimates)
    previews, sizes = fit.images.previews, Counter(labels)
    pairs = _neighbour_pairs(graph)
    lengths = by_blocks(len(pairs), lambda at: norm(np.subtract(*features[pairs[at].T]), axis=1))
    nearest = np.full(len(features), np.inf)
    np.minimum.at(nearest, pairs[:, 0], lengths)
    yield from pairs[lengths < NEAR_COPY * np.median(nearest)].tolist()
    usual = np.sqrt(2 * features[:SAMPLE].var(0).sum())  # their order is random
    for frames in _isolated_branches(pairs, lengths, len(features), LONGEST_STEP * usual):
        [(label, count)] = Counter(labels[frame] for frame in frames).most_common(1)
        # Once a split has parted a branch, only plain evidence takes that back.
        sides = {earlier_sides.get(fit.images.identities[frame]) for frame in frames}
        doubtful = count >= MOST_OF_A_CLASS * sizes[label] or sides >= {TRAIN, VAL}
        if previews and _likeness(previews, frames) > (FIXED_CAMERA if doubtful else MOVING_CAMERA):
            yield from pairwise(frames)


def find_leaks(fit: Fit) -> list[Leak] | None:
    """List the copies that lie in several of a folder's own splits. None if it has no splits."""
    names = fit.images.names
    splits = [next(filter(SPLIT.search, name.split("/")[:-1]), "") for name in names]
    if len(set(splits) - {""}) < 2:
        return None
    groups = defaultdict(list)
    for image, original in enumerate(fit.originals[fit.images.pictures].tolist()):
        if splits[image]:
            groups[original].append(image)
    leaking = (copies for copies in groups.values() if len({splits[i] for i in copies}) > 1)
    return [Leak(n, names[i], splits[i]) for n, copies in enumerate(leaking) for i in copies]


def _neighbour_pairs(graph: FeatureGraph) -> Indices:
    """Pair each picture with its nearest, (pairs, 2), and again in ever thinner samples.

    The samples join the parts of a clip that is long enough to fill its frames' neighbourhoods.
    """
    pairs, count = [], len(graph)
    while count > 1:
        others = nearest_others(graph.principal[:count], min(NEIGHBOURS, count - 1))
        pairs.append(np.c_[np.arange(count).repeat(others.shape[1]), others.ravel()])
        count //= THINNING
    return np.unique(np.vstack(pairs), axis=0)


def _isolated_branches(
    pairs: Indices, lengths: Points, count: int, longest: float
) -> Iterator[list[int]]:
    """The branches whose steps are shorter than `longest`, and whose way out is much longer."""
    links = coo_array((lengths + 1e-9, tuple(pairs.T)), (count, count))  # a zero would be no link
    tree = minimum_spanning_tree(links).tocoo()
    branches, heights = DisjointSet(range(count)), dict[int, float]()
    for length, *ends in sorted(zip(tree.data, tree.row.tolist(), tree.col.tolist(), strict=True)):
        for end in ends:
            height = heights.pop(branches[end], np.inf)
            if height < longest and GAP * height <= length:
                yield list(branches.subset(end))
        branches.merge(*ends)
        heights[branches[ends[0]]] = length
    yield from (list(branches.subset(root)) for root in heights if heights[root] < longest)


def _likeness(previews: Sequence[Preview], frames: list[int]) -> float:
    """The median correlation of the sketches of two frames."""
    sketches = np.stack([previews[frame].sketch.ravel() for frame in frames]).astype(np.float32)
    sketches = unit(sketches - sketches.mean(1, keepdims=True))
    return float(np.median((sketches * np.roll(sketches, 1, 0)).sum(1)))
