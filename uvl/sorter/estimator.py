"""The sorter, as a scikit-learn estimator. The commands only call it."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain, count, filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn import base
from torch import nn

from datamodules.sources import Source, source_of
from lightning_modules.shared.encoder import Encoder
from lightning_modules.shared.plain import OWN_MODULE
from uvl.features.given import is_matrix
from uvl.labelling.given import scoring_of
from uvl.labelling.log import LOG, Log, standing
from uvl.labelling.replay import replayed
from uvl.model import FIRST_OF, Model
from uvl.pipeline.analysis import Analysis
from uvl.pipeline.early import FIRST_IMAGES, first_fit, print_forecast
from uvl.pipeline.fitting import embed_share, fit_images
from uvl.pipeline.settings import Settings, checked_settings, network_parameters
from uvl.pipeline.updating import update_fit
from uvl.quality.copies import group_copies
from uvl.records import Derived, Fit
from uvl.sorter.fitted import Stored
from uvl.sorter.labels import Labelling
from uvl.sorter.saving import Saving
from uvl.store.first import remove_first_result
from uvl.store.fit import read_fit
from uvl.store.model import read_model
from uvl.store.report import results_of
from uvl.training.isolation import isolated
from uvl.training.run_files.folder import RunFolder
from uvl.words.model import SIGLIP2

if TYPE_CHECKING:
    from uvl.app.page import LivePage


@dataclass(eq=False, repr=False)
class Sorter(
    Labelling,
    Saving,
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

    _encoder: nn.Module | None = field(init=False)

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
        self._close_page()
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
        self._close_page()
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

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Return the features of each new image, (N, D). `X` is as for `sort`."""
        return self.sort(X).features

    def show(
        self, folder: str | Path | None = None, *, port: int = 0, author: str | None = None
    ) -> "LivePage":
        """Serve the live page, which a notebook shows. This sorter follows what is done there.

        The page closes when the program fits or teaches this sorter.

        Args:
            folder: A new folder, into which the sorter is saved, and which takes the page's log.
                By default it is the one that the sorter was loaded from or saved to. If there is
                none, or the sorter has changed since, it is `sorted`, or `sorted-2` and so on.
            port: The port on this machine; by default any that is free.
            author: The name under which answers are logged; by default the login.

        Returns:
            The page, which has an `address` and can `close`.
        """
        from uvl.app.page import LivePage  # it loads the server

        self._close_page()
        if folder or not (self._fitted and self._stored):
            folders = map(Path, chain(["sorted"], (f"sorted-{n}" for n in count(2))))
            self.save(folder or next(filterfalse(Path.exists, folders)), **self.export_options_)
        assert self._stored
        shown = load(self._stored.folder, lazy=True).set_params(cache=self.cache)
        shown._model = replace(shown._model, network=self._model.network)
        self._page = LivePage(self._stored.folder, author, port).show(shown)
        return self._page

    @property
    def hierarchy_(self) -> dict[int, NDArray[np.int64]]:
        return {count: self._by_image(level) for count, level in self._fitted.hierarchy().items()}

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

    def __getstate__(self) -> dict[str, Any]:
        self._follow_page()
        return {name: value for name, value in super().__getstate__().items() if name != "_page"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags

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

    def _finish(self, started: float, model: Model, fit: Fit, known: Derived) -> Self:
        """Take the results of a fit or an update, and give the images their classes."""
        analysis = Analysis(self._with_words(fit, model), known, self.progress)
        scoring = scoring_of(fit, analysis.classes(), {}, model.clusterer.clusters)
        record = results_of(model, fit, None, scoring)
        record["wall_seconds"] = time.monotonic() - started
        return self._take(replace(model, record=record, classifier=analysis.classifier()), analysis)

    def _take(self, model: Model, analysis: Analysis | None) -> Self:
        self._model, self._analysis, self._encoder, self._vectors = model, analysis, None, {}
        self._stored = None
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
    """Open a sorted folder with all that its page has logged, or any finished run.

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
    sorter._saved = None
    if stored:
        sorter._stored = Stored(model.folder.path, stored[0], sorter._labels_by_identity())
        sorter._saved = sorter._stored.labels
        if steps := Log(model.folder.path / LOG).steps:
            sorter._analysis = Analysis(
                stored[0], stored[1]._replace(classes=None, estimate=None), True
            )
            sorter._follow(sorter._with_words(replayed(stored[0], standing(steps))))
            sorter._saved = sorter._labels_by_identity()
    return sorter
