"""What a person has said of the pictures. It hangs on their identities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

UNNAMED = -1
LEAD = 3  # a smaller one may be chance
FINDINGS, VERDICTS = ("duplicates", "flawed", "outliers"), ("keep", "drop", "dismiss")
Key = TypeVar("Key", str, int)  # an identity, or a place among the pictures at hand
Other = TypeVar("Other", str, int)


@dataclass(frozen=True)
class Answers(Generic[Key]):
    given: Mapping[Key, str] = field(default_factory=dict)
    # Answers to questions are a fair sample. The others were picked, often for being wrong.
    asked: frozenset[Key] = frozenset()
    # The classes of pictures whose whole cluster was named. Answers may overrule them.
    grouped: Mapping[Key, str] = field(default_factory=dict)
    verdicts: Mapping[str, Mapping[Key, str]] = field(default_factory=dict)  # by finding

    @property
    def names(self) -> set[str]:
        return {*self.given.values(), *self.grouped.values()}

    @property
    def keys(self) -> set[Key]:
        return set(self.given).union(self.grouped, *self.verdicts.values())

    def joined(self, new: "Lesson", questions: Sequence[str]) -> "Answers[str]":
        """A new answer replaces an earlier one for its image.

        The person is taken to have gone through `questions` as far as the answered ones lead
        the skipped ones most. A correction that happens to be far down the list does not count.
        """
        old: Answers[Any] = self
        lead = np.cumsum([0, *(1 if each in new.given else -1 for each in questions)])
        reached = frozenset(questions[: lead.argmax() * (lead.max() >= LEAD)]) & set(new.given)
        given, grouped = (
            {
                key: new.renamed.get(name, name)
                for key, name in names.items()
                if key not in new.removed
            }
            for names in (old.given, old.grouped)
        )
        verdicts = {}
        for finding in FINDINGS:
            both = {**old.verdicts.get(finding, {}), **new.verdicts.get(finding, {})}
            verdicts[finding] = {key: each for key, each in both.items() if each in VERDICTS}
        given |= new.given
        return Answers(given, (old.asked | reached) & set(given), grouped | new.grouped, verdicts)

    def at(self, places: Mapping[Key, int]) -> "Answers[int]":
        """Those whose pictures are at hand."""
        return self.moved(places.get)

    def moved(self, to: Callable[[Key], Other | None]) -> "Answers[Other]":
        def keyed(values: Mapping[Key, str]) -> dict[Other, str]:
            return {new: each for key, each in values.items() if (new := to(key)) is not None}

        asked = frozenset(keyed(dict.fromkeys(self.asked, "")))
        verdicts = {finding: keyed(each) for finding, each in self.verdicts.items()}
        return Answers(keyed(self.given), asked, keyed(self.grouped), verdicts)


@dataclass
class Lesson:
    """What is said at one time. Classes are renamed and answers removed before the rest counts."""

    given: dict[str, str] = field(default_factory=dict)
    grouped: dict[str, str] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)
    verdicts: dict[str, dict[str, str]] = field(default_factory=dict)  # `reopen` takes one back


class Estimate(NamedTuple):
    """Of the share of the labels that are right."""

    value: float
    low: float
    high: float


class Classes(NamedTuple):
    names: list[str]
    numbers: NDArray[np.int64]  # of each image's name, or UNNAMED
    probabilities: NDArray[np.float32]  # (N, names); an image's own class has the largest
    estimate: Estimate | None = None

    def of_each(self) -> NDArray[np.object_]:
        """Each image's class by name, which is empty if it has none."""
        return np.array([*self.names, ""], object)[self.numbers]

    @property
    def confidence(self) -> NDArray[np.float32]:
        """The probability that each image's class is right; NaN if it has none."""
        return np.where(self.numbers == UNNAMED, np.nan, self.probabilities.max(1, initial=0))
