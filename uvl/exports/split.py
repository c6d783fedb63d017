"""Splitting a data set into `train` and `val`, so that neither side gives the other away."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import filterfalse, zip_longest

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from clustering.neighbours.search import Indices
from datamodules.files.labels import SPLIT, class_key
from uvl.quality.clips import clip_links
from uvl.records import TRAIN, VAL, ExportOptions, Fit, Outcome, Split

BY_CLIP, BY_FOLDER, BY_IMAGE = UNITS = "clip", "folder", "image"
FEW_GROUPS = 50
AS_THE_CLASSES = 0.6  # the adjusted Rand index from which folders are classes under other names


def standing_split(split: Split, options: ExportOptions) -> Split:
    """The earlier split, if it still holds. Asking for another share or unit draws it anew."""
    same = split.share in (None, options.split) and split.by == options.split_by
    return Split(split.sides if same else {}, options.split, options.split_by)


def draw_sides(
    outcome: Outcome, labels: Mapping[int, str], options: ExportOptions
) -> dict[int, str]:
    """Give each labelled image its side, for an equal share of each class in `val`.

    An image keeps the side that it had. One that was in `val`, and has turned out to belong with
    an image in `train`, gets no side.
    """
    assert options.split is not None
    images, earlier = outcome.fit.images, outcome.fit.split.sides
    group_of = _groups(outcome, labels, options.split_by or BY_CLIP).tolist()
    sides = {
        group_of[images.places[identity]]: side
        for side in (VAL, TRAIN)  # a group that has both belongs to the second
        for identity in earlier
        if earlier[identity] == side and identity in images.places
    }
    members = defaultdict(list)
    for image in sorted(labels, key=images.pictures.__getitem__):  # a random, lasting order
        picture = images.pictures[image]
        group = group_of[picture]
        if sides.get(group) == earlier.get(images.identities[picture], sides.get(group)):
            members[group].append(image)
    counts = {group: Counter(labels[image] for image in own) for group, own in members.items()}
    val = _validation_groups(counts, sides, options.split)
    return {image: VAL if group in val else TRAIN for group in members for image in members[group]}


def _validation_groups(
    counts: Mapping[int, Counter[str]], sides: Mapping[int, str], share: float
) -> set[int]:
    """Add groups that have no side to those in `val`, until it has its share of each class."""
    sizes = Counter(name for count in counts.values() for name in count.elements())
    wanted = {name: min(max(1, round(share * size)), size - 1) for name, size in sizes.items()}
    # A class that lies whole in one group cannot be split, so it has no say.
    counts = {
        group: Counter({name: n for name, n in count.items() if n < sizes[name]})
        for group, count in counts.items()
    }
    kept = {group for group in counts if sides.get(group) == VAL}
    free = [group for group in counts if counts[group] and group not in sides]
    smallest_first = sorted(free, key=lambda group: counts[group].total())

    def filled(first: list[int]) -> tuple[float, set[int]]:
        """Fill `val` greedily, starting with `first`. Returns how far it misses, and its groups."""
        val, held = set(kept), Counter(name for group in kept for name in counts[group].elements())

        def fits(count: Counter[str]) -> bool:
            return all(held[name] + count[name] <= wanted[name] for name in count)

        def comes_closer(count: Counter[str]) -> bool:
            room = {name: wanted[name] - held[name] for name in count}
            return sum(abs(room[name]) - abs(room[name] - count[name]) for name in count) > 0

        def saves_classes(count: Counter[str]) -> bool:
            return sum(sizes[name] for name in count if not held[name]) >= count.total()

        passes = (first, comes_closer), (free, fits), (smallest_first, comes_closer)
        for groups, serves in *passes, (smallest_first, saves_classes):
            for group in groups:
                leaves_train = all(
                    held[name] + n < sizes[name] for name, n in counts[group].items()
                )
                if group not in val and leaves_train and serves(counts[group]):
                    val.add(group)
                    held.update(counts[group])
        misses = (abs(wanted[name] - held[name]) if held[name] else sizes[name] for name in sizes)
        return sum(misses), val

    # Among a few large groups, the first that is taken decides how close the rest can come.
    starts = [[], *([group] for group in free if len(free) <= FEW_GROUPS)]
    return min(map(filled, starts), key=lambda attempt: attempt[0])[1]


def _groups(outcome: Outcome, labels: Mapping[int, str], unit: str) -> Indices:
    """Number the pictures so that those which must stay on one side share a number."""
    fit, count = outcome.fit, len(outcome.fit.features)
    links = [np.stack([np.arange(count), fit.originals])]
    if unit != BY_IMAGE:
        of_pictures = {fit.images.pictures[image]: label for image, label in labels.items()}
        links.append(clip_links(fit, outcome.graph, [of_pictures.get(i, "") for i in range(count)]))
    if unit == BY_FOLDER:
        folders = _source_folders(fit, labels)
        _, firsts, numbers = np.unique(folders, return_index=True, return_inverse=True)
        links.append(fit.images.pictures[np.stack([np.arange(len(folders)), firsts[numbers]])])
    starts, ends = np.hstack(links)
    graph = coo_array((np.ones(len(starts)), (starts, ends)), (count, count))
    return connected_components(graph, directed=False)[1]


def _source_folders(fit: Fit, labels: Mapping[int, str]) -> list[str]:
    """Each image's folder at the highest level that parts the images, and is not their classes."""
    names = {*labels.values(), *fit.given_labels.labels.values(), *fit.given_labels.renamed}
    keys = set(map(class_key, names))
    paths = (filterfalse(SPLIT.fullmatch, name.split("/")[:-1]) for name in fit.images.names)
    for level in zip_longest(*paths, fillvalue=""):
        folders = [level[image] for image in labels]
        named = sum(n for folder, n in Counter(folders).items() if class_key(folder) in keys)
        agreement = adjusted_rand_score(list(labels.values()), folders)
        if len(set(folders)) > 1 and named <= len(folders) / 2 and agreement < AS_THE_CLASSES:
            return list(level)
    raise ValueError(
        "a split by folder needs two subfolders or more, such as one for each camera, besides "
        "those of the classes"
    )
