"""Simulated people who label a folder in different ways. True labels stand in for their eyes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clustering.neighbours.search import Indices
from studies.suite.sets import matched_names
from uvl.labelling.audit import audit_order, estimate_accuracy
from uvl.labelling.classes import Labeller
from uvl.labelling.questions import QUESTIONS_PER_CLASS, choose_questions
from uvl.records import Answers, NameScores

CORRECTIONS, RIGHT_PER_CLASS = 25, 3
AT_ONCE = 5  # corrections, after which the person sees new labels
SCREENFUL, SCREENFULS = 24, 4
LATE_ANSWERS, AUDITED = 2, 50


class Person:
    """Labels a folder through a `Labeller`, and gives a wrong class in `slips` of the answers."""

    def __init__(self, labeller: Labeller, truth: NDArray[np.object_], slips: float, seed: int):
        self.labeller, self.truth, self.slips = labeller, truth, slips
        self.draw, self.names = np.random.default_rng(seed), sorted(set(truth) - {""})
        self.answers = Answers[int]()
        self.classes = labeller.classify(self.answers)
        self.corrections = self.broken = 0

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.classes.labels == self.truth

    @property
    def accuracy(self) -> float:
        return float(self.right[self.truth != ""].mean())

    @property
    def unanswered(self) -> Indices:
        return np.setdiff1d(np.flatnonzero(self.truth != ""), list(self.answers.given))

    @property
    def breakage(self) -> float:
        """The right labels that each correction has made wrong."""
        return self.broken / max(self.corrections, 1)

    def answer(self, pictures: Iterable[int]) -> Self:
        new = {int(picture): self.truth[picture] for picture in pictures}
        for picture in new:
            if self.draw.random() < self.slips:
                new[picture] = str(self.draw.choice([n for n in self.names if n != new[picture]]))
        return self._say(given={**self.answers.given, **new})

    def answer_questions(self, count: int, but: str | None = None) -> Self:
        """Go down the questions, and skip those of the class `but`."""
        asked = choose_questions(self.labeller, self.answers, self.classes, self.unanswered)
        return self.answer([picture for picture in asked if self.truth[picture] != but][:count])

    def name_clusters(self) -> Self:
        """Give each cluster its most frequent class."""
        clusters = self.labeller.clusters
        named = {c: Counter(self.truth[clusters == c]).most_common(1)[0][0] for c in set(clusters)}
        return self._say(grouped={row: named[c] for row, c in enumerate(clusters) if named[c]})

    def correct_mistakes(self) -> Self:
        """Correct a few random mistakes at a time, and count the right labels that this breaks."""
        for _ in range(CORRECTIONS // AT_ONCE):
            unanswered = self.draw.permutation(self.unanswered)
            self._correct(unanswered[~self.right[unanswered]][:AT_ONCE])
        return self

    def review_classes(self) -> Self:
        """Answer a screenful of a class at a time: the least sure of the most doubted one."""
        for _ in range(SCREENFULS):
            rows = self.unanswered[self.classes.labels[self.unanswered] != ""]
            if len(rows):
                numbers, doubts = self.classes.numbers[rows], 1 - self.classes.confidence[rows]
                order = np.argsort(-doubts, kind="stable")
                own = order[numbers[order] == np.bincount(numbers, doubts).argmax()]
                self._correct(rows[own[:SCREENFUL]])
        return self

    def correct_clusters(self) -> Self:
        """With no names, correct some images in the wrong clusters, and show a few right ones."""
        order = self.draw.permutation(self.unanswered).tolist()
        clusters = dict(enumerate(self.labeller.clusters.tolist()))
        before = matched_names(clusters, {row: self.truth[row] for row in order})
        picked = [row for row in order if before[row] != self.truth[row]][:CORRECTIONS]
        for name in self.names:
            picked += [row for row in order if before[row] == self.truth[row] == name][
                :RIGHT_PER_CLASS
            ]
        return self.answer(picked)

    def start(self, but: str | None = None) -> Self:
        """Get first labels: from the names in words if there are any, or else from questions."""
        if (listed := self.labeller.listed) is None:
            return self.answer_questions(QUESTIONS_PER_CLASS * len(self.names), but)
        kept = [place for place, name in enumerate(listed.names) if name != but]
        names = [listed.names[place] for place in kept]
        listed = NameScores(names, names, listed.logits[:, [*kept, -1]])
        self.labeller = replace(self.labeller, listed=listed)
        return self._say()

    def meet_class_late(self) -> float:
        """Start without one class, and then answer two of it. Returns the share of it reached."""
        late = str(self.draw.choice(self.names))
        members = np.flatnonzero(self.truth == late)
        self.start(but=late).answer(self.draw.permutation(members)[:LATE_ANSWERS])
        return float(self.right[members].mean())

    def audit(self) -> tuple[bool, float]:
        """Check the audit's first images. Returns whether the interval holds, and its width."""
        sample = audit_order(self.classes.confidence, self.unanswered)[:AUDITED].tolist()
        self.answer(sample)
        answers = replace(self.answers, audited=frozenset(sample))
        estimate = estimate_accuracy(self.labeller, answers, self.classes)
        if estimate is None:
            return False, 1.0
        true = self.right[(self.classes.labels != "") & (self.truth != "")].mean()
        return bool(estimate.low <= true <= estimate.high), estimate.high - estimate.low

    def _correct(self, pictures: Indices) -> None:
        before = self.right
        self.answer(pictures)
        self.corrections += int((~before[pictures]).sum())
        self.broken += int((before & ~self.right).sum())

    def _say(self, **said: dict[int, str]) -> Self:
        self.answers = replace(self.answers, **said)  # type: ignore[arg-type]
        self.classes = self.labeller.classify(self.answers)
        return self
