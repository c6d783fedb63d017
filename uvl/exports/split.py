"""Splitting a data set into `train` and `val`, so that neither side gives the other away."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from os.path import commonpath
from pathlib import PurePath

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from clustering.neighbours.search import Indices
from datamodules.files.labels import SPLIT, class_key
from uvl.quality.clips import clip_links
from uvl.records import TRAIN, VAL, ExportOptions, Outcome, Split

BY_CLIP, BY_FOLDER, BY_IMAGE = UNITS = "clip", "folder", "image"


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
    sizes, in_val = Counter[str](), Counter[str]()
    val = {group for group in counts if sides.get(group) == VAL}
    for group, count in counts.items():
        sizes.update(count)
        in_val.update(count if group in val else ())
    wanted = {name: min(max(1, round(share * size)), size - 1) for name, size in sizes.items()}

    def fits(count: Counter[str]) -> bool:
        return all(in_val[name] + count[name] <= wanted[name] for name in count)

    def comes_closer(count: Counter[str]) -> bool:
        room = {name: wanted[name] - in_val[name] for name in count}
        return sum(abs(room[name]) - abs(room[name] - count[name]) for name in count) > 0

    def saves_classes(count: Counter[str]) -> bool:
        return sum(sizes[name] for name in count if not in_val[name]) >= count.total()

    free = [group for group in counts if group not in sides]
    for serves in fits, comes_closer, saves_classes:
        for group in free:
            # A class that lies whole in one group cannot be split, so it has no say.
            count = Counter({name: n for name, n in counts[group].items() if n < sizes[name]})
            leaves_train = all(in_val[name] + count[name] < sizes[name] for name in count)
            if count and group not in val and leaves_train and serves(count):
                val.add(group)
                in_val.update(count)
        free.sort(key=lambda group: counts[group].total())  # the smallest overshoots least
    return val


def _groups(outcome: Outcome, labels: Mapping[int, str], unit: str) -> Indices:
    """Number the pictures so that those which must stay on one side share a number."""
    fit, count = outcome.fit, len(outcome.fit.features)
    links = [np.stack([np.arange(count), fit.originals])]
    if unit != BY_IMAGE:
        of_pictures = {fit.images.pictures[image]: label for image, label in labels.items()}
        links.append(clip_links(fit, outcome.graph, [of_pictures.get(i, "") for i in range(count)]))
    if unit == BY_FOLDER:
        classes = {*labels.values(), *fit.given_labels.labels.values()}
        folders = _source_folders(fit.images.names, classes)
        _, firsts, numbers = np.unique(folders, return_index=True, return_inverse=True)
        if len(firsts) < 2:
            raise ValueError(
                "a split by folder needs two subfolders or more, such as one for each camera, "
                "besides those of the classes"
            )
        links.append(fit.images.pictures[np.stack([np.arange(len(folders)), firsts[numbers]])])
    starts, ends = np.hstack(links)
    graph = coo_array((np.ones(len(starts)), (starts, ends)), (count, count))
    return connected_components(graph, directed=False)[1]


def _source_folders(names: Sequence[str], classes: set[str]) -> list[str]:
    """Each image's highest folder that is no class or split, and that not all images share."""
    keys = set(map(class_key, classes))

    def is_source(folder: str) -> bool:
        return class_key(folder) not in keys and not SPLIT.fullmatch(folder)

    paths = [PurePath(*filter(is_source, name.split("/")[:-1])) for name in names]
    shared = commonpath(paths)
    return ["".join(path.relative_to(shared).parts[:1]) for path in paths]
