"""A folder's groups of duplicates, exact and edited, and the one to keep of each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from PIL.Image import Image

from clustering.neighbours.search import Indices, Points
from datamodules.files.listing import Skipped
from datamodules.preparation.picture import Picture
from datamodules.sources import Source
from datamodules.sources.catalogue import Catalogue
from uvl.quality.duplicates import best_copy, duplicate_groups
from uvl.records import Copies, Fit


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
    groups = [
        numbers.setdefault(original, len(numbers)) if has_copy[original] else -1
        for original in originals
    ]
    is_original = originals == pictures
    # Of identical files the shortest name is kept, since copying lengthens one.
    by_length = np.argsort(list(map(len, fit.images.names)), kind="stable")
    shortest = by_length[np.unique(pictures[by_length], return_index=True)[1]]
    kept = is_original & np.isin(np.arange(len(pictures)), shortest)
    exact = is_original & (np.bincount(pictures)[pictures] > 1)
    return Copies(np.array(groups), exact, kept)
