"""Identifies images by their pixels, so that a new name, place or metadata changes nothing."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datamodules.files.decoding import MOST_PIXELS
from datamodules.files.listing import stamp_of
from datamodules.files.preview import SIDE, Preview, Previews, identified
from datamodules.preparation.levels import EIGHT_BIT, Levels, by_type
from datamodules.preparation.survey import sample_of
from datamodules.sources import Source


@dataclass
class Catalogue:
    """The images of an input, and the distinct pictures that they hold.

    Pictures are in the order of their identities, which is random and the same for any input.
    """

    identities: list[str]  # of each picture
    pictures: NDArray[np.int64]  # of each image
    previews: Sequence[Preview] | None = None  # of each picture; bare features have none
    paths: list[Path] | None = None  # of each image, as they were given
    root: Path | None = None  # absolute, if the input was a folder
    stamps: list[str] = field(default_factory=list)  # of each file
    skipped: dict[str, str] = field(default_factory=dict)  # the reasons, by name
    names: list[str] = field(default_factory=list)  # of each image; none is an absolute path

    def __post_init__(self) -> None:
        self.names = self.names or names_of(self.paths, len(self.pictures))

    @classmethod
    def of(cls, source: Source, earlier: "Catalogue | None", progress: bool) -> "Catalogue":
        """Identify the images that `earlier` does not know, and drop any that are unreadable."""
        stamps = [stamp_of(path) for path in source.paths or ()]
        previews, wanted = Previews(), set(stamps)
        known = {}
        if earlier and earlier.previews:
            for stamp, row in zip(earlier.stamps, earlier.pictures.tolist(), strict=False):
                if stamp and stamp in wanted:
                    known[stamp] = earlier.identities[row], previews.add(earlier.previews[row])
        found = [known.get(stamp) for stamp in stamps] or [None] * len(source.names)
        unknown = [place for place, entry in enumerate(found) if entry is None]
        convert = partial(identified, _deep_levels(source) if unknown else ())
        for place, (identity, preview) in source.readable(unknown, convert, MOST_PIXELS, progress):
            found[place] = identity, previews.add(preview)
        places = dict(filter(None, found))
        identities, pictures = distinct([entry[0] for entry in found if entry])
        previews.keep(places[identity] for identity in identities)
        stamps = list(compress(stamps, found))
        root, names = (source.root.absolute(), source.names) if source.root else (None, [])
        skipped = dict(source.skipped)
        return cls(identities, pictures, previews, source.paths, root, stamps, skipped, names)

    @classmethod
    def of_features(cls, features: NDArray[np.float32]) -> "Catalogue":
        return cls(*distinct([hashlib.sha256(row.tobytes()).hexdigest()[:32] for row in features]))

    @cached_property
    def firsts(self) -> NDArray[np.int64]:
        """The first image of each picture."""
        return np.unique(self.pictures, return_index=True)[1]

    @cached_property
    def places(self) -> dict[str, int]:
        """Each picture's row, by its identity."""
        return {identity: place for place, identity in enumerate(self.identities)}

    @property
    def identity_by_name(self) -> dict[str, str]:
        return dict(zip(self.names, (self.identities[row] for row in self.pictures), strict=True))

    @property
    def skipped_paths(self) -> dict[Path, str]:
        """The reasons for skipping files, by their paths under the folder as it was given."""
        if not (self.paths and self.skipped):
            return {}
        given = self.paths[0].parents[self.names[0].count("/")]
        return {given / name: reason for name, reason in self.skipped.items()}

    def file(self, image: int) -> Path:
        assert self.paths is not None
        return self.root / self.names[image] if self.root else self.paths[image].absolute()

    def refuse_changed(self, pictures: Sequence[int]) -> None:
        """Refuse files that changed since they were identified, so that no cache is misled."""
        for image in self.firsts[pictures].tolist() if self.stamps else ():
            if stamp_of(self.file(image)) != self.stamps[image]:
                raise ValueError(f"{self.file(image)} changed while it was read; sort again")


def distinct(identities: Sequence[str]) -> tuple[list[str], NDArray[np.int64]]:
    """Return the distinct identities, sorted, and each given one's place among them."""
    found, places = np.unique(identities, return_inverse=True)
    return found.tolist(), places


def names_of(paths: Sequence[Path] | None, count: int) -> list[str]:
    """Name the images of a list by their paths in the folder they share, or by their places."""
    if paths is None:
        return [f"#{place:0{len(str(count - 1))}}" for place in range(count)]
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    shared = os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(shared).as_posix() for path in whole]


def _deep_levels(source: Source) -> tuple[Levels, ...]:
    """Choose the levels that all deep pictures share, so that a dim one looks dim."""
    deep = (picture for picture in sample_of(source.pictures(SIDE)) if picture.type != EIGHT_BIT)
    return tuple(map(Levels.of, by_type(picture.span for picture in deep)))
