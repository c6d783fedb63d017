"""What every clusterer shares: the preparation of features, and a state made of plain tensors."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from clustering.placement import on_cuda_or_host

ROWS_AT_ONCE = 8192


class Verdict(NamedTuple):
    clusters: Tensor
    confidence: Tensor  # in [0, 1]; it ranks images, and is no calibrated probability
    typicality: Tensor  # the affinity to the image's own cluster


class Clusterer(ABC):
    """Fitted on the features of training images, then applied unchanged to any others.

    It works on a CUDA GPU if the features are on one, and otherwise on the CPU.
    """

    kind: ClassVar[str]

    def __init__(self, clusters: int = 10, normalise: bool = False, pca: int | None = None) -> None:
        """
        Args:
            clusters: The number of clusters.
            normalise: Scale each image's features to length 1 first.
            pca: Then keep at most this many principal components.
        """
        if clusters < 2:
            raise ValueError(f"clusters must be at least 2, not {clusters}")
        if pca is not None and pca < 1:
            raise ValueError(f"pca must be at least 1, not {pca}")
        self.clusters, self.normalise, self.pca = clusters, normalise, pca
        self.fitted: dict[str, Tensor] = {}

    @property
    def name(self) -> str:
        return f"{self.kind}{self.clusters}"

    def check(self, images: int, width: int) -> None:
        """Refuse, before any work, what `fit` could not do with features of this size."""
        if self.clusters > images:
            raise ValueError(
                f"{self.clusters} clusters are more than the {images} images to fit them on; "
                "ask for fewer clusters"
            )

    def fit(self, features: Tensor, seed: int) -> None:
        self.check(*features.shape)
        prepared = self.fit_preparation(features)
        self.fitted |= self._fit(prepared, seed)

    def fit_preparation(self, features: Tensor) -> Tensor:
        """The features, scaled and projected as the settings say."""
        if self.pca is not None:
            self.fitted = _principal_axes(self._scale(features), self.pca)
        return self._prepare(features)

    def affinities(self, features: Tensor) -> Tensor:
        """How well each image suits each cluster, (N, clusters). Higher is better."""
        return torch.cat([self._affinities(self._prepare(x)) for x in features.split(ROWS_AT_ONCE)])

    def predict(self, features: Tensor) -> Tensor:
        return self.affinities(features).argmax(1)

    def judge(self, features: Tensor) -> Verdict:
        affinities = self.affinities(features)
        best, clusters = affinities.max(1)
        return Verdict(clusters, self._confidence(affinities).float(), best.float())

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


def _principal_axes(features: Tensor, count: int) -> dict[str, Tensor]:
    mean = features.mean(0)
    centred_chunks = (chunk - mean for chunk in features.split(ROWS_AT_ONCE))
    scatter = sum((chunk.T @ chunk).double() for chunk in centred_chunks)
    axes = torch.linalg.eigh(scatter).eigenvectors[:, -count:].flip(1)
    return {"pca_mean": mean, "pca_axes": axes.float()}
