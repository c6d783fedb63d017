"""The two ways to name clusters after classes. Both read training labels only."""

from typing import Literal

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

Assignment = Literal["matched", "majority"]

# The name of a cluster that has no class. Its images all count as mistakes.
UNNAMED = -1


def contingency(rows: Tensor, columns: Tensor, height: int, width: int) -> Tensor:
    """Count the images that have each pair of values, as a (height, width) table."""
    return torch.bincount(rows * width + columns, minlength=height * width).view(height, width)


def majority(table: Tensor) -> Tensor:
    """Give each cluster, a row of `table`, its most frequent class: the study's Algorithm 1."""
    return table.argmax(1).where(table.any(1), UNNAMED)


def matched(table: Tensor) -> Tensor:
    """Pair clusters and classes one to one, so that most images agree (Hungarian method)."""
    clusters, classes = linear_sum_assignment(table.numpy(), maximize=True)
    names = torch.full((len(table),), UNNAMED)
    names[clusters] = torch.from_numpy(classes)
    return names.where(table.any(1), UNNAMED)
