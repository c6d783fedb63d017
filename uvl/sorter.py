"""The sorter, as a scikit-learn estimator. The commands only call it."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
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
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from clustering.space import by_blocks, unit
from datamodules.files.listing import EXTENSIONS
from datamodules.sources import source_of
from lightning_modules.shared.plain import OWN_MODULE, plain_entries
from uvl.features.given import is_matrix, read_features
from uvl.labelling.answers import Estimate
from uvl.labelling.dataset import Wishes
from uvl.labelling.namer import Namer
from uvl.labelling.onnx import require_onnx, write_onnx
from uvl.labelling.teaching import answers_in_file, answers_of_program, renaming
from uvl.pipeline import Pipeline, threads_for
from uvl.results.fit import Fit
from uvl.results.model import Model
from uvl.results.placing import Placing
from uvl.results.prediction import Sorted
from uvl.results.sorted_folder import write_sorted_folder
from uvl.results.store import read_fit
from uvl.training.isolation import isolated
from uvl.words.matching import suggest_words
from uvl.words.model import SIGLIP2, WordModel
from uvl.words.names import read_class_names

OF_THE_NETWORK = "config", "backbone", "overrides"
OF_THIS_MACHINE = "device", "devices", "cache"  # they are not stored


class Sorter(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Learns features of images without labels, and clusters them.

    Images are a folder, a list of paths, PIL images or arrays, a Dataset, or an array or tensor
    of the shape (N, H, W), (N, H, W, C) or (N, C, H, W). A matrix, (N, D), is taken for
    features of your own.

    Args:
        clusters: How many clusters; `auto` chooses, and None keeps the config's number.
        config: A shipped config's name, or a file. None chooses between a pretrained network
            and one that is trained on the images.
        random_state: Decides the first weights, the training and the clusterer's start.
        backbone: In place of the config's: a name or a module, which is copied. With no
            `config`, named weights stay frozen, and any other backbone is trained.
        overrides: Values for keys of the config, as `{"trainer.max_epochs": 5, "data.size": 64}`.
        progress: Show progress bars.
        head: A config, such as `scan_features`, whose head is trained to give the clusters.
        classes: Names that label the images with no answers: a list, `"a,b,c"`, or a file.
        word_model: The SigLIP model that reads those names, and searches by text.
        device: Where networks run, such as `cpu` or `cuda:1`. None takes the one that
            `trainer.accelerator` names, or else a GPU if there is one.
        devices: Embed on this many GPUs at once.
        cache: A folder for features and checkpoints, so that no work is done twice.

    Attributes:
        labels_: Each image's cluster, in the order of the input.
        n_clusters_: How many clusters there are.
        paths_: The file of each label; None if the images were not given as files.
        skipped_: The files of a folder that could not be read, each with the reason.
        clusterer_: The fitted clusterer, which takes the features that `transform` gives.
        config_: The config that `fit` used.
        hierarchy_: By their number of clusters, each image's cluster at coarser and finer levels.
        classes_: The names of the classes, in the order of `predict_proba`'s columns.
        names_: Each image's class, from `classes` and `teach`; an empty string for none.
        label_confidence_: The probability that each of those is right; NaN for none.
        estimated_accuracy_: The share that is right, as `value`, `low` and `high`; or None.
        questions_: The places of the unanswered images most worth an answer, best first.
        duplicate_groups_: Each image's group of duplicates, or -1.
        flaws_: For each image `blank`, `blurred` or an empty string.
        outlier_scores_: About 0 for a usual image, and higher for an odd one.
        encoder_: The trained network, with the preparation of pixels, as a plain module.
    """

    _vectors: dict[str, NDArray[np.float32]]  # of the fitted images, by word model

    def __init__(
        self,
        clusters: int | Literal["auto"] | None = "auto",
        config: str | Path | None = None,
        random_state: int | np.random.RandomState | None = 0,
        *,
        backbone: str | nn.Module | None = None,
        overrides: Mapping[str, Any] | None = None,
        progress: bool = True,
        head: str | None = None,
        classes: Sequence[str] | str | Path | None = None,
        word_model: str = SIGLIP2,
        device: str | torch.device | None = None,
        devices: int = 1,
        cache: str | Path | None = None,
    ) -> None:
        self.clusters, self.config, self.random_state = clusters, config, random_state
        self.backbone, self.overrides, self.progress = backbone, overrides, progress
        self.head, self.device, self.devices, self.cache = head, device, devices, cache
        self.classes, self.word_model = classes, word_model

    def fit(self, X: Any, y: object = None, *, embeddings: Any = None) -> Self:
        """Sort the images `X`. `y` is ignored.

        `embeddings`, a matrix or a `.npy` file with a row for each image, replace the network.
        """
        if (embeddings is not None or is_matrix(X)) and any(self._network_settings().values()):
            raise ValueError(
                "your own features need no config, backbone or overrides; if the rows are "
                "flattened images, reshape them to (N, H, W)"
            )
        return self._run(self._pipeline(), X, embeddings)

    def update(self, X: Any = None, *, embeddings: Any = None) -> Self:
        """Sort again, or sort other images, but keep the network, the features and the answers.

        `X` is by default the fitted folder. `clusters`, `random_state` and `head` may be new.
        """
        check_is_fitted(self)
        if self._network_settings() != self._fitted_with:
            raise ValueError(
                "an update keeps the network; for another config or backbone, sort anew"
            )
        if X is None and not (X := self._fit and (self._fit.images.root or self._fit.images.paths)):
            raise ValueError("the earlier result names no files; give the images")
        self._move_network()
        pipeline = replace(self._pipeline(), earlier_model=self._model, earlier=self._fit)
        return self._run(pipeline, X, embeddings)

    def fit_transform(self, X: Any, y: object = None, **options: Any) -> NDArray[np.float32]:
        """The features of the fitted images, which are not read a second time."""
        fit = self.fit(X, **options)._own_fit()
        return fit.features[fit.images.pictures]

    def teach(self, answers: Mapping[Any, str | None] | str | Path) -> Self:
        """Give some fitted images their classes, and spread those to the rest.

        `answers` holds classes by place or by path, or is a file of them. They add to earlier ones,
        and a new one replaces an earlier one for its image. None takes an answer back.
        """
        with self._working() as fit:
            if isinstance(answers, str | os.PathLike):
                seen = fit.origin.questions if fit.origin else fit.asked_about
                fit.teach(answers_in_file(Path(answers).expanduser(), fit), seen)
            else:
                fit.teach(answers_of_program(answers, fit), fit.asked_about)
            self._learn_names(fit)
        return self

    def rename(self, names: Mapping[str, str]) -> Self:
        """Give classes new names, as `{"old": "new"}`. Those that come to share one are merged."""
        with self._working() as fit:
            fit.teach(renaming(names, fit), [])
            self._learn_names(fit)
        return self

    def predict_names(self, X: Any) -> NDArray[np.object_]:
        """Each image's class, by the answers given to `teach`; an empty string for none."""
        return self._namer().name(self.transform(X)).of_each()

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """For each image, the probability of each of `classes_`."""
        return self._namer().name(self.transform(X)).probabilities

    def search(self, query: Any, count: int = 10) -> list[int]:
        """The places of the fitted images that are most like a text or an image, best first."""
        fit = self._own_fit()
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"count must be 1 or more, not {count!r}")
        if isinstance(query, str) and not query.lower().endswith(tuple(EXTENSIONS)):
            if not query.strip():
                raise ValueError("the text to search for is empty")
            with isolated():
                model = self._word_model()
                likeness = self._word_vectors(model) @ model.of_names([query.strip()])[0]
        else:
            mean = fit.features.mean(0)
            wanted = self.transform([query])[0] - mean
            likeness = by_blocks(
                len(fit.features), lambda at: unit(fit.features[at] - mean) @ wanted
            )
        return np.argsort(-likeness[fit.images.pictures], kind="stable")[:count].tolist()

    def suggest_words(self) -> list[list[str]]:
        """A few for each cluster."""
        clusters, model = self._own_fit().verdict.clusters, self._word_model()
        with isolated():
            return suggest_words(self._word_vectors(model), clusters, self.n_clusters_, model)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Each image's cluster."""
        return self.sort(X).clusters

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Each image's features, (N, D)."""
        return self.sort(X).features

    def sort(self, X: Any) -> Sorted:
        """Clusters, confidence and features at once, with the file that each row belongs to."""
        check_is_fitted(self)
        own = self._model.network is None and is_matrix(X)
        with isolated():
            self._move_network()
            given = read_features(X) if own else source_of(X, self.progress)
            return Sorted.of(self._model, given, self.progress)

    def save(
        self,
        folder: str | Path,
        files: Placing | None = None,
        labels: str | Path | None = None,
        *,
        split: float | None = None,
        select: int | None = None,
        clean: bool = True,
        onnx: bool = False,
    ) -> dict[str, str]:
        """Write a sorted folder, which `load` and the commands open. Nothing is overwritten.

        Args:
            files: `link` or `copy` also makes a folder for each cluster and class.
            labels: A labels file, or `folders`, to score the result and to list suspect labels.
            split: Export this share of each class as a validation split.
            select: Export only so many images, which cover the folder best.
            clean: Export no duplicates, no blank images, and none that were dropped on the page.
            onnx: Export the labeller too, as `export_onnx` does.

        Returns:
            The facts at the top of the report.
        """
        check_is_fitted(self)
        fit, truth = self._fit, os.fspath(labels) if labels else None
        wishes, out = Wishes(split, select, clean), Path(folder).expanduser()
        if onnx:
            require_onnx()
            self._namer()
            self._model.require_network()
        words = self._words_if_at_hand() if fit else []
        with isolated(), threads_for(len(fit.features) if fit else 0):
            labeller = self.export_onnx if onnx else None
            return write_sorted_folder(out, self._model, fit, files, truth, wishes, words, labeller)

    def export_onnx(self, file: str | Path) -> None:
        """Write one file that takes bytes, (B, 3, H, W), and gives what `predict_proba` does."""
        require_onnx()
        namer, path = self._namer(), Path(file).expanduser()
        if path.exists():
            raise FileExistsError(f"{path} exists; choose another name")
        with isolated():
            write_onnx(
                path, self.encoder_, namer, self._model.require_network().preparation.shape[1]
            )

    def backbone_state_dict(self) -> dict[str, Tensor]:
        """The trained backbone's weights, as its model in torchvision or timm loads them."""
        check_is_fitted(self)
        with isolated():
            return self._model.require_network().method.backbone_state_dict()

    @property
    def names_(self) -> NDArray[np.object_]:
        with self._working() as fit:
            return fit.classes.of_each()[fit.images.pictures]

    @property
    def classes_(self) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array(self._model.namer.classes.names if self._model.namer else [], object)

    @property
    def label_confidence_(self) -> NDArray[np.float32]:
        with self._working() as fit:
            return fit.classes.confidence[fit.images.pictures]

    @property
    def estimated_accuracy_(self) -> Estimate | None:
        with self._working() as fit:
            return fit.classes.estimate

    @property
    def hierarchy_(self) -> dict[int, NDArray[np.int64]]:
        with self._working() as fit:
            return {count: each[fit.images.pictures] for count, each in fit.hierarchy.items()}

    @property
    def questions_(self) -> list[int]:
        with self._working() as fit:
            return fit.images.firsts[fit.questions].tolist()

    @property
    def duplicate_groups_(self) -> NDArray[np.int64]:
        return self._own_fit().copies.groups

    @property
    def flaws_(self) -> NDArray[np.str_]:
        with self._working() as fit:
            return fit.findings.flaws[fit.images.pictures]

    @property
    def outlier_scores_(self) -> NDArray[np.float32]:
        with self._working() as fit:
            return fit.findings.outlier_scores[fit.images.pictures]

    @cached_property
    def encoder_(self) -> nn.Module:
        from lightning_modules.shared.encoder import Encoder  # it loads Lightning

        check_is_fitted(self)
        network = self._model.require_network()
        return Encoder(network.method, network.preparation)

    @property
    def _n_features_out(self) -> int:
        if self._fit:
            return self._fit.features.shape[1]
        network = self._model.require_network()
        blank = np.zeros((1, *network.preparation.shape), np.uint8)
        return network.method.embed_all(blank).shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _move_network(self) -> None:
        if self.device and self._model.network:
            self._model.network.move_to(self.device)

    def _namer(self) -> Namer:
        check_is_fitted(self)
        if self._model.namer is None:
            raise ValueError("this sorter has no answers yet, so no classes; call teach first")
        return self._model.namer

    def _word_model(self) -> WordModel:
        caches = Path(self.cache).expanduser() if self.cache else None
        name = os.fspath(self.word_model)
        return WordModel(name, self._model.network, caches, self.progress, self.device)

    def _word_vectors(self, model: WordModel) -> NDArray[np.float32]:
        if model.name not in self._vectors:
            fit = self._own_fit()
            self._vectors = {model.name: model.of_images(fit.images, fit.features, None)}
        return self._vectors[model.name]

    def _words_if_at_hand(self) -> list[list[str]]:
        """They are not worth a second pass over the images, nor the loss of a result."""
        try:
            return self.suggest_words() if self._word_model().gave_the_features else []
        except ValueError as fault:
            warnings.warn(f"the clusters get no words, since {fault}", stacklevel=1)
            return []

    def _network_settings(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in OF_THE_NETWORK}
        return plain_entries(given | {"overrides": plain_entries(self.overrides or {}) or None})

    def _pipeline(self) -> Pipeline:
        if not isinstance(self.overrides, Mapping | None):
            raise TypeError(f"overrides must be a dict of config keys, not {self.overrides!r}")
        if not isinstance(self.devices, Integral) or self.devices < 1:
            raise ValueError(f"devices must be 1 or more, not {self.devices!r}")
        count, seed = _count(self.clusters), _seed(self.random_state)
        classes = None if self.classes is None else read_class_names(self.classes)
        own = {
            "classes": classes,
            "word_model": self.word_model,
            "clusters": count,
            "random_state": seed,
            "progress": self.progress,
            "head": self.head,
        }
        return Pipeline(
            count=count,
            config=self.config,
            seed=seed,
            backbone=self.backbone,
            overrides=self.overrides or {},
            head=self.head,
            device=self.device,
            devices=self.devices,
            caches=Path(self.cache).expanduser() if self.cache else None,
            progress=self.progress,
            parameters=self._network_settings() | plain_entries(own),
            classes=classes,
            word_model=os.fspath(self.word_model),
        )

    def _run(self, pipeline: Pipeline, images: Any, embeddings: Any) -> Self:
        with isolated(pipeline.seed):
            self._take(*pipeline.run(images, embeddings))
        with self._working() as fit:
            self._learn_names(fit)
        return self

    def _learn_names(self, fit: Fit) -> None:
        classes, answers = fit.classes, fit.present_answers
        self._model.namer = Namer.taught(fit.graph, classes, answers) if classes.names else None

    def _take(self, model: Model, fit: Fit | None) -> Self:
        self.__dict__.pop("encoder_", None)
        self._vectors = {}
        self._model, self._fit, self._fitted_with = model, fit, self._network_settings()
        self.clusterer_, self.n_clusters_ = model.clusterer, model.clusterer.clusters
        self.config_ = model.record.get("config", self.config)
        if fit:
            self.labels_ = fit.verdict.clusters[fit.images.pictures]
            self.paths_, self.skipped_ = fit.images.paths, fit.images.skipped_paths
        return self

    def _own_fit(self) -> Fit:
        check_is_fitted(self)
        if self._fit is None:
            raise NotFittedError("a run of train.py keeps no images; give them to update first")
        return self._fit

    @contextmanager
    def _working(self) -> Iterator[Fit]:
        fit = self._own_fit()
        fit.progress = self.progress
        with isolated(), threads_for(len(fit.features)):
            yield fit


