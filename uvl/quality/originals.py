"""Chooses which of a group of duplicates is nearest to the original."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from datamodules.files.preview import Preview
from uvl.quality.texture import is_grey

BLACK, WHITE, OUTLINE = 12, 243, 80  # grey levels


def best_copy(previews: Sequence[Preview]) -> int:
    """Return the place of the copy to keep. Of equals, such as mirror images, it is the first."""
    places = np.arange(len(previews))
    for faults, tolerances in np.array([_faults(preview) for preview in previews]).transpose(
        1, 2, 0
    ):
        places = places[faults[places] <= faults[places].min() + tolerances[places]]
    return int(places[0])


def _faults(preview: Preview) -> list[tuple[float, float]]:
    """Measure signs of editing, the gravest first, each with a difference too slight to count."""
    picture = preview.picture()
    grey = np.asarray(picture.convert("L"), np.int16)
    area, bars = np.log(max(1, math.prod(preview.size))), -np.log(_share_within_bars(grey))
    middle = grey[len(grey) // 4 : -len(grey) // 4, grey.shape[1] // 4 : -grey.shape[1] // 4]
    detail = sum(np.abs(np.diff(lines)).sum() for lines in (middle, middle.T))
    outlines = sum((np.abs(np.diff(lines)) > OUTLINE).mean() for lines in (grey, grey.T))
    return [
        (bars - area, np.log(2)),
        (is_grey(picture), 0),
        (bars - area, 0.06),
        (bars, 0.06),
        (-np.log(detail + 1), 0.25),
        (outlines, 0.002 + 0.1 * outlines),  # of a caption
        (preview.blockiness, 0.15),
        (np.log(grey.mean() + 1), 0.03),  # brightening clips
        (-area, 0),
        (preview.blockiness, 0.02),
    ]


def _share_within_bars(grey: NDArray[np.int16]) -> float:
    """Measure the share of a picture that lies between black or white bars along one axis.

    Margins on all sides are no bars, but belong to the picture.
    """
    share = 1.0
    for pure in grey <= BLACK, grey >= WHITE:
        lines = (np.flatnonzero(pure.mean(axis) < 0.9) for axis in (1, 0))
        spans = np.array([np.ptp(found) + 1 if len(found) else 0 for found in lines]) / grey.shape
        if min(spans) > 0 and max(spans) > 0.97:
            share = min(share, *spans)
    return share
