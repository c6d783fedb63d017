"""The sorter, as a scikit-learn estimator. The commands only call it."""

import os
import sys
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn import base
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from datamodules.files.listing import EXTENSIONS
from datamodules.sources import Source, source_of
from datamodules.sources.items import is_path
from lightning_modules.shared.encoder import Encoder
from lightning_modules.shared.plain import OWN_MODULE
from uvl.exports.dataset import build_dataset, checked
from uvl.exports.onnx import require_onnx
from uvl.features.given import is_matrix, read_features
from uvl.features.network import NetworkSettings
from uvl.labelling import teaching
from uvl.labelling.answers import class_names, with_feedback
from uvl.labelling.given import labels_of_images, scoring_of
from uvl.model import FIRST_OF, Model
from uvl.pipeline.analysis import Analysis, threads_for
from uvl.pipeline.early import FIRST_IMAGES, first_fit, print_forecast
from uvl.pipeline.fitting import embed_share, fit_images
from uvl.pipeline.prediction import Sorted
from uvl.pipeline.search import Search
from uvl.pipeline.settings import Settings, checked_settings, network_parameters
from uvl.pipeline.updating import update_fit, with_labels
from uvl.quality.copies import group_copies
from uvl.records import Derived, Estimate, ExportOptions, FileMode, Fit, GivenLabels, Split
from uvl.store.first import remove_first_result
from uvl.store.fit import read_fit
from uvl.store.model import read_model, write_labeller, write_model
from uvl.store.report import results_of
from uvl.store.sorted_folder import NAMES, write_sorted_folder
from uvl.store.staging import staged
from uvl.training.isolation import isolated
from uvl.training.run_files.folder import RunFolder
from uvl.words.model import SIGLIP2, WordModel, added_names, suggest_words