def load(
    folder: str | Path,
    device: str | torch.device | None = "cpu",
    backbone: nn.Module | None = None,
    objects: Mapping[str, Any] | None = None,
    *,
    lazy: bool = False,
) -> Sorter:
    """Open a sorted folder, or any finished run's. Only the first has `labels_`.

    Args:
        device: Where the network runs. None takes a GPU if there is one.
        backbone: If the run was given a module as its backbone, one of the same architecture.
        objects: By name, any other arguments of the method that its config could not hold.
        lazy: Build and check the network only once an image must be embedded.
    """
    given = {**(objects or {}), **({} if backbone is None else {"backbone": backbone})}
    with isolated():
        model = Model.open(folder, device, given)
        if model.network and not lazy:
            model.network.method  # noqa: B018
        assert model.folder is not None
        fit = read_fit(model.folder.path, model)
    if fit:
        stored = Sorter().get_params().keys() - OF_THIS_MACHINE  # a later release may store more
        sorter = Sorter(**{name: each for name, each in fit.parameters.items() if name in stored})
    else:
        sorter = Sorter(model.clusterer.clusters, model.folder.config, model.record["seed"])
    if backbone is not None or sorter.backbone == OWN_MODULE:
        sorter.backbone = backbone
    return sorter._take(model, fit)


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
    if isinstance(random_state, Integral):
        if not 0 <= int(random_state) < 2**32:
            raise ValueError(f"the seed must lie between 0 and {2**32 - 1}, not {random_state}")
        return int(random_state)
    generator = np.random.RandomState() if random_state is None else random_state
    return int(check_random_state(generator).randint(2**31))
