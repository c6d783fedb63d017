"""What every clusterer shares: the preparation of features, and a state made of plain tensors."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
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
    clusters: Array
    confidence: Array  # in [0, 1]; it ranks images, and is no calibrated probability
    typicality: Array  # the affinity to the image's own cluster


class Clusterer(ClusterMixin, BaseEstimator, ABC):
    """A scikit-learn estimator, fitted on training images and applied unchanged to any others.

    Features are (N, D), as a tensor or a NumPy array, and results are of the same kind. It works
    on a CUDA GPU if the features are on one, and otherwise on the CPU.
    """

    kind: ClassVar[str]
    n_features_in_: int
    labels_: Any  # the cluster of each image that it was fitted on; it is not stored

    def __init__(
        self,
        clusters: AtLeastTwo[int] = 10,
        normalise: bool = False,
        pca: AtLeastOne[int | None] = None,
    ) -> None:
        """
        Args:
            clusters: The number of clusters.
            normalise: Scale each image's features to length 1 first.
            pca: Then keep at most this many principal components.
        """
        self.clusters, self.normalise, self.pca = clusters, normalise, pca
        self._tensors: dict[str, Tensor] = {}

    @property
    def name(self) -> str:
        return f"{self.kind}{self.clusters}"

    @property
    def fitted(self) -> dict[str, Tensor]:
        """All that it has learned, and all that is stored of it."""
        return self._tensors

    @fitted.setter
    def fitted(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.fitted) or hasattr(self, "labels_")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Unlike scikit-learn's, it includes those that a subclass passes on as `**keywords`."""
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
        """It never reads `y`."""
        rows = as_tensor(self._validated(features, fitting=True))
        check_features(rows)
        self.check(*rows.shape)
        self.fitted.pop(ORDER, None)
        prepared = self.fit_preparation(rows)
        self.fitted |= self._fit(prepared, seed)
        self.labels_ = None  # it is fitted now, even if it has learned no tensor
        self.labels_ = self.predict(features)
        return self

    def fit_preparation(self, features: Array) -> Array:
        """The features, scaled and projected as the settings say."""
        rows = as_tensor(features)
        if self.pca is not None:
            self.fitted = _principal_axes(self._scale(rows), self.pca)
        return like(features, self._prepare(rows))

    def affinities(self, features: Array) -> Array:
        """How well each image suits each cluster, (N, clusters). Higher is better."""
        chunks = [self._in_order(chunk) for chunk in self._chunks(self._validated(features))]
        return like(features, torch.cat(chunks))

    def renumber(self, order: Sequence[int]) -> None:
        """Cluster `order[i]` is called i from now on."""
        if sorted(order) != list(range(self.clusters)):
            raise ValueError(f"the order must hold each of the {self.clusters} clusters once")
        self.fitted[ORDER] = self.fitted.get(ORDER, torch.arange(self.clusters))[list(order)]
        if hasattr(self, "labels_"):
            labels = torch.as_tensor(self.labels_)
            self.labels_ = like(self.labels_, labels.new_tensor(order).argsort()[labels])

    def predict(self, features: Array) -> Array:
        return self._reduce(features, lambda affinities: [affinities.argmax(1)])[0]

    def judge(self, features: Array) -> Verdict[Array]:
        def verdict(affinities: Tensor) -> list[Tensor]:
            best, clusters = affinities.max(1)
            return [clusters, self._confidence(affinities).float(), best.float()]

        return Verdict(*self._reduce(features, verdict))

    def _reduce(self, features: Array, summary: Callable[[Tensor], list[Tensor]]) -> list[Array]:
        """`summary` of the affinities, which are never all held at once."""
        columns: list[Tensor] = []
        features, start = self._validated(features), 0
        for chunk in self._chunks(features):
            parts = summary(self._in_order(chunk))
            # Filled in place: small results kept between the large tables would fragment the heap.
            columns = columns or [part.new_empty(len(features)) for part in parts]
            for column, part in zip(columns, parts, strict=True):
                column[start : start + len(chunk)] = part
            start += len(chunk)
        return [like(features, column) for column in columns]

    def _validated(self, features: Array, fitting: bool = False) -> Array:
        """An array is not copied. Its values are checked as they become a tensor."""
        if isinstance(features, Tensor):
            check_features(features[:1] if features.ndim == 2 else features)
            return validate_data(self, features, reset=fitting, skip_check_array=True)
        return validate_data(
            self, features, reset=fitting, ensure_all_finite=False, ensure_min_samples=2 * fitting
        )

    def _in_order(self, chunk: Tensor) -> Tensor:
        return self._affinities(self._prepare(chunk))[:, self.fitted.get(ORDER, slice(None))]

    def _chunks(self, features: Array) -> Iterator[Tensor]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call its fit first")
        step = max(1, min(ROWS_AT_ONCE, AFFINITIES_AT_ONCE // self.clusters))
        for start in range(0, max(1, len(features)), step):
            chunk = as_tensor(features[start : start + step])
            check_features(chunk)
            yield chunk

    def _confidence(self, affinities: Tensor) -> Tensor:
        return affinities.softmax(1).amax(1)

    @abstractmethod
    def _fit(self, features: Tensor, seed: int) -> dict[str, Tensor]:
        """Return the tensors that `_affinities` will find in `self.fitted`."""

    @abstractmethod
    def _affinities(self, features: Tensor) -> Tensor: ...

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
