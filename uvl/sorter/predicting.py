"""The sorter's part that takes new images and texts: prediction and search."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datamodules.files.listing import EXTENSIONS
from datamodules.sources import source_of
from uvl.features.given import is_matrix, read_features
from uvl.model import FIRST_OF
from uvl.pipeline.prediction import Sorted
from uvl.pipeline.search import Search
from uvl.sorter.fitted import Fitted
from uvl.training.isolation import isolated
from uvl.words.model import suggest_words


class Predicting(Fitted):
    """Applies the fitted sorter to what it has not seen."""

    def sort(self, X: Any) -> Sorted:
        """Sort new images, and give all that is found of them at once.

        Args:
            X: N images. A sorter that was fitted on your own features takes features, (N, D).

        Returns:
            Their `paths`, `clusters` and `confidence`, each (N,), and `features`, (N, D).
        """
        with isolated():
            model = self._trained
            own = model.network is None and is_matrix(X)
            given = read_features(X) if own else source_of(X, self.progress)
            return Sorted.of(model, given, self.progress)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Return the cluster of each new image, (N,). `X` is as for `sort`."""
        return self.sort(X).clusters

    def predict_names(self, X: Any) -> NDArray[np.object_]:
        """Return the class of each new image, (N,), or an empty string. `X` is as for `sort`."""
        return self._trained.require_classifier().predict(self.sort(X).features).labels

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Return each new image's probabilities, (N, classes), in the order of `classes_`."""
        return self._trained.require_classifier().predict(self.sort(X).features).probabilities

    def search(self, query: Any, count: int = 10) -> list[int]:
        """Find the fitted images that are most like a text or an image, and warn if none suits it.

        Args:
            query: A text, or an image as a path, a PIL image or an array.
            count: How many to find.

        Returns:
            Their places among the fitted images, best first.
        """
        return list(self.search_scores(query, count))

    def search_scores(self, query: Any, count: int = 10) -> dict[int, float]:
        """Do what `search` does, and give each place its cosine with the query."""
        if not isinstance(query, str) or query.lower().endswith(tuple(EXTENSIONS)):
            search = self._search(count)
            with isolated():
                return search.by_features(self.sort([query]).features[0])
        found, matches = self._search_text(query, count)
        if not matches:
            warnings.warn(
                f"no image matches {query.strip()!r}; these are only the nearest", stacklevel=1
            )
        return found

    def suggest_words(self) -> list[list[str]]:
        """Return three everyday words for each cluster, the best first."""
        clusters, model = self._fit.verdict.clusters, self._word_model()
        with isolated():
            return suggest_words(self._word_vectors(model), clusters, self.n_clusters_, model)

    def _search(self, count: int) -> Search:
        fit, network, settings = self._fit, self._trained.network, self._network_settings()
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"count must be 1 or more, not {count!r}")
        if FIRST_OF in self._model.record:
            raise ValueError("a first result holds only a few of the images; sort them all first")
        return Search(fit, self._fitted.blanks(), count, network, settings)

    def _search_text(self, text: str, count: int) -> tuple[dict[int, float], bool]:
        search, model = self._search(count), self._word_model()
        with isolated():
            return search.by_text(text, model, self._word_vectors(model))
