"""Ranks the fitted images by their likeness to a text or to an image."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clustering.neighbours.search import Indices, Points
from clustering.space import by_blocks, unit
from datamodules.sources import source_of
from uvl.features.embedding import embedder_for
from uvl.features.network import Network, NetworkSettings
from uvl.features.screening import most_seen
from uvl.labelling.prior import misfit
from uvl.records import Fit
from uvl.words.model import SCALE, WordModel, score_names

FEWEST_AT_ONCE = 16


@dataclass
class Search:
    """Finds the `count` best images, and gives their cosines by their places. Blanks come last."""

    fit: Fit
    blanks: Indices
    count: int
    network: Network | None
    settings: NetworkSettings

    def by_features(self, features: Points) -> dict[int, float]:
        mean = self.fit.features.mean(0)
        wanted = unit((features - mean)[None])[0]
        return self._best(self._measured(lambda rows: unit(rows - mean) @ wanted))

    def by_text(
        self, text: str, model: WordModel, vectors: Points
    ) -> tuple[dict[int, float], bool]:
        """Search the pictures' `vectors` from the word model, and tell whether any matches."""
        if not (text := text.strip()):
            raise ValueError("the text to search for is empty")
        images, wanted = self.fit.images, model.of_names([text])[0]
        if model.gave_the_features:
            found = self._best(self._measured(lambda rows: model.of_images(images, rows) @ wanted))
        else:
            found = self._best(vectors @ wanted)
        best = list(found)[:FEWEST_AT_ONCE]
        others = score_names([text], vectors[images.pictures[best]], model).logits[:, -1]
        return found, bool(
            misfit(SCALE * np.array([found[image] for image in best]), others).min() <= 0
        )

    def _best(self, scores: Points) -> dict[int, float]:
        pictures = self.fit.images.pictures
        order = np.lexsort((-scores[pictures], np.isin(pictures, self.blanks)))[: self.count]
        return dict(zip(order.tolist(), scores[pictures[order]].tolist(), strict=True))

    def _measured(self, likeness: Callable[[Points], Points]) -> Points:
        """Score each picture by its features, and measure the estimated ones that may be best.

        The large network goes down the estimates until a batch brings none of the best.
        """
        fit, step = self.fit, max(self.count, FEWEST_AT_ONCE)
        scores = by_blocks(len(fit.features), lambda rows: likeness(fit.features[rows]))
        if not (fit.estimates and self.network and fit.images.paths):
            return scores
        unseen = np.flatnonzero(fit.estimates.pictures)
        unseen = unseen[np.argsort(-scores[unseen], kind="stable")][: most_seen(len(scores)) // 4]
        try:
            source = source_of([fit.images.file(image) for image in fit.images.firsts])
            with embedder_for(fit.images, source, self.settings) as embedder:
                for batch in np.split(unseen, range(step, len(unseen), step)):
                    scores[batch] = likeness(embedder.rows(self.network, batch.tolist()))
                    if (scores > scores[batch].max()).sum() >= self.count:
                        break
        except (OSError, ValueError) as fault:
            warnings.warn(
                f"the search rests partly on estimated features, since {fault}", stacklevel=1
            )
        return scores
