"""Finds the pictures that are blank or blurred."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from datamodules.files.preview import Preview

BLANK, BLURRED = "blank", "blurred"
MOST_BLANK_CONTRAST = 10  # grey levels
LEAST_SHARPNESS = 0.62  # of the folder's median, since subjects and sizes differ
SHARP_EDGE = 0.6  # a clean outline measures more; fine texture raises the median far above it


def find_flaws(previews: Sequence[Preview]) -> NDArray[np.str_]:
    """Return `BLANK`, `BLURRED` or an empty string for each picture."""
    contrast, sharpness = np.array([(view.contrast, view.sharpness) for view in previews]).T
    blank = contrast <= MOST_BLANK_CONTRAST
    usual = 0 if blank.all() else np.median(sharpness[~blank])
    blurred = sharpness < min(LEAST_SHARPNESS * usual, SHARP_EDGE)
    return np.select([blank, blurred], [BLANK, BLURRED], "")
