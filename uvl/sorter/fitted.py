"""What a sorter holds once it is fitted. Its other parts build on this."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from uvl.features.network import NetworkSettings
from uvl.labelling.answers import class_names
from uvl.model import Model
from uvl.pipeline.analysis import Analysis
from uvl.records import Fit
from uvl.training.isolation import isolated
from uvl.words.model import WordModel, read_words, with_words


class Stored(NamedTuple):
    """A sorted folder as it was written, before the steps of its log."""

    folder: Path
    fit: Fit
    labels: dict[str, str]  # by identity


class Fitted:
    """The model, the analysis of the images, and the words."""

    device: str | torch.device | None
    cache: str | Path | None
    classes: Sequence[str] | str | Path | None
    progress: bool
    word_model: str
    n_clusters_: int

    _model: Model
    _analysis: Analysis | None  # a run of `train.py` has none
    _saved: dict[str, str] | None  # the last result's labels, by identity
    _vectors: dict[str, NDArray[np.float32]]  # of the images, by word model
    _stored: Stored | None = None  # if this sorter holds nothing but that and its log
    _page: Any = None  # the live page that shows it

    @property
    def _trained(self) -> Model:
        """The fitted model, on the device that is asked for now."""
        check_is_fitted(self)
        self._follow_page()
        if self.device and self._model.network:
            self._model.network.move_to(self.device)
        return self._model

    @property
    def _fitted(self) -> Analysis:
        check_is_fitted(self)
        self._follow_page()
        if self._analysis is None:
            raise NotFittedError("a run of train.py keeps no images; give them to update first")
        self._analysis.progress = self.progress
        return self._analysis

    @property
    def _fit(self) -> Fit:
        return self._fitted.fit

    def _by_image(self, of_pictures: NDArray[Any]) -> NDArray[Any]:
        return of_pictures[self._fit.images.pictures]

    def _network_settings(self) -> NetworkSettings:
        caches = Path(self.cache).expanduser() if self.cache else None
        return NetworkSettings(device=self.device, caches=caches, progress=self.progress)

    def _word_model(self) -> WordModel:
        return WordModel(os.fspath(self.word_model), self._model.network, self._network_settings())

    def _word_vectors(self, model: WordModel) -> NDArray[np.float32]:
        if model.name not in self._vectors:
            fit = self._fit
            self._vectors = {model.name: model.of_images(fit.images, fit.features)}
        return self._vectors[model.name]

    def _relabel(self, fit: Fit) -> Self:
        """Take a fit that the program has changed. A page would not know of that, so it closes."""
        self._close_page()
        self._follow(self._with_words(fit))
        self._stored = None
        return self

    def _follow(self, fit: Fit) -> None:
        analysis = self._fitted.following(fit)
        if analysis.known.classes is None:  # stored classes leave their probabilities to the model
            self._model = replace(self._model, classifier=analysis.classifier())
        if (listed := fit.parameters.get("classes")) != self._fit.parameters.get("classes"):
            self.classes = listed
        self._analysis = analysis

    def _read_words(
        self, fit: Fit, model: Model | None = None
    ) -> Mapping[str, NDArray[np.float32]]:
        network = (model or self._model).network
        words = WordModel(os.fspath(self.word_model), network, self._network_settings())
        with isolated():
            return read_words(fit, class_names(fit), words)

    def _with_words(self, fit: Fit, model: Model | None = None) -> Fit:
        """Let each class that came after the sorting start from its own name."""
        try:
            return with_words(fit, self._read_words(fit, model))
        except ValueError as fault:
            warnings.warn(f"the classes' names are not read, since {fault}", stacklevel=1)
            return with_words(fit, fit.read_words)

    def _follow_page(self) -> None:
        """Take the labels that a person has given on the page since the last call."""
        if self._page and self._analysis and (session := self._page.session):
            with suppress(ValueError):  # the page tells of it
                session.read_words()
            analysis, _ = session.relabel()
            if analysis.fit.answers is not self._analysis.fit.answers:
                split = analysis.fit.split if analysis.fit.split.sides else self._analysis.fit.split
                self._analysis = analysis.following(replace(analysis.fit, split=split))
                self._stored, self.classes = session.sorter._stored, session.sorter.classes
                self._model = replace(self._model, classifier=session.sorter._model.classifier)

    def _close_page(self) -> None:
        self._follow_page()
        if page := self._page:
            self._page = None
            page.close()

    def _labels_by_identity(self) -> dict[str, str]:
        return dict(zip(self._fit.images.identities, self._fitted.classes().labels, strict=True))
