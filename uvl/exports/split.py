"""Splitting a data set into `train` and `val`, so that neither side gives the other away."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import filterfalse, zip_longest

from scipy.cluster.hierarchy import DisjointSet
from sklearn.metrics import adjusted_rand_score

from datamodules.files.labels import SPLIT, class_key
from uvl.quality.copies import clip_links
from uvl.quality.findings import BLANK
from uvl.records import TRAIN, VAL, Fit, Outcome, Split

BY_CLIP, BY_FOLDER, BY_IMAGE = UNITS = "clip", "folder", "image"
FEW_GROUPS = 50
AS_THE_CLASSES = 0.6  # the adjusted Rand index from which folders are classes under other names


def draw_sides(
    outcome: Outcome, split: Split, labels: Mapping[int, str], classes: Sequence[str]
) -> dict[int, str]:
    """Give each image of `labels` its side, for an equal share of each class in `val`.

    An image keeps the side that it had. One that was in `val`, and has turned out to belong with
    an image in `train`, gets no side. `classes` are those of all pictures, exported or not.
    """
    assert split.share is not None
    images, earlier = outcome.fit.images, split.sides
    group_of = _groups(outcome, split, labels, classes)
    sides = {
        group_of[picture]: side
        for side in (VAL, TRAIN)  # a group that has both belongs to the second
        for picture, identity in enumerate(images.identities)
        if earlier.get(identity) == side
    }
    members = defaultdict(list)
    for image in sorted(labels, key=images.pictures.__getitem__):  # a random, lasting order
        picture = images.pictures[image]
        group = group_of[picture]
        if sides.get(group) == earlier.get(images.identities[picture], sides.get(group)):
            members[group].append(image)
    counts = {group: Counter(labels[image] for image in own) for group, own in members.items()}
    val = _validation_groups(counts, sides, split.share)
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
                count = counts[group]
                leaves_train = all(held[name] + count[name] < sizes[name] for name in count)
                if group not in val and leaves_train and serves(count):
                    val.add(group)
                    held.update(count)
        misses = (abs(wanted[name] - held[name]) if held[name] else sizes[name] for name in sizes)
        return sum(misses), val

    # Among a few large groups, the first that is taken decides how close the rest can come.
    starts = [[], *([group] for group in free if len(free) <= FEW_GROUPS)]
    return min(map(filled, starts), key=lambda attempt: attempt[0])[1]


def _groups(
    outcome: Outcome, split: Split, labels: Mapping[int, str], classes: Sequence[str]
) -> DisjointSet:
    """Join the pictures that must stay on one side."""
    fit, groups = outcome.fit, DisjointSet(range(len(classes)))
    links = list(enumerate(fit.originals.tolist()))
    if split.by != BY_IMAGE:
        links += clip_links(fit, outcome.graph, classes, split.sides)
    if split.by == BY_FOLDER:
        firsts: dict[str, int] = {}
        for image, folder in enumerate(_source_folders(fit, labels)):
            picture = fit.images.pictures[image]
            # Every camera has the same black frame, and that must not make them one.
            if image in labels or outcome.findings.flaws[picture] != BLANK:
                links.append((picture, firsts.setdefault(folder, picture)))
    for link in links:
        groups.merge(*link)
    return groups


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
