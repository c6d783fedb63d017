"""Spends the large network only on the pictures where it may change the result.

The small network sees every picture, and the large one a random sample. Its features of the rest
are estimated from the small one's. Then, in rounds, it sees the pictures that the estimates' errors
would most likely move to another cluster, and those that are least like any that it has seen.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from clustering.kmeans import fit_kmeans
from clustering.neighbours.search import Indices, Points
from clustering.space import ROWS_AT_ONCE, Space
from uvl.features.embedding import Embedder, title_of
from uvl.features.network import POOR_GUIDE, Network, NetworkSettings
from uvl.features.regression import Regression
from uvl.progress import EmbeddingBar
from uvl.records import Estimates

SAMPLE = 300  # the first pictures, whose order is random
MOST_SEEN, SHARE_SEEN = 540, 0.05  # the large network sees so many, or that share if it is more
# Where the small network parts the sample much less clearly, the large one sees so many times more.
POOR_GUIDE_FACTOR = 4
ROUNDS, UNUSUAL_SHARE = 4, 0.25
LITTLE = 0.01  # it stops once it expects no more than this share of the pictures to move
LEVELS = (
    6,
    12,
    24,
    48,
)  # numbers of clusters, so that the features suit any number that is asked for
MOST_CLUSTERED, MOST_TEACHERS = 3000, 2000

Mask = NDArray[np.bool_]


class Known(NamedTuple):
    """The features of an earlier result."""

    identities: list[str]
    features: Points
    estimates: Estimates | None

    def places_of(self, identities: Sequence[str]) -> Indices:
        """The row of each identity, or -1."""
        places = {identity: row for row, identity in enumerate(self.identities)}
        return np.array([places.get(identity, -1) for identity in identities])


def most_seen(pictures: int, poor_guide: bool = False) -> int:
    """How many of so many new pictures the large network sees at most."""
    usual = max(MOST_SEEN, int(SHARE_SEEN * pictures))
    return min(pictures, usual * POOR_GUIDE_FACTOR if poor_guide else usual)


def measured(features: Points, estimates: Estimates | None) -> Points:
    """The columns of the features that are estimated for no picture."""
    return features[:, estimates.columns :] if estimates else features


def all_features(
    embedder: Embedder, network: Network, known: Known | None, settings: NetworkSettings
) -> tuple[Points, Estimates | None]:
    """Give all pictures their features. Those that are `known` keep theirs."""
    identities, earlier = embedder.images.identities, known and known.estimates
    if known and known.identities == identities and not (earlier and settings.thorough):
        return known.features, earlier
    places = known.places_of(identities) if known else np.full(len(identities), -1)
    new = places < 0
    estimated = earlier.pictures[places] & ~new if earlier else np.zeros_like(new)
    # A small part of a folder, such as one cluster to be split, needs finer distinctions.
    if known and (settings.thorough or 2 * (~new).sum() < len(known.identities)):
        new, estimated = new | estimated, np.zeros_like(new)
    pictures, columns = np.flatnonzero(new).tolist(), earlier.columns if earlier else 0
    most = most_seen(len(pictures), network.record.get(POOR_GUIDE, False))
    screens = len(pictures) > most and _screens(network, settings)
    if new.all() and not screens:
        return embedder.rows(network, pictures), None
    if known:
        features = known.features[places]
    else:
        features = np.empty((len(new), embedder.rows(network, [0]).shape[1]), np.float32)
    if screens:
        unseen, columns = _screened(embedder, network, features, new, estimated, most)
        estimated |= unseen
    elif pictures:
        features[pictures] = embedder.rows(network, pictures)
    return features, Estimates(estimated, columns) if estimated.any() else None


def _screens(network: Network, settings: NetworkSettings) -> bool:
    """Whether the network is a large and a small one, on a device where that matters."""
    is_pair = len(network.method.members()) == 2
    return is_pair and network.method.device.type == "cpu" and not settings.sees_all


def _screened(
    embedder: Embedder, network: Network, features: Points, new: Mask, estimated: Mask, most: int
) -> tuple[Mask, int]:
    """Fill the `new` rows. Returns which of them are estimated, and in how many columns."""
    (large, _), (small, weight) = network.method.members()
    pictures = np.flatnonzero(new)
    with EmbeddingBar(
        desc=title_of(small), total=len(pictures), disable=not embedder.progress
    ) as bar:
        for block in np.split(pictures, range(ROWS_AT_ONCE, len(pictures), ROWS_AT_ONCE)):
            rows = embedder.rows(network, block.tolist(), small, bar)
            features[block, -rows.shape[1] :] = weight * rows
    columns, title = features.shape[1] - rows.shape[1], "Looking closer while it helps"
    with EmbeddingBar(desc=title, total=most, disable=not embedder.progress) as bar:

        def look(chosen: Indices) -> Points:
            return embedder.rows(network, chosen.tolist(), large, bar)

        unseen = screen(features, columns, ~new & ~estimated, new, look, most)
    return unseen, columns


def screen(
    features: Points,
    columns: int,
    seen: Mask,
    new: Mask,
    look: Callable[[Indices], Points],
    most: int,
) -> Mask:
    """Fill the first `columns` of the `new` rows, by `look` or by estimates from the other columns.

    Args:
        features: (N, D), which are changed in place.
        seen: The rows whose first columns are measured already.
        look: Measures those columns for some rows.
        most: How many rows it may be asked for.

    Returns:
        Which of the new rows are estimated.
    """
    seen, unseen = seen.copy(), new.copy()
    chosen, step = np.flatnonzero(new)[:SAMPLE], (most - SAMPLE) // ROUNDS
    for done in range(ROUNDS + 1):
        features[chosen, :columns] = look(chosen)
        seen[chosen], unseen[chosen] = True, False
        rest = np.flatnonzero(unseen)
        teachers = features[
            np.r_[np.flatnonzero(seen & new), np.flatnonzero(seen & ~new)][:MOST_TEACHERS]
        ]
        regression = Regression(teachers[:, columns:], teachers[:, :columns])
        variances = np.empty(len(rest), np.float32)
        for start in range(0, len(rest), ROWS_AT_ONCE):
            rows = rest[at := slice(start, start + ROWS_AT_ONCE)]
            features[rows, :columns], variances[at] = regression.predict(features[rows, columns:])
        if done == ROUNDS:
            break
        chances = _chances_to_move(features, rest, variances, teachers, regression)
        if done and chances.sum(1).max() < LITTLE * new.sum():
            break
        doubts = chances.mean(0)
        doubts[np.argsort(-variances)[: int(UNUSUAL_SHARE * step)]] = np.inf  # of a rare class?
        chosen = np.sort(rest[np.argsort(-doubts, kind="stable")[:step]])
    return unseen


def _chances_to_move(
    features: Points, rest: Indices, variances: Points, teachers: Points, regression: Regression
) -> Points:
    """Estimate how likely a true row is to lie in another cluster than its estimate, at each level.

    The estimates are taken to err as those of the `teachers` would, in the clusters' own space.
    """
    sample = features[:MOST_CLUSTERED]
    space, errors = Space.fit(sample), regression.errors()
    guesses = teachers.copy()
    guesses[:, : errors.features.shape[1]] -= errors.features
    steps = (space.place(teachers) - space.place(guesses)) / np.sqrt(errors.variances)[:, None]
    scatter = steps.T @ steps / len(steps)
    places = space.place(features)
    points, chances = places[rest], []
    for count in LEVELS:
        clusters = fit_kmeans(places[:MOST_CLUSTERED], count, restarts=2, seed=0)
        squares = np.square(clusters.transform(points))
        two = np.argsort(squares, axis=1)[:, :2]
        across = np.subtract(*clusters.cluster_centers_[two.T])
        leads = np.diff(np.take_along_axis(squares, two, axis=1))[:, 0]
        spreads = 2 * np.sqrt(variances * ((across @ scatter) * across).sum(1))
        chances.append(ndtr(-leads / spreads.clip(1e-9)))
    return np.stack(chances)
