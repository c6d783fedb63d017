"""BYOL against its equations, and against lightly."""

import math

import pytest
import torch
from torch.nn import functional as F

from lightning_modules import byol
from tests.helpers import digit_batch
from tests.lightning_modules.helpers import SHAPE, SMALL, close, watched


def test_byols_loss_is_its_equation_and_lightlys(monkeypatch):
    from lightly.loss import NegativeCosineSimilarity

    views = list(torch.rand(2, 4, *SHAPE))
    monkeypatch.setattr(byol, "augment", lambda *_, drawn=iter(views): next(drawn))
    method = byol.BYOL(SHAPE, hidden=8, projection=4, **SMALL)
    torch.nn.init.normal_(method.target[1][-1].weight)
    pairs = [
        (method.predictor(method.online(a)), method.target(b)) for a, b in (views, views[::-1])
    ]
    loss = method.losses(digit_batch(4))["prediction"]
    close(loss, sum((F.normalize(q) - F.normalize(z)).square().sum(1).mean() for q, z in pairs))
    close(loss, sum(2 + 2 * NegativeCosineSimilarity()(q, z) for q, z in pairs))
    loss.backward()
    assert all(weight.grad is None for weight in method.target.parameters())


@pytest.mark.parametrize("accumulated", [1, 2])
def test_byols_target_trails_once_a_step_and_ever_more_slowly(accumulated):
    method = byol.BYOL(SHAPE, hidden=8, projection=4, momentum=0.5, **SMALL)
    weights = [network[1][-1].weight for network in (method.online, method.target)]
    expected = weights[1].clone()
    seen = watched(method, lambda *_: weights[0].clone(), 4, accumulate_grad_batches=accumulated)
    for step, online in enumerate(seen[accumulated - 1 :: accumulated]):
        kept = 1 - 0.5 * (math.cos(math.pi * step / 4) + 1) / 2
        expected = kept * expected + (1 - kept) * online
    close(weights[1], expected)
    assert not weights[1].allclose(weights[0], atol=1e-4)
