"""The sorter's part that takes answers, and gives labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from datamodules.sources.items import is_path
from uvl.labelling import teaching
from uvl.labelling.answers import with_feedback
from uvl.records import Estimate, GivenLabels, Split
from uvl.sorter.fitted import Fitted


class Labelling(Fitted):
    """Teaches the sorter classes."""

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
            feedback = teaching.feedback_of_program(said, fit)
            return self._relabel(with_feedback(fit, feedback, self._fitted.audit_identities()))
        if not (isinstance(said, Sequence) and all(map(is_path, said))):
            raise TypeError(
                f"answers must be a dict, as {{0: 'cat'}}, or a file, not {type(answers).__name__}"
            )
        shown = fit.origin.audit if fit.origin else self._fitted.audit_identities()
        return self._relabel(teaching.taught_by_files(said, fit, shown))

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
    def questions_(self) -> list[int]:
        return self._fit.images.firsts[self._fitted.questions()].tolist()

    @property
    def audit_(self) -> list[int]:
        return self._fit.images.firsts[self._fitted.audit()].tolist()
