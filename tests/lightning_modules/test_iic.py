"""IIC against its equation."""

import itertools

import torch

from lightning_modules import iic
from tests.lightning_modules.helpers import close


def test_iics_information_is_its_equation():
    first, second = 2 * torch.randn(2, 3, 7, 4)
    for head, ours in enumerate(iic.mutual_information(first, second)):
        pairs = zip(first[head].softmax(1), second[head].softmax(1), strict=True)
        p = sum(torch.outer(a, b) for a, b in pairs) / 7
        p = (p + p.T) / 2
        cells = itertools.product(range(4), repeat=2)
        close(ours, sum(p[c, d] * (p[c, d] / (p[c].sum() * p[:, d].sum())).log() for c, d in cells))
