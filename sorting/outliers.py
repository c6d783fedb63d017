"""How strange each image is in its folder, by its features and by its look."""

from collections.abc import Sequence

import numpy as np

from datamodules.files.glance import Glance
from neighbours.search import Points


def outlier_scores(features: Points, glances: Sequence[Glance]) -> Points:
    return np.zeros(len(features), np.float32)
