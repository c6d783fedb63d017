"""The scikit-learn estimator."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import nn

from clustering.clusterer import Clusterer
from experiment.config_text import OWN_MODULE, plain_entries
from experiment.inference import Sorted, sort_images
from experiment.isolation import isolated
from experiment.recipe import Recipe, sets_count
from experiment.result import Result
from experiment.runner import run_method
from experiment.saved_run import SavedRun, load_run
from lightning_modules.shared.encoder import Encoder
from uvl.storage import Fit, read_fit, write_sorter

DEFAULT_CONFIG = "image_folder"


class Sorter(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Learns features of images without labels, and clusters them.

    Images are a folder, a list of paths, PIL images or arrays, a Dataset, or an array or tensor
    of the shape (N, H, W), (N, H, W, C) or (N, C, H, W).

    Args:
        clusters: How many clusters; `auto` chooses, and None keeps the config's number.
        config: A shipped config's name, or a file; by default `image_folder`.
        random_state: Decides the first weights, the training and the clusterer's start.
        backbone: In place of the config's: one of ours, a torchvision name, `timm/NAME`, or a
            module, which is copied.
        overrides: Values for keys of the config, as `{"trainer.max_epochs": 5, "data.size": 64}`.
        progress: Show progress bars.

    Attributes:
        labels_: Each image's cluster, in the order of the input.
        n_clusters_: How many clusters there are.
        paths_: The file of each label; None if the images were not given as files.
        skipped_: The files of a folder that could not be read, each with the reason.
        clusterer_: The fitted clusterer, which takes the features that `transform` gives.
        encoder_: The trained network, with the preparation of pixels, as a plain module.
    """

    def __init__(
        self,
        clusters: int | Literal["auto"] | None = 10,
        config: str | Path | None = None,
        random_state: int | np.random.RandomState | None = 0,
        *,
        backbone: str | nn.Module | None = None,
        overrides: Mapping[str, Any] | None = None,
        progress: bool = True,
    ) -> None:
        self.clusters, self.config, self.random_state = clusters, config, random_state
        self.backbone, self.overrides, self.progress = backbone, overrides, progress

    def fit(self, X: Any, y: object = None) -> Self:
        """Train on the images `X`, and cluster them. `y` is ignored."""
        clusters, seed = _count(self.clusters), _seed(self.random_state)
        if not isinstance(self.overrides, Mapping | None):
            raise TypeError(f"overrides must be a dict of config keys, not {self.overrides!r}")
        if clusters is not None and sets_count(self.overrides or {}):
            raise ValueError(
                f"overrides set the number of clusters, but clusters={clusters!r} would replace "
                "it; give the number as clusters alone, or give clusters=None"
            )
        backbone = {} if self.backbone is None else {"model.backbone": self.backbone}
        with isolated(seed):
            recipe = Recipe(self.config or DEFAULT_CONFIG, {**(self.overrides or {}), **backbone})
            data = recipe.data(X, self.progress)
            if isinstance(clusters, int) and clusters > len(data.rows):
                raise ValueError(f"{len(data.rows)} images are too few for {clusters} clusters")
            method, settings = recipe.build(data, seed, clusters, self.progress)
            result = run_method(method, data, settings)
        if result is None:  # Lightning started this process, only to train on another device
            raise SystemExit
        result.forget_training()
        labels = result.test.scored[0].clusters.numpy()[data.rows]
        parameters = plain_entries(self.get_params(deep=False) | {"random_state": seed})
        parameters["overrides"] = self.overrides and plain_entries(self.overrides)
        return self._take(result, Fit(parameters, labels, data.paths, data.skipped_paths))

    def fit_transform(self, X: Any, y: object = None) -> NDArray[np.float32]:
        """The features of the fitted images, which are not read a second time."""
        result: Any = self.fit(X)._run
        return result.test.features.cpu().numpy()[result.data.rows]

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Each image's cluster."""
        return self._sort(X, keep_features=False).clusters

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Each image's features, (N, D)."""
        return self.sort(X).features

    def sort(self, X: Any) -> Sorted:
        """Clusters, confidence and features at once, with the file that each row belongs to."""
        return self._sort(X, keep_features=True)

    def save(self, folder: str | Path) -> None:
        """Write a run folder, which `load` and `predict.py` open. Nothing is overwritten."""
        check_is_fitted(self)
        with isolated():
            write_sorter(Path(folder).expanduser(), self._run, self._fit)

    @cached_property
    def encoder_(self) -> nn.Module:
        check_is_fitted(self)
        return Encoder(self._run.method, self._run.preparation)

    @property
    def _n_features_out(self) -> int:
        blank = np.zeros((1, *self._run.preparation.shape), np.uint8)
        return self._run.method.embed_all(blank).shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _sort(self, images: Any, keep_features: bool) -> Sorted:
        check_is_fitted(self)
        with isolated():
            return sort_images(self._run, images, self.progress, keep_features)

    def _take(self, run: Result | SavedRun, fit: Fit | None) -> Self:
        self.__dict__.pop("encoder_", None)
        self._run, self._fit = run, fit
        self.clusterer_: Clusterer = run.clusterer
        self.n_clusters_ = run.clusterer.clusters
        if fit:
            self.labels_, self.paths_, self.skipped_ = fit.labels, fit.paths, fit.skipped
        return self


def load(
    folder: str | Path,
    device: str | torch.device = "cpu",
    backbone: nn.Module | None = None,
    objects: Mapping[str, Any] | None = None,
) -> Sorter:
    """Open a saved sorter, or any finished run's folder. Only the first has `labels_`.

    If the run was given a module as its backbone, give `backbone` one of the same architecture.
    `objects` gives, by name, any other arguments of the method that its config could not hold.
    """
    with isolated():
        run = load_run(folder, device, backbone, objects)
    if fit := read_fit(run):
        known = Sorter().get_params()  # a later release may store more
        sorter = Sorter(**{name: fit.parameters.get(name, known[name]) for name in known})
    else:
        sorter = Sorter(run.clusterer.clusters, run.folder.config, run.results["seed"])
    if backbone is not None or sorter.backbone == OWN_MODULE:
        sorter.backbone = backbone
    return sorter._take(run, fit)


def _count(clusters: object) -> int | Literal["auto"] | None:
    if isinstance(clusters, Integral) and int(clusters) >= 2:
        return int(clusters)
    if clusters is None:
        return None
    if clusters == "auto":
        return "auto"
    raise ValueError(f"clusters must be a whole number from 2, 'auto' or None, not {clusters!r}")


def _seed(random_state: object) -> int:
    """None takes a new seed from the system, so that NumPy's own stream does not move."""
    generator = np.random.RandomState() if random_state is None else random_state
    generator = check_random_state(generator)
    return int(random_state if isinstance(random_state, Integral) else generator.randint(2**31))
