"""The base class of all clusterers, which prepares features and keeps its state as tensors."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self

import torch
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data
from torch import Tensor
from torch.nn import functional as F

from clustering.arrays import Array, as_tensor, check_features, like, on_cuda_or_host
from clustering.ranges import AtLeastOne, AtLeastTwo, check_ranges

ROWS_AT_ONCE, AFFINITIES_AT_ONCE = 8192, 2**21
ORDER = "cluster_order"


class Verdict(NamedTuple, Generic[Array]):
    """Each image's cluster, and how well it fits there. Every field is (N,)."""

    clusters: Array
    confidence: Array  # in [0, 1]; it ranks images, and is no calibrated probability
    typicality: Array  # the affinity to the image's own cluster


@dataclass(eq=False, repr=False)
class Clusterer(ClusterMixin, BaseEstimator, ABC):
    """A scikit-learn estimator that is fitted on training images and applied to any others.

    Features are (N, D), as a tensor or a NumPy array, and results are of the same kind. It works
    on a CUDA GPU if the features are on one, and otherwise on the CPU. After `fit`, `labels_`
    holds the cluster of each fitted image.

    Args:
        clusters: The number of clusters.
        normalise: Scale each image's features to length 1 first.
        pca: Then keep at most this many principal components.
    """

    kind: ClassVar[str]  # its name in results
    clusters: AtLeastTwo[int] = 10
    normalise: bool = False
    pca: AtLeastOne[int | None] = None

    def __post_init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}

    @property
    def name(self) -> str:
        """The kind and the number of clusters, such as `kmeans10`."""
        return f"{self.kind}{self.clusters}"

    @property
    def fitted(self) -> dict[str, Tensor]:
        """The tensors that it has learned. With its settings, they are all that is stored."""
        return self._tensors

    @fitted.setter
    def fitted(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.fitted) or hasattr(self, "labels_")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, including any that a subclass passes on as `**keywords`."""
        return {name: getattr(self, name) for name in _arguments(type(self))}

    def check(self, images: int, width: int) -> None:
        """Refuse, before any work, bad settings and features of a size that `fit` cannot take."""
        check_ranges(self, "")
        if self.clusters > images:
            raise ValueError(
                f"{self.clusters} clusters are more than the {images} images to fit them on; "
                "ask for fewer clusters"
            )

    def fit(self, features: Array, y: object = None, *, seed: int = 0) -> Self:
        """Find the clusters of some images, and set `labels_`.

        Args:
            features: (N, D), as a tensor or a NumPy array.
            y: Ignored. It is here for scikit-learn's pipelines.
            seed: The same seed gives the same clusters.

        Returns:
            This clusterer.
        """
        rows = as_tensor(self._validated(features, fitting=True))
        check_features(rows)
        self.check(*rows.shape)
        self.fitted.pop(ORDER, None)
        prepared = self.fit_preparation(rows)
        self.fitted |= self._fit(prepared, seed)
        self.labels_: Any = None  # it is fitted now, even if it has learned no tensor
        self.labels_ = self.predict(features)
        return self

    def fit_preparation(self, features: Array) -> Array:
        """Fit the projection that `pca` asks for, and return the scaled, projected features."""
        rows = as_tensor(features)
        if self.pca is not None:
            self.fitted = _principal_axes(self._scale(rows), self.pca)
        return like(features, self._prepare(rows))

    def affinities(self, features: Array) -> Array:
        """Score how well each image suits each cluster.

        Args:
            features: (N, D), as a tensor or a NumPy array.

        Returns:
            (N, clusters), of the same kind. Higher is better.
        """
        return self._summarise(features, lambda affinities: [affinities])[0]

    def renumber(self, order: Sequence[int]) -> None:
        """Renumber the clusters, so that cluster `order[i]` is called i from now on."""
        if sorted(order) != list(range(self.clusters)):
            raise ValueError(f"the order must hold each of the {self.clusters} clusters once")
        self.fitted[ORDER] = self.fitted.get(ORDER, torch.arange(self.clusters))[list(order)]
        if hasattr(self, "labels_"):
            labels = torch.as_tensor(self.labels_)
            self.labels_ = like(self.labels_, labels.new_tensor(order).argsort()[labels])

    def predict(self, features: Array) -> Array:
        """Give each image the cluster that suits it best.

        Args:
            features: (N, D), as a tensor or a NumPy array.

        Returns:
            Cluster numbers from 0, (N,), of the same kind as `features`.
        """
        return self._summarise(features, lambda affinities: [affinities.argmax(1)])[0]

    def judge(self, features: Array) -> Verdict[Array]:
        """Give each image its cluster, with two measures of how well it fits there.

        Args:
            features: (N, D), as a tensor or a NumPy array.

        Returns:
            The `clusters`, `confidence` and `typicality`, each (N,) and of the same kind as
            `features`. Confidence lies in [0, 1], and ranks images but is no probability.
            Typicality is the image's affinity to its own cluster.
        """

        def verdict(affinities: Tensor) -> list[Tensor]:
            best, clusters = affinities.max(1)
            return [clusters, self._confidence(affinities).float(), best.float()]

        return Verdict(*self._summarise(features, verdict))

    def _summarise(self, features: Array, summary: Callable[[Tensor], list[Tensor]]) -> list[Array]:
        """Apply `summary` to the affinities of one chunk of images at a time, and join the rows."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call its fit first")
        features, order = self._validated(features), self.fitted.get(ORDER, slice(None))
        step = max(1, min(ROWS_AT_ONCE, AFFINITIES_AT_ONCE // self.clusters))
        results: list[Tensor] = []
        for start in range(0, max(1, len(features)), step):
            chunk = as_tensor(features[start : start + step])
            check_features(chunk)
            parts = summary(self._affinities(self._prepare(chunk))[:, order])
            # Filled in place: small results kept between the large tables would fragment the heap.
            results = results or [part.new_empty(len(features), *part.shape[1:]) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[start : start + step] = part
        return [like(features, result) for result in results]

    def _validated(self, features: Array, fitting: bool = False) -> Array:
        """Check the shape of features without copying them. Values are checked later, by chunk."""
        if isinstance(features, Tensor):
            check_features(features[:1] if features.ndim == 2 else features)
            return validate_data(self, features, reset=fitting, skip_check_array=True)
        return validate_data(
            self, features, reset=fitting, ensure_all_finite=False, ensure_min_samples=2 * fitting
        )

    def _confidence(self, affinities: Tensor) -> Tensor:
        """Turn affinities, (N, clusters), into a confidence in [0, 1] for each image."""
        return affinities.softmax(1).amax(1)

    @abstractmethod
    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        """Learn from prepared features, (N, D), and return the tensors to keep as `fitted`."""

    @abstractmethod
    def _affinities(self, features: Tensor) -> Tensor:
        """Score prepared features, (N, D), against each cluster: (N, clusters), higher better."""

    def _scale(self, features: Tensor) -> Tensor:
        features = on_cuda_or_host(features).float()
        return F.normalize(features) if self.normalise else features

    def _prepare(self, features: Tensor) -> Tensor:
        features = self._scale(features)
        if self.pca is not None:
            axes = self.fitted["pca_axes"]
            features = features @ axes - self.fitted["pca_mean"] @ axes
        return features


def _arguments(of: type[Any]) -> list[str]:
    """List the arguments of a class's `__init__`, and of the parents that it passes on to."""
    parameters = inspect.signature(of).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if any(p.kind == p.VAR_KEYWORD for p in parameters):
        names += _arguments(next(base for base in of.__bases__ if issubclass(base, Clusterer)))
    return names


def _principal_axes(features: Tensor, count: int) -> dict[str, Tensor]:
    mean = features.mean(0)
    centred_chunks = (chunk - mean for chunk in features.split(ROWS_AT_ONCE))
    scatter = sum((chunk.T @ chunk).double() for chunk in centred_chunks)
    axes = torch.linalg.eigh(scatter).eigenvectors[:, -count:].flip(1)
    return {"pca_mean": mean, "pca_axes": axes.float()}
