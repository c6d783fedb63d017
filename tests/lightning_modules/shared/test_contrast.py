"""The loss between two views, against its equation."""

import math

import pytest
import torch
from torch.nn import functional as F

from lightning_modules.shared.contrast import paired_info_nce


def test_info_nce_is_its_equation():
    rows = torch.randn(8, 5)

    def similarity(i, j):
        return math.exp(F.cosine_similarity(rows[i], rows[j], dim=0) / 0.3)

    expected = sum(
        -math.log(similarity(i, (i + 4) % 8) / sum(similarity(i, k) for k in range(8) if k != i))
        for i in range(8)
    )
    assert float(paired_info_nce(rows, 0.3)) == pytest.approx(expected / 8, rel=1e-5)
