"""The sorter's part that writes sorted folders and networks."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from uvl.exports.dataset import build_dataset, checked
from uvl.exports.onnx import require_onnx
from uvl.labelling.given import labels_of_images
from uvl.pipeline.analysis import Analysis, threads_for
from uvl.pipeline.updating import with_labels
from uvl.records import ExportOptions, FileMode
from uvl.sorter.fitted import Stored
from uvl.sorter.predicting import Predicting
from uvl.store.model import write_labeller, write_model
from uvl.store.sorted_folder import NAMES, Contents, write_sorted_folder
from uvl.store.staging import staged
from uvl.training.isolation import isolated
from uvl.training.run_files.folder import RunFolder


class Saving(Predicting):
    """Writes what the sorter holds."""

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
            analysis = self._fitted.following(self._with_words(fit))
        contents = self._contents(analysis, self._saved)._replace(labels=truth, words=words)
        with isolated(), threads_for(len(fit.features)):
            facts = write_sorted_folder(out, contents, self.progress)
        outcome = contents.outcome
        known = self._fitted.known._replace(audit=outcome.audit, questions=outcome.questions)
        self._analysis = Analysis(replace(self._fit, split=outcome.fit.split), known, self.progress)
        self._saved = self._labels_by_identity()
        self._stored = Stored(out.absolute(), outcome.fit, self._saved)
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
    def export_options_(self) -> dict[str, Any]:
        return vars(self._fit.options).copy()

    def _contents(self, analysis: Analysis, before: Mapping[str, str] | None) -> Contents:
        """Choose and split the images to export, by the options of the analysis's fit."""
        model, fit = self._model, analysis.fit
        if analysis.classes().probabilities.size:  # stored classes leave them to the model
            model = replace(model, classifier=analysis.classifier())
        with isolated(), threads_for(len(fit.features)):
            if dataset := build_dataset(analysis.outcome(), fit.options):
                analysis = analysis.following(replace(fit, split=dataset.split))
        outcome = analysis.validation_first(analysis.fit.split).outcome()
        words = model.record.get("cluster_words") or []
        return Contents(model, outcome, dataset, labels_of_images(fit), before, words)

    def _words_if_at_hand(self) -> list[list[str]]:
        """Suggest words, unless that takes a second pass over the images or fails."""
        try:
            return self.suggest_words() if self._word_model().gave_the_features else []
        except ValueError as fault:
            warnings.warn(f"the clusters get no words, since {fault}", stacklevel=1)
            return []