@dataclass(eq=False, repr=False)
class Sorter(
    base.ClassNamePrefixFeaturesOutMixin,
    base.TransformerMixin,
    base.ClusterMixin,
    base.BaseEstimator,
):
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
        machines: So many machines fill the `cache` at once; the others call `embed_share`.
        cache: A folder for features and checkpoints, so that no work is done twice.
        exclude: Patterns, such as `"thumbs"` or `"*_mask.png"`, of what a folder's fit passes over.
        thorough: Show every image to the large network. On a CPU it otherwise sees a part of a
            large folder, and its features of the rest are estimated.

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
        estimated_accuracy_: The share that is right, as `value`, `low` and `high`; or None. It is
            a guess unless it rests on some checks, whose number is `audited`.
        audit_: The places of the unanswered images in a fair order. Answer the first to measure it.
        questions_: The places of the unanswered images most worth an answer, best first.
        duplicate_groups_: Each image's group of duplicates, or -1.
        flaws_: For each image `blank`, `blurred` or an empty string.
        outlier_scores_: About 0 for a usual image, and higher for an odd one.
        export_options_: The arguments of `save` with which a loaded result was written.
        encoder_: The trained network, with the preparation of pixels, as a plain module.
    """

    clusters: int | Literal["auto"] | None = "auto"
    config: str | Path | None = None
    random_state: int | np.random.RandomState | None = 0
    _: KW_ONLY
    backbone: str | nn.Module | None = None
    overrides: Mapping[str, Any] | None = None
    progress: bool = True
    head: str | None = None
    classes: Sequence[str] | str | Path | None = None
    word_model: str = SIGLIP2
    device: str | torch.device | None = None
    devices: int = 1
    machines: int = 1
    cache: str | Path | None = None
    exclude: Sequence[str] | str | None = None
    thorough: bool = False

    _model: Model = field(init=False)
    _analysis: Analysis | None = field(init=False)  # a run of `train.py` has none
    _encoder: nn.Module | None = field(init=False)
    _saved: dict[str, str] | None = field(init=False)  # the last result's labels, by identity
    _vectors: dict[str, NDArray[np.float32]] = field(init=False)  # of the images, by word model

    def fit(
        self, X: Any, y: object = None, *, embeddings: Any = None, first: str | Path | None = None
    ) -> Self:
        """Sort images into clusters.

        Args:
            X: N images, or a matrix of features, (N, D).
            y: It is ignored.
            embeddings: Features that replace the network: a matrix, (N, D), a `.npy` file of one,
                or a `.npz` file or dictionary that holds `paths` and `embeddings`.
            first: A folder into which a first result is saved early, if there are many images.
                It replaces an earlier first result, and no other.

        Returns:
            This sorter.
        """
        network = network_parameters(vars(self))
        if (embeddings is not None or is_matrix(X)) and any(network.values()):
            raise ValueError(
                "your own features need no config, backbone or overrides; if the rows are "
                "flattened images, reshape them to (N, H, W)"
            )
        started, settings, self._saved = time.monotonic(), checked_settings(vars(self)), None
        if embeddings is None and not is_matrix(X):
            X = source_of(X, settings.progress, settings.exclude)
            if settings.progress:
                print_forecast(X, settings)
            if first:
                self._save_first_result(X, settings, Path(first).expanduser())
        with isolated(settings.seed):
            return self._finish(started, *fit_images(X, embeddings, settings))

    def embed_share(self, X: Any, rank: int) -> int:
        """Embed a share of the images into the `cache`, while the machine of rank 0 sorts them.

        Args:
            X: All the images. None stands for the fitted ones.
            rank: This machine's number, from 1 to one less than `machines`.

        Returns:
            How many pictures the share holds, which is none if the network must be trained first.
        """
        is_whole = hasattr(self, "clusterer_") and FIRST_OF not in self._model.record
        model, settings = self._trained if is_whole else None, checked_settings(vars(self))
        with isolated(settings.seed):
            return embed_share(self._or_fitted(X), settings, model, rank)

    def update(self, X: Any = None, *, embeddings: Any = None) -> Self:
        """Sort again, but keep the network, the features, the answers and the given labels.

        Before this call, `set_params` may change `clusters`, `random_state`, `head`, `classes`,
        `exclude` and `thorough`.

        Args:
            X: The images; by default the fitted folder, as it is now.
            embeddings: As for `fit`.

        Returns:
            This sorter.
        """
        started, model, earlier = time.monotonic(), self._trained, self._analysis
        if network_parameters(vars(self)) != self._fitted_with:
            raise ValueError(
                "an earlier result keeps the network and its config; to change them, sort anew"
            )
        X = self._or_fitted(X)
        settings = checked_settings(vars(self), self._fit if earlier else None)
        if model.network:
            settings = replace(settings, device=model.network.device)
        with isolated(settings.seed):
            if not earlier:
                return self._finish(started, *fit_images(X, embeddings, settings, model))
            return self._finish(started, *update_fit(X, embeddings, settings, model, self._fitted))

    def fit_transform(self, X: Any, y: object = None, **options: Any) -> NDArray[np.float32]:
        """Do what `fit` does, and return the images' features, (N, D)."""
        return self._by_image(self.fit(X, **options)._fit.features)

    def teach(self, answers: Mapping[Any, str | None] | str | Path | Sequence[str | Path]) -> Self:
        """Give some fitted images their classes, and spread those to the rest.

        A new answer replaces an earlier one for its image, and all other answers stay. The answer
        `"no class"` says that an image belongs to none.

        Args:
            answers: Classes by the images' places or paths, where None takes an answer back.
                Or a file of answers, `"folders"`, or a list of such that do not disagree.

        Returns:
            This sorter.
        """
        fit, said = self._fit, cast(Any, [answers] if is_path(answers) else answers)
        if hasattr(said, "items"):
            feedback, origin = teaching.feedback_of_program(said, fit), None
        elif isinstance(said, Sequence) and all(map(is_path, said)):
            feedback, origin = teaching.feedback_in_files(said, fit), fit.origin
        else:
            raise TypeError(
                f"answers must be a dict, as {{0: 'cat'}}, or a file, not {type(answers).__name__}"
            )
        shown = origin.audit if origin else self._fitted.audit_identities()
        shown = [identity for identity in shown if identity not in fit.answers.given]
        return self._relabel(with_feedback(fit, feedback, shown))

    def confirm(self, images: Iterable[Any]) -> Self:
        """Say that some images' labels are right, which makes them answers.

        Args:
            images: Their places or paths.

        Returns:
            This sorter.
        """
        images = [images] if is_path(images) else images
        feedback = teaching.confirmation(images, self._fit, self._labels_by_identity())
        return self._relabel(with_feedback(self._fit, feedback, self._fitted.audit_identities()))

    def rename(self, names: Mapping[str, str]) -> Self:
        """Give classes new names. Classes that come to share a name are merged.

        Args:
            names: The new name by the old one.

        Returns:
            This sorter.
        """
        return self._relabel(with_feedback(self._fit, teaching.renaming(names, self._fit), []))

    def forget(self, what: Literal["labels", "split"]) -> Self:
        """Forget something that a loaded result holds.

        Args:
            what: The given `labels`, or the side of the `split` that each image had.

        Returns:
            This sorter.
        """
        if what == "labels":
            return self._relabel(replace(self._fit, given_labels=GivenLabels()))
        if what == "split":
            return self._relabel(replace(self._fit, split=Split()))
        raise ValueError(f"a sorter forgets 'labels' or 'split', not {what!r}")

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

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Return the features of each new image, (N, D). `X` is as for `sort`."""
        return self.sort(X).features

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
        fit, network, settings = self._fit, self._trained.network, self._network_settings()
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"count must be 1 or more, not {count!r}")
        if FIRST_OF in self._model.record:
            raise ValueError("a first result holds only a few of the images; sort them all first")
        search = Search(fit, self._fitted.blanks(), count, network, settings)
        with isolated():
            if isinstance(query, str) and not query.lower().endswith(tuple(EXTENSIONS)):
                model = self._word_model()
                return search.by_text(query, model, self._word_vectors(model))
            return search.by_features(self.sort([query]).features[0])

    def suggest_words(self) -> list[list[str]]:
        """Return three everyday words for each cluster, the best first."""
        clusters, model = self._fit.verdict.clusters, self._word_model()
        with isolated():
            return suggest_words(self._word_vectors(model), clusters, self.n_clusters_, model)

    def save(
        self,
        folder: str | Path,
        files: FileMode | None = None,
        labels: str | Path | None = None,
        *,
        split: float | None = None,
        split_by: Literal["clip", "folder", "image"] | None = None,
        select: int | None = None,
        clean: bool = True,
        onnx: bool = False,
    ) -> dict[str, str]:
        """Write a sorted folder, which `load` and the commands open. Nothing is overwritten.

        Args:
            folder: Where the files go.
            files: `link` or `copy` also makes a folder for each cluster and class.
            labels: A labels file, or `folders`, to score with, to check and to export. They replace
                those of a loaded result.
            split: Export this share of each class as a validation split. An image keeps the side
                that it had when this sorter was last saved with the same share.
            split_by: What stays on one side: each `clip`, which is the default, each `folder`, or
                only each `image` and its duplicates.
            select: Export only so many images, which cover the folder best.
            clean: Export no duplicates, no blank images, and none that were dropped on the page.
            onnx: Export the labeller too, as `export_onnx` does.

        Returns:
            The facts at the top of the report.
        """
        model, out = self._trained, Path(folder).expanduser()
        options = checked(ExportOptions(files, split, split_by, select, clean, onnx))
        if onnx:
            require_onnx()
            model.require_classifier()
            model.require_network()
        if self._analysis is None:
            with isolated(), staged(out, NAMES, None) as staging:
                write_model(RunFolder(staging), model, model.record)
            return {}
        fit = replace(self._fit, options=options)
        fit, truth = with_labels(fit, os.fspath(labels)) if labels else (fit, labels_of_images(fit))
        words = self._words_if_at_hand()
        self._fitted.outcome()  # so that this sorter keeps the slow results too
        analysis = self._fitted.following(fit)
        if analysis.known.classes is not self._fitted.known.classes:
            analysis = self._fitted.following(self._with_added_names(fit))
            model = replace(model, classifier=analysis.classifier())
        with isolated(), threads_for(len(fit.features)):
            if dataset := build_dataset(analysis.outcome(), options):
                analysis = analysis.following(replace(analysis.fit, split=dataset.split))
                analysis = analysis.validation_first(dataset.split) if split else analysis
            outcome = analysis.outcome()
            facts = write_sorted_folder(
                out, model, outcome, dataset, truth, self._saved, words, self.progress
            )
        known = self._fitted.known._replace(audit=outcome.audit, questions=outcome.questions)
        self._analysis = Analysis(replace(self._fit, split=outcome.fit.split), known, self.progress)
        self._saved = self._labels_by_identity()
        return facts

    def export_onnx(self, file: str | Path) -> None:
        """Write the network and the classifier as one ONNX file.

        Args:
            file: A new file. Its graph takes bytes, (B, 3, H, W), and gives the probabilities
                that `predict_proba` does, (B, classes).
        """
        require_onnx()
        if (path := Path(file).expanduser()).exists():
            raise FileExistsError(f"{path} exists; choose another name")
        with isolated():
            write_labeller(path, self._trained)

    def backbone_state_dict(self) -> dict[str, Tensor]:
        """Return the trained backbone's weights, as its model in torchvision or timm loads them."""
        with isolated():
            return self._trained.require_network().method.backbone_state_dict()

    @property
    def names_(self) -> NDArray[np.object_]:
        return self._by_image(self._fitted.classes().labels)

    @property
    def classes_(self) -> NDArray[np.object_]:
        return np.array(self._trained.classifier.names if self._trained.classifier else [], object)

    @property
    def label_confidence_(self) -> NDArray[np.float32]:
        return self._by_image(self._fitted.classes().confidence)

    @property
    def estimated_accuracy_(self) -> Estimate | None:
        return self._fitted.estimate()

    @property
    def hierarchy_(self) -> dict[int, NDArray[np.int64]]:
        return {count: self._by_image(level) for count, level in self._fitted.hierarchy().items()}

    @property
    def questions_(self) -> list[int]:
        return self._fit.images.firsts[self._fitted.questions()].tolist()

    @property
    def audit_(self) -> list[int]:
        return self._fit.images.firsts[self._fitted.audit()].tolist()

    @property
    def duplicate_groups_(self) -> NDArray[np.int64]:
        return group_copies(self._fit).groups

    @property
    def flaws_(self) -> NDArray[np.str_]:
        return self._by_image(self._fitted.findings().flaws)

    @property
    def outlier_scores_(self) -> NDArray[np.float32]:
        return self._by_image(self._fitted.findings().outlier_scores)

    @property
    def export_options_(self) -> dict[str, Any]:
        return vars(self._fit.options).copy()

    @property
    def encoder_(self) -> nn.Module:
        network = self._trained.require_network()
        if self._encoder is None:
            self._encoder = Encoder(network.method, network.preparation)
        return self._encoder

    @property
    def _n_features_out(self) -> int:
        if self._analysis:
            return self._fit.features.shape[1]
        network = self._model.require_network()
        blank = np.zeros((1, *network.preparation.shape), np.uint8)
        return network.method.embed_all(blank).shape[1]

    @property
    def _trained(self) -> Model:
        """The fitted model, on the device that is asked for now."""
        check_is_fitted(self)
        if self.device and self._model.network:
            self._model.network.move_to(self.device)
        return self._model

    @property
    def _fitted(self) -> Analysis:
        check_is_fitted(self)
        if self._analysis is None:
            raise NotFittedError("a run of train.py keeps no images; give them to update first")
        self._analysis.progress = self.progress
        return self._analysis

    @property
    def _fit(self) -> Fit:
        return self._fitted.fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _by_image(self, of_pictures: NDArray[Any]) -> NDArray[Any]:
        return of_pictures[self._fit.images.pictures]

    def _or_fitted(self, X: Any) -> Any:
        """The given images, or else the fitted files."""
        images = self._fit.images if X is None and self._analysis else None
        if X is None and not (X := images and (images.root or images.paths)):
            raise ValueError("the earlier result names no files; give the images")
        return X

    def _save_first_result(self, source: Source, settings: Settings, folder: Path) -> None:
        started = time.monotonic()
        remove_first_result(folder)
        with isolated(settings.seed):
            first = None if RunFolder(folder).results.exists() else first_fit(source, settings)
            if first:
                early = Sorter(progress=False)
                early._saved = None
                early._finish(started, *first).save(folder)
        if first and self.progress:
            report = folder / "report.html"
            print(f"A first result, of {FIRST_IMAGES} images, is in {report}", file=sys.stderr)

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

    def _words_if_at_hand(self) -> list[list[str]]:
        """Suggest words, unless that takes a second pass over the images or fails."""
        try:
            return self.suggest_words() if self._word_model().gave_the_features else []
        except ValueError as fault:
            warnings.warn(f"the clusters get no words, since {fault}", stacklevel=1)
            return []

    def _finish(self, started: float, model: Model, fit: Fit, known: Derived) -> Self:
        """Take the results of a fit or an update, and give the images their classes."""
        analysis = Analysis(self._with_added_names(fit, model), known, self.progress)
        scoring = scoring_of(fit, analysis.classes(), {}, model.clusterer.clusters)
        record = results_of(model, fit, None, scoring)
        record["wall_seconds"] = time.monotonic() - started
        return self._take(replace(model, record=record, classifier=analysis.classifier()), analysis)

    def _relabel(self, fit: Fit) -> Self:
        analysis = self._fitted.following(self._with_added_names(fit))
        if analysis.known.classes is None:  # stored classes leave their probabilities to the model
            self._model = replace(self._model, classifier=analysis.classifier())
        self._analysis = analysis
        return self

    def _with_added_names(self, fit: Fit, model: Model | None = None) -> Fit:
        """Let each class that came with an answer start from its own name."""
        words = WordModel(
            os.fspath(self.word_model), (model or self._model).network, self._network_settings()
        )
        try:
            with isolated():
                return replace(fit, added_names=added_names(fit, class_names(fit), words))
        except ValueError as fault:
            warnings.warn(f"the classes' names are not read, since {fault}", stacklevel=1)
            return fit

    def _labels_by_identity(self) -> dict[str, str]:
        return dict(zip(self._fit.images.identities, self._fitted.classes().labels, strict=True))

    def _take(self, model: Model, analysis: Analysis | None) -> Self:
        self._model, self._analysis, self._encoder, self._vectors = model, analysis, None, {}
        self._fitted_with = network_parameters(vars(self))
        self.clusterer_, self.n_clusters_ = model.clusterer, model.clusterer.clusters
        self.config_ = model.record.get("config", self.config)
        if analysis:
            self.labels_ = self._by_image(self._fit.verdict.clusters)
            self.paths_, self.skipped_ = self._fit.images.paths, self._fit.images.skipped_paths
        return self


