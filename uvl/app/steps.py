"""Turns what a person does on the page into the entries of a step, and a step into words."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from datamodules.files.labels import MOST_CLASSES, class_key
from uvl.exports.dataset import DUPLICATE, UNLABELLED
from uvl.labelling import log
from uvl.labelling.answers import disagreements, spellings_of
from uvl.labelling.given import exported_labels
from uvl.labelling.groups import group_sizes, outside_named_parts
from uvl.labelling.keys import class_keys
from uvl.labelling.log import Entry, Step, standing
from uvl.messages import counted, readable
from uvl.records import NO_CLASS_ANSWER
from uvl.sorter.session import Session
from uvl.words.names import LONGEST_NAME, typed_class_names

KEEP, DROP = "keep image", "drop image"
WORDS = {
    log.ANSWER: "the answer “{label}” for {images}",
    log.CHECK: "the check “{label}” of {images}",
    log.SETTLE: "the answer “{label}” for {images}",
    log.CONFIRM: "confirming {images}",
    log.REMOVE: "taking back the answer of {images}",
    log.GROUP: "the name “{label}” for {images}",
    log.UNGROUP: "taking the name from {images}",
    log.LIST: "the class names {labels}",
    log.RENAME: "renaming “{was}” to “{label}”",
    log.DISCARD: "removing the class “{was}”",
    KEEP: "keeping {images}",
    DROP: "dropping {images}",
}


def in_words(step: Step) -> str:
    first, paths = step.entries[0], {entry.identity: entry.path for entry in step.entries}
    paths.pop("", None)
    images = readable(first.path, 60) if len(paths) == 1 else counted(len(paths), "image")
    labels = ", ".join(entry.label for entry in step.entries if entry.action == log.LIST)
    template = WORDS.get(step.action, step.action)
    return readable(template.format(images=images, labels=labels, **first._asdict()), 240)


def caveat(session: Session, step: Step, left_out: Mapping[int, str]) -> str:
    """Say why a step may not have the effect that its author expects, if there is a reason."""
    fit, entries = session.fit, [entry for entry in step.entries if entry.action == step.action]
    if step.action == log.LIST and session.first_of:
        return " They will label the images once all are sorted."
    if step.action == log.GROUP:
        answers = (fit.answers.given.get(entry.identity, entry.label) for entry in entries)
        if others := Counter(name for name in answers if name != entries[0].label).most_common(1):
            return f" Answers among them say “{others[0][0]}”, and overrule it for their like."
    firsts = (fit.images.firsts[fit.images.places[entry.identity]] for entry in entries)
    if step.action == KEEP and any(left_out.get(image) == UNLABELLED for image in firsts):
        return " An image is exported only once it has a class."
    return ""


@dataclass
class Deeds:
    """Each public method is one that the page may ask for, and gives the entries of its step."""

    session: Session
    left_out: Mapping[int, str]  # the reasons, by image

    def answer(
        self, images: list[int], label: str, new: bool = False, check: bool = False
    ) -> list[Entry]:
        """Give images a class. It is made only if the page says that it is `new`."""
        fit, name = self.session.fit, self._spelt(label, new)
        disputed, entries = disagreements(fit.answers), self._entries(log.ANSWER, images, name)
        if check and len(entries) == 1 and entries[0].identity not in fit.answers.given:
            return [entries[0]._replace(action=log.CHECK, was=str(len(fit.features)))]
        return [e._replace(action=log.SETTLE) if e.identity in disputed else e for e in entries]

    def confirm(self, images: list[int], labels: list[str]) -> list[Entry]:
        """Answer the unanswered images with the labels that the page showed."""
        spelt = {label: self._spelt(label) for label in set(labels)}
        entries = (
            self._entries(log.CONFIRM, [image], spelt[label])[0]
            for image, label in zip(images, labels, strict=True)
        )
        return [entry for entry in entries if entry.identity not in self.session.fit.answers.given]

    def unanswer(self, images: list[int]) -> list[Entry]:
        given = self.session.fit.answers.given
        return [entry for entry in self._entries(log.REMOVE, images) if entry.identity in given]

    def name(self, images: list[int], label: str, new: bool = False) -> list[Entry]:
        """Name a cluster or a part of one. An empty name takes its name back."""
        if self.session.first_of:
            raise ValueError("these clusters are provisional; name them once all images are sorted")
        name, grouped = label and self._spelt(label, new), self.session.fit.answers.grouped
        entries = {
            e.identity: e for e in self._entries(log.GROUP if name else log.UNGROUP, images, name)
        }
        sizes = group_sizes(standing(self.session.log.steps))
        own = outside_named_parts(list(entries), grouped, sizes)
        if not own:
            raise ValueError("each of its parts has a name of its own; change those")
        return [
            entries[key]._replace(was=str(len(entries))) for key in own if name or key in grouped
        ]

    def add_classes(self, text: str) -> list[Entry]:
        scores = self.session.fit.name_scores
        listed = {*scores.given, *scores.names, NO_CLASS_ANSWER} if scores else {NO_CLASS_ANSWER}
        names = [self._spelt(name, new=True) for name in typed_class_names(text)]
        if len({*names, *listed}) > MOST_CLASSES:
            raise ValueError(f"{MOST_CLASSES:,} classes are the most")
        return [Entry(log.LIST, name) for name in names if name not in listed]

    def rename(self, old: str, label: str) -> list[Entry]:
        """Rename or merge a class. If its words suit no image, the new name is read."""
        old, name = self._spelt(old), self._spelt(label, new=True)
        if NO_CLASS_ANSWER in (old, name):
            raise ValueError(f"“{NO_CLASS_ANSWER}” is no name; select the images, and answer it")
        name = " ".join(label.split()) if name == old else name
        reread = [Entry(log.LIST, name, was=text) for text in self.session.unsuited_words(old)]
        return [Entry(log.RENAME, name, was=old), *reread] * (name != old)

    def discard(self, label: str) -> list[Entry]:
        if label in exported_labels(self.session.fit).values():
            raise ValueError(
                f"your given labels hold “{label}”; rename it to merge it with another"
            )
        return [Entry(log.DISCARD, was=self._spelt(label))]

    def keep(self, images: list[int]) -> list[Entry]:
        copies = [image for image in images if self.left_out.get(image) == DUPLICATE]
        return self._entries(KEEP, images) + self._entries("keep duplicates", copies)

    def drop(self, images: list[int]) -> list[Entry]:
        """Drop images. A spare twin is left out already, and would take the kept one with it."""
        pictures, chosen = self.session.fit.images.pictures, set(self._checked(images))
        others = {
            picture
            for image, picture in enumerate(pictures.tolist())
            if image not in chosen and image not in self.left_out
        }
        spare = [image for image in images if pictures[image] in others]
        kept_twins = [image for image in spare if image not in self.left_out]
        return self._entries(DROP, chosen - set(spare)) + self._entries(
            "drop duplicates", kept_twins
        )

    def _entries(self, action: str, images: Iterable[int], label: str = "") -> list[Entry]:
        """An entry for each of the images' pictures."""
        known = self.session.fit.images
        paths = {known.identities[known.pictures[i]]: known.names[i] for i in self._checked(images)}
        return [Entry(action, label, identity, path) for identity, path in paths.items()]

    def _checked(self, images: Iterable[Any]) -> list[int]:
        return checked_images(images, len(self.session.fit.images.names))

    def _spelt(self, label: str, new: bool = False) -> str:
        """The class that a text means. Case and spacing make no new one."""
        fit, name = self.session.fit, " ".join(label.split())
        if not class_key(name) or len(name) > LONGEST_NAME or readable(name, LONGEST_NAME) != name:
            raise ValueError(f"a class needs a name of up to {LONGEST_NAME} visible characters")
        known = [NO_CLASS_ANSWER, *class_keys(fit), *spellings_of(fit)]
        if name in known:
            return name
        if same := next((other for other in known if class_key(other) == class_key(name)), None):
            return same
        if not new:
            raise ValueError(f"there is no class “{name}” any more")
        if len(set(known)) > MOST_CLASSES:
            raise ValueError(f"{MOST_CLASSES:,} classes are the most")
        return name


def checked_images(images: Iterable[Any], count: int) -> list[int]:
    images = list(images)
    if not all(type(image) is int and 0 <= image < count for image in images):
        raise ValueError("the request names an image that this folder does not have")
    return images
