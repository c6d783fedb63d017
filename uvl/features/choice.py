"""Chooses a folder's features, by how clearly each candidate parts a sample of it into groups."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clustering.clusterer import Clusterer
from clustering.count import RATE_FLOOR
from clustering.feature_graph import FeatureGraph
from clustering.neighbours.search import Points
from datamodules.preparation import DRAWING_SIDE
from datamodules.preparation.survey import are_solid
from lightning_modules.backbones.hub import Unreachable
from uvl.features.embedding import Embedder
from uvl.features.network import Network

TWO_PRETRAINED, SCRATCH = "folder_two_pretrained", "folder_scratch"
SAMPLE, LINKS, MODES = 300, 10, 15
SHARPNESS = 4  # a network weighs by its clarity to this power
LIGHTEST, HEAVIEST = 0.35, 2.0  # below the first, the second network does not repay its time
# A network looks this much clearer on the images that it was trained on. Solid shapes it groups
# by their outlines and shades, which is clear, and often not what a person means.
BONUS_ON_STROKES, BONUS_ON_SOLIDS = 1.3, 2.5


class Built(NamedTuple):
    """A network, with the clusterer and the number of clusters that its config asks for."""

    network: Network
    clusterer: Clusterer
    wanted: Any  # the number of clusters, if the user or the config gives one


Build = Callable[[str, Mapping[str, Any]], Built]


class Choice(NamedTuple):
    """The network that was chosen, and why, in words for the user."""

    built: Built
    reason: str


def clarity(features: Points) -> float:
    """How long a random walk among neighbours stays in the group that it starts in, from 0 to 1.

    It is 1 if the graph falls into pieces, and about 0.1 for noise.
    """
    rates = FeatureGraph(features, LINKS).rates(MODES)[1:][: min(MODES, len(features) // 4 + 1)]
    return RATE_FLOOR / (RATE_FLOOR + float(rates.mean()))


def choose_features(build: Build, embedder: Embedder, drawings: bool) -> Choice:
    """Choose between the pretrained networks and one that is trained on the images.

    That one is tried only on `drawings`, since it sorts photographs by their colours.
    """
    sample = range(min(SAMPLE, len(embedder.images.identities)))  # their order is random
    try:
        pretrained, clear = _weigh_pretrained(build, embedder, sample)
    except Unreachable:
        if not drawings:
            raise
        reason = "The images are drawings, and no pretrained network could be fetched."
        return Choice(build(SCRATCH, {}), f"{reason} So a network was trained on them.")
    if not drawings:
        return pretrained
    solid = are_solid(embedder.source.pictures(DRAWING_SIDE))
    if (needed := clear * (BONUS_ON_SOLIDS if solid else BONUS_ON_STROKES)) >= 1:
        return pretrained
    trained = build(SCRATCH, {})
    own = clarity(embedder.rows(trained.network, sample))
    if own > needed:
        return Choice(trained, (
            f"A network that was trained on these drawings is taken. It parts {len(sample)} of "
            f"them with a clarity of {own:.2f}, and the pretrained ones with {clear:.2f}."
        ))  # fmt: skip
    tried = f"A network that was trained on them gave {own:.2f}, which is not clearly better."
    return Choice(pretrained.built, f"{pretrained.reason} {tried}")


def weigh(first: Points, second: Points, sharpness: float = SHARPNESS) -> tuple[float, float]:
    """The weight of the second features beside the first, and the factor on them that gives it."""
    weight = min((clarity(second) / clarity(first)) ** sharpness, HEAVIEST)
    spreads = [float(np.sqrt(rows.var(0).sum())) for rows in (first, second)]
    if weight < LIGHTEST or not spreads[1]:
        return 0, 0
    return weight, round(weight * spreads[0] / spreads[1], 2)


def _weigh_pretrained(build: Build, embedder: Embedder, sample: range) -> tuple[Choice, float]:
    """Join the two pretrained networks by their clarities, and give the clarity of the pair too."""
    network = build(TWO_PRETRAINED, {}).network
    members = [member for member, _ in network.method.members()]
    first, second = rows = [embedder.rows(network, sample, member) for member in members]
    weight, factor = weigh(first, second)
    measured = " and ".join(
        f"{clarity(features):.2f} by {Path(str(member.details()['backbone'])).name}"
        for features, member in zip(rows, members, strict=True)
    )
    verdict = f"the second weighs {weight:.1f} of the first" if factor else "the first serves alone"
    reason = f"{len(sample)} images part with a clarity of {measured}, so {verdict}."
    built = build(TWO_PRETRAINED, {"model.second_weight": factor})
    return Choice(built, reason), clarity(np.hstack([first, factor * second]))
