"""Clusters a method's features and scores the clusters: at each validation, and at the end."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from clustering.assignment import Assignment
from clustering.clusterer import Clusterer
from clustering.collapse import CollapseWarning, collapse_message
from clustering.count import CountChoice, choose_count
from clustering.protocol import Embedded, NamedClusters, Scored, supervised_probes
from clustering.storage import with_count
from datamodules.batches.sizes import images_at_once
from datamodules.images import Split, Splits
from lightning_modules.method import Method

MOST_SIZE_CURVES = 32


@dataclass(frozen=True)
class EvaluationSettings:
    """The `evaluation` section of a config: how features are clustered and scored.

    Args:
        headline: The clusterer whose accuracy leads the results; by default the method's own.
            Like the others, it is fitted on the method's features, (N, D).
        assignment: How the headline accuracy gives clusters their classes: `matched` pairs them
            one to one, and `majority` takes each one's most frequent class. Both are scored.
        others: More clusterers, for every validation and the end.
        final_only: More clusterers, for the end alone.
        epoch_fit_size: How many training images a validation fits on; the end uses them all.
        supervised_probes: At the end, also score a nearest-neighbour and a linear classifier.
    """

    headline: Clusterer | None = None
    assignment: Assignment = "matched"
    others: list[Clusterer] | None = None
    final_only: list[Clusterer] | None = None
    epoch_fit_size: int | None = 10_000
    supervised_probes: bool = False

    def __post_init__(self) -> None:
        if self.epoch_fit_size is not None and self.epoch_fit_size < 2:
            raise ValueError(
                f"evaluation.epoch_fit_size must be at least 2, not {self.epoch_fit_size}"
            )


@dataclass
class Evaluation:
    """Every clusterer's result on one set of N held-out images.

    Attributes:
        split: The images, (N, C, H, W), and their labels, (N,).
        features: Their features, (N, D).
        fitted: The fitted clusterers with the classes of their clusters, the headline first.
        scored: For each of those, the images' `clusters`, (N,), and the `scores` by name.
        assignment: The measure that `accuracy` and `classes` follow.
        supervised: The scores of the supervised probes, if they ran.
    """

    split: Split
    features: Tensor
    fitted: list[NamedClusters]
    scored: list[Scored]
    assignment: Assignment
    supervised: dict[str, float] = field(default_factory=dict)

    @property
    def sizes(self) -> Tensor:
        """How many images each of the headline's clusters holds."""
        return torch.bincount(self.scored[0].clusters, minlength=self.fitted[0].clusterer.clusters)

    @property
    def accuracy(self) -> float | None:
        """The headline clusterer's accuracy, or None without labels."""
        return self.scored[0].scores.get(f"{self.assignment}_accuracy")

    @property
    def classes(self) -> Tensor | None:
        """The class that each of the headline's clusters is named after."""
        return self.fitted[0].names.get(self.assignment)

    def metrics(self, prefix: str) -> dict[str, float]:
        metrics = {} if self.accuracy is None else {f"{prefix}/cluster_accuracy": self.accuracy}
        for named, scored in zip(self.fitted, self.scored, strict=True):
            group = f"{prefix}_{named.clusterer.name}"
            metrics |= {f"{group}/{name}": float(score) for name, score in scored.scores.items()}
        if len(self.sizes) <= MOST_SIZE_CURVES:
            sizes = enumerate(self.sizes.float().tolist())
            metrics |= {f"{prefix}_sizes/cluster_{cluster}": size for cluster, size in sizes}
        return metrics | {f"{prefix}/{name}": score for name, score in self.supervised.items()}


