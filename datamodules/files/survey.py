"""Choosing how to prepare a folder, from a sample of its images."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from datamodules.files.decoding import Unreadable, open_picture
from datamodules.preparation import Content, Preparation, has_colour, has_plain_ground

SAMPLE, SAMPLE_SIDE = 64, 128
PLAIN_SHARE = 0.7
FILL = 0.7  # the margin leaves room for views


@dataclass(frozen=True)
class Wishes:
    """The settings of `ImageFolder` that shape pixels."""

    size: int
    content: Content | Literal["auto"]
    colour: bool | Literal["auto"]
    crop: bool

    def preparation(self, root: Path, names: Sequence[str]) -> Preparation:
        """`names` are in a random order."""
        content, colour = self.content, self.colour
        sample = list(islice(_traits(root, names), SAMPLE if "auto" in (content, colour) else 0))
        if content == "auto":
            plain = sum(plain for plain, _ in sample) >= PLAIN_SHARE * len(sample)
            content = "drawings" if plain else "photographs"
        if colour == "auto":  # the colour of a pen should not decide a cluster
            colour = content == "photographs" and any(coloured for _, coloured in sample)
        fill = FILL if self.crop and content == "drawings" else None
        return Preparation((3 if colour else 1, self.size, self.size), content, fill)


def _traits(root: Path, names: Sequence[str]) -> Iterator[tuple[bool, bool]]:
    for name in names:
        with suppress(Unreadable):  # reading reports it
            picture = open_picture(root / name, SAMPLE_SIDE)
            yield has_plain_ground(picture), has_colour(picture)
