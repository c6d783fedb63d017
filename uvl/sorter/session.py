"""A sorted folder that is being labelled. Each step goes into its log, and then into the labels."""

import copy
import json
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uvl.exports.dataset import checked
from uvl.labelling import log
from uvl.labelling.keys import class_keys
from uvl.labelling.log import Entry, Log, Step, standing
from uvl.labelling.prior import NEAR_BELOW
from uvl.labelling.replay import replayed
from uvl.model import FIRST_OF
from uvl.pipeline.analysis import Analysis
from uvl.records import ExportOptions, Fit
from uvl.store.fit import write_words
from uvl.store.sorted_folder import LOG_STEPS, renew_sorted_folder, renew_tables
from uvl.words.model import with_words

if TYPE_CHECKING:
    from uvl.sorter.estimator import Sorter

SUITED_SHARE = 0.005  # of the images suit a real class's name nearly as well as any word


class Session:
    """Takes an author's steps on a loaded sorter. Any thread may call it.

    A step is in `fit` as soon as it is on disk. The slow calls that follow from it are apart, so
    that none holds up the next step.
    """

    def __init__(self, sorter: "Sorter", steps: Log, author: str) -> None:
        assert sorter._stored
        self.sorter, self.log, self.author = copy.copy(sorter), steps, author
        self.sorter.progress = False
        self.first_of: int | None = sorter._model.record.get(FIRST_OF)  # the whole's images
        self.cluster_words: list[list[str]] = sorter._model.record.get("cluster_words") or []
        self.folder, self.levels = steps.path.parent, sorter._model.levels
        self._stored, self._words = sorter._stored, sorter._fit.read_words
        self._stepping, self._labelling = threading.RLock(), threading.Lock()
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._renewed = sorter._model.record.get(LOG_STEPS, 0)
        self.fit = replayed(self._stored.fit, standing(steps.steps))
        self._labelled = None if self.first_of else self.fit  # the whole's log is news to a first

    @property
    def steps(self) -> int:
        """How many steps have changed the labels, with undoing and redoing."""
        return sum(step.action != log.EXPORT for step in self.log.steps)

    @property
    def is_behind(self) -> bool:
        """Whether the folder's report and exports lack some steps."""
        return self._renewed != self.steps

    def take(self, entries: Sequence[Entry]) -> Step:
        """Take a step. A class that it brings gets its key in the same step."""
        with self._stepping:
            trial = replayed(self.fit, [Step("", self.author, entries)])
            keys = class_keys(trial).items() - trial.answers.keys.items()
            new = [Entry(log.KEY, name, was=str(key)) for name, key in sorted(keys)]
            step = self.log.append(self.author, [*entries, *new])
            self.fit = replayed(self.fit, [step])
            return step

    def turn(self, action: str) -> Step:
        """Undo or redo the author's last step, and return that step."""
        with self._stepping:
            undone, redone = log.to_undo_and_redo(self.log.steps, self.author)
            if not (step := undone if action == log.UNDO else redone):
                raise ValueError(f"there is nothing to {action}")
            self.log.append(self.author, [Entry(action, was=step.time)])
            self.fit = replayed(self._stored.fit, standing(self.log.steps))
            return step

    def unsuited_words(self, name: str) -> list[str]:
        """The listed words of a class that suit hardly any image, as a misspelt one does."""
        if not (scores := self.sorter._fit.name_scores):
            return []
        margins = np.quantile(scores.logits[:, -1:] - scores.logits[:, :-1], SUITED_SHARE, axis=0)
        listed = zip(scores.given, scores.names, margins, strict=True)
        return [text for text, own, margin in listed if own == name and margin > NEAR_BELOW]

    def read_words(self) -> bool:
        """Let the word model read any new class names, and tell whether there were some."""
        if self.first_of:
            return False
        with self._reading:
            known = {**self.fit.read_words, **self._words}
            words = self.sorter._read_words(replace(self.fit, read_words=known))
            if words is not known:
                self._words = words
                write_words(self.folder, words)
        return words is not known

    def relabel(self) -> tuple[Analysis, int]:
        """Give the labels of the steps so far, with the words read so far, and count the steps."""
        with self._labelling:
            with self._stepping:
                fit, steps, words = self.fit, self.steps, self._words
            if fit is not self._labelled or words.keys() - self.sorter._fit.read_words.keys():
                self.sorter._follow(with_words(fit, {**fit.read_words, **words}))
                self._labelled = fit
            return self.sorter._fitted, steps

    def renew_tables(self) -> None:
        with self._writing:
            analysis, _ = self.relabel()
            renew_tables(self.folder, analysis.validation_first(analysis.fit.split).outcome())

    def renew(self, options: ExportOptions | None = None, progress: bool = False) -> dict[str, str]:
        """Write the tables, the report and the exports anew, by default with the last options."""
        if self.first_of:
            raise ValueError("a first result has no exports; wait until all images are sorted")
        with self._writing:
            analysis, steps = self.relabel()
            fit = replace(analysis.fit, options=checked(options or self.fit.options))
            fit = replace(fit, split=self.fit.split)
            contents = self.sorter._contents(analysis.following(fit), self._stored.labels)
            if options and not contents.dataset:
                raise ValueError("there is nothing to export yet; give some images a class")
            self._log_export(contents.outcome.fit)
            with self._reading:  # an ONNX labeller runs the network
                facts = renew_sorted_folder(self.folder, contents, steps, progress)
            self._renewed = steps
            return facts

    def search(self, query: int | str | Path, count: int) -> tuple[dict[int, float], bool]:
        """Find images like a fitted one, a text or a file, and tell whether any matches."""
        if isinstance(query, int):
            features = self.fit.features[self.fit.images.pictures[query]]
            return replace(self.sorter._search(count), network=None).by_features(features), True
        with self._reading:
            if isinstance(query, str):
                return self.sorter._search_text(query, count)
            return self.sorter.search_scores(query, count), True

    def _log_export(self, exported: Fit) -> None:
        """Keep the options and the sides of the split, since later rounds must follow them."""
        old, new = self.fit.split, exported.split
        kept = old.sides if old.share in (None, new.share) and old.by == new.by else {}
        images = exported.images
        sides = [
            Entry(log.SIDE, side, identity, images.names[images.firsts[images.places[identity]]])
            for identity, side in new.sides.items()
            if identity not in kept
        ]
        if sides or exported.options != self.fit.options:
            with self._stepping:
                was = json.dumps(vars(exported.options))
                step = self.log.append(self.author, [Entry(log.EXPORT, was=was), *sides])
                self.fit = replayed(self.fit, [step])