class Evaluator:
    """Fits clusterers on a method's training features, and scores them on held-out images."""

    progress = False  # whether to show a bar while all images are embedded
    choice: CountChoice | None = None  # made at the end, for `--clusters auto`

    def __init__(
        self,
        settings: EvaluationSettings,
        method: Method,
        splits: Splits,
        seed: int,
        clusters: int | Literal["auto"] | None = None,
    ) -> None:
        """Copy the clusterers, and refuse now whatever would fail after training."""
        self.settings = settings = copy.deepcopy(settings)
        self.headline = settings.headline
        self.others, self.final_only = settings.others or [], settings.final_only or []
        self.method, self.splits, self.seed = method, splits, seed
        self.chooses_count = clusters == "auto"
        own = method.own_clusterer() if self.headline is None else None
        if own is not None and own.clusters == clusters:
            clusters = None
        if clusters is not None and self.headline is None:
            raise ValueError(
                "--clusters needs an evaluation.headline, such as --evaluation.headline KMeans; a "
                "method's own clusters have a setting of the model, such as --model.clusters or "
                "--model.categories"
            )
        if isinstance(clusters, int):
            self._set_count(clusters)
        elif self.chooses_count and self.headline is not None:  # for the validations
            self._set_count(min(self.headline.clusters, len(splits.train)))
        elif self.headline and _only_lacks_validation_images(self.headline.clusters, splits):
            self._set_count(count := len(splits.train))
            message = f"There are only {count} training images, so there are {count} clusters."
            warnings.warn(message, stacklevel=1)
        self._check()

    def final(self) -> tuple[Evaluation, Evaluation]:
        """Fit on all training images; score the validation and the test images."""
        of_train, of_val, of_test = self._embed_splits()
        train = _embedded(self.splits.train, of_train)
        if self.chooses_count and self.headline is not None:
            self.choice = choose_count(self.headline, train.features, self.seed)
            self._set_count(self.choice.clusters)
        fitted = self._fit(train, final=True)
        val = self._score(fitted, self.splits.val, of_val)
        test = self._score(fitted, self.splits.test, of_test)
        if self.settings.supervised_probes:
            unseen = _embedded(val.split, of_val), self._not_trained_on(of_test)
            held_out = [embedded.labelled() for embedded in unseen]
            val.supervised, test.supervised = supervised_probes(train.labelled(), held_out)
        self._warn_on_collapse(test)
        return val, test

    def validate(self, indices: np.ndarray, features: Tensor) -> Evaluation:
        """Fit on a sample of the training images; score the validation images at these places."""
        sample = self.splits.train.take(slice(self.settings.epoch_fit_size))
        fitted = self._fit(_embedded(sample, self.method.embed_all(sample.pixels)), final=False)
        evaluation = self._score(fitted, self.splits.val.take(indices), features)
        self._warn_on_collapse(evaluation)
        return evaluation

    def _check(self) -> None:
        method, splits = self.method, self.splits
        clusterers = self._clusterers(final=True)
        if self.headline is None and method.own_clusterer() is None:
            raise ValueError(f"{method.name} has no clusters of its own; set evaluation.headline")
        names = [clusterer.name for clusterer in clusterers]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"evaluation lists {repeated[0]} twice; keep one")
        if self.settings.supervised_probes and any((split.labels < 0).all() for split in splits):
            raise ValueError("evaluation.supervised_probes needs labels in every split")
        width = method.embed_all(splits.train.images[:2]).shape[1]
        for clusterer in clusterers:
            clusterer.check(len(splits.train), width)
        most = max(clusterer.clusters for clusterer in self._clusterers(final=False))
        if method.learns and most > (self.settings.epoch_fit_size or most):
            raise ValueError(f"{most} clusters are more than evaluation.epoch_fit_size; raise it")
        self.validation_clusterer = clusterers[0].name

    def _clusterers(self, final: bool) -> list[Clusterer]:
        listed = [self.headline, self.method.own_clusterer(), *self.others]
        listed += self.final_only if final else []
        return [clusterer for clusterer in listed if clusterer is not None]

    def _set_count(self, clusters: int) -> None:
        assert self.headline is not None
        headline = self.headline = with_count(self.headline, clusters)
        self.others, self.final_only = (
            [other for other in listed if other.name != headline.name]
            for listed in (self.others, self.final_only)
        )

    def _embed_splits(self) -> list[Tensor]:
        train, val, test = self.splits
        if not test.is_all:
            return [self._embed_all(split) for split in self.splits]
        features = self._embed_all(test)
        return [features[test.train_start :][: len(train)], features[: len(val)], features]

    def _embed_all(self, split: Split) -> Tensor:
        height, width = split.images.shape[2:]
        step = 4 * images_at_once(height, width, self.method.device)
        starts = tqdm(range(0, len(split), step), "Embedding", delay=3, disable=not self.progress)
        blocks = (split.pixels[start : start + step] for start in starts)
        return torch.cat([self.method.embed_all(block) for block in blocks])

    def _not_trained_on(self, of_test: Tensor) -> Embedded:
        """Return the test features, less those of training images, which a folder counts too."""
        train, _, test = self.splits
        kept = torch.ones(len(test), dtype=torch.bool)
        if test.is_all:
            kept[test.train_start :][: len(train)] = False
        return Embedded(of_test[kept], torch.from_numpy(test.labels)[kept])

    def _warn_on_collapse(self, evaluation: Evaluation) -> None:
        sizes, images = evaluation.sizes.numpy(), evaluation.split.images
        if message := collapse_message(evaluation.features, sizes, images, self.method.learns):
            warnings.warn(message, CollapseWarning, stacklevel=2)

    def _fit(self, train: Embedded, final: bool) -> list[NamedClusters]:
        clusterers = self._clusterers(final)
        return [NamedClusters.fit(clusterer, train, self.seed) for clusterer in clusterers]

    def _score(self, fitted: list[NamedClusters], split: Split, features: Tensor) -> Evaluation:
        held_out = _embedded(split, features)
        scored = [named.score(held_out) for named in fitted]
        return Evaluation(split, features, fitted, scored, self.settings.assignment)


def _only_lacks_validation_images(clusters: int, splits: Splits) -> bool:
    """Whether a tiny folder has images enough for the clusters, but not among its training ones."""
    return splits.test.is_all and len(splits.train) < clusters <= len(splits.test)


def _embedded(split: Split, features: Tensor) -> Embedded:
    if not features.sum().isfinite():
        raise FloatingPointError("the method's features hold NaN or infinity")
    return Embedded(features, torch.from_numpy(split.labels))
