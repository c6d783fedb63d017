"""The losses between two views, against their equations."""

import itertools
import math

import pytest
import torch
from torch.nn import functional as F

from lightning_modules.shared.contrast import paired_info_nce, paired_mutual_information


def test_info_nce_is_its_equation():
    rows = torch.randn(8, 5)

    def similarity(i, j):
        return math.exp(F.cosine_similarity(rows[i], rows[j], dim=0) / 0.3)

    expected = sum(
        -math.log(similarity(i, (i + 4) % 8) / sum(similarity(i, k) for k in range(8) if k != i))
        for i in range(8)
    )
    assert float(paired_info_nce(rows, 0.3)) == pytest.approx(expected / 8, rel=1e-5)


def test_mutual_information_is_its_equation():
    logits = 3 * torch.randn(10, 3)
    p = logits.softmax(1)
    joint = sum(torch.outer(p[i], p[(i + 5) % 10]) for i in range(10)) / 10
    expected = sum(
        joint[a, b] * math.log(joint[a, b] / (joint[a].sum() * joint[:, b].sum()))
        for a, b in itertools.product(range(3), repeat=2)
    )
    assert float(paired_mutual_information(logits)) == pytest.approx(float(expected), abs=1e-6)
