"""Ranks the fitted pictures by their likeness to a query."""

import warnings
from collections.abc import Callable

import numpy as np

from clustering.neighbours.search import Points
from clustering.space import by_blocks
from datamodules.sources import source_of
from uvl.features.embedding import embedder_for
from uvl.features.network import Network, NetworkSettings
from uvl.features.screening import most_seen
from uvl.records import Fit

FEWEST_AT_ONCE = 16


def likeness_of_pictures(
    fit: Fit,
    likeness: Callable[[Points], Points],
    count: int,
    network: Network | None,
    settings: NetworkSettings,
) -> Points:
    """Score each picture by its features, and measure those that are estimated and may be best.

    The large network goes down the estimates until a batch brings none of the best `count`.
    """
    scores = by_blocks(len(fit.features), lambda rows: likeness(fit.features[rows]))
    if not (fit.estimates and network and fit.images.paths):
        return scores
    unseen = np.flatnonzero(fit.estimates.pictures)
    unseen = unseen[np.argsort(-scores[unseen], kind="stable")][: most_seen(len(scores)) // 4]
    step = max(count, FEWEST_AT_ONCE)
    try:
        source = source_of([fit.images.file(image) for image in fit.images.firsts])
        with embedder_for(fit.images, source, settings) as embedder:
            for batch in np.split(unseen, range(step, len(unseen), step)):
                scores[batch] = likeness(embedder.rows(network, batch.tolist()))
                if (scores > scores[batch].max()).sum() >= count:
                    break
    except (OSError, ValueError) as fault:
        warnings.warn(f"the search rests partly on estimated features, since {fault}", stacklevel=1)
    return scores