def load(
    folder: str | Path,
    device: str | torch.device | None = "cpu",
    backbone: nn.Module | None = None,
    objects: Mapping[str, Any] | None = None,
    *,
    lazy: bool = False,
) -> Sorter:
    """Open a sorted folder, or any finished run.

    Args:
        folder: The `--out` of a sort, or the `--run_dir` of a run.
        device: Where the network runs. None takes a GPU if there is one.
        backbone: If the run was given a module as its backbone, one of the same architecture.
        objects: By name, any other arguments of the method that its config could not hold.
        lazy: Build and check the network only once an image must be embedded.

    Returns:
        A fitted sorter. That of a run has no images, and so no `labels_`.
    """
    given = {**(objects or {}), **({} if backbone is None else {"backbone": backbone})}
    with isolated():
        model = read_model(folder, device, given)
        if model.network and not lazy:
            model.network.method  # noqa: B018
        assert model.folder is not None
        stored = read_fit(model.folder.path, model)
    if stored:
        # A stranger's file may not choose where we write.
        sorter = Sorter(**stored[0].parameters).set_params(cache=None)
    else:
        sorter = Sorter(model.clusterer.clusters, model.folder.config, model.record["seed"])
    if backbone is not None or sorter.backbone == OWN_MODULE:
        sorter.backbone = backbone
    sorter._take(model, stored and Analysis(*stored, sorter.progress))
    sorter._saved = sorter._labels_by_identity() if stored else None
    return sorter
