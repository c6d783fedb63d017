"""What several methods share: agreement of views, neighbours, and the optimisers."""

import itertools
import math

import pytest
import torch
from torch.nn import functional as F

from clustering.neighbours.pairing import nearest_in_pools
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.contrast import paired_info_nce, paired_mutual_information
from lightning_modules.shared.rmsprop import LARGE, TensorFlowRMSprop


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


def test_a_neighbour_is_the_most_similar_other_row_of_its_pool():
    features = torch.randn(700, 4)
    similarity = F.cosine_similarity(features[:, None], features, dim=2).fill_diagonal_(-2)
    assert nearest_in_pools(features, pool=1000).equal(similarity.argmax(1))
    among_ten = similarity[range(700), nearest_in_pools(features, pool=10)]
    assert among_ten.min() > -2
    assert 0.4 < among_ten.mean() < similarity.amax(1).mean()


@pytest.mark.parametrize("size", [1, LARGE])
def test_rmsprop_is_tensorflows(size):
    weight = torch.full([size], 2.0, requires_grad=True)
    optimiser = TensorFlowRMSprop(
        [weight], {"lr": 0.1, "momentum": 0.9, "eps": 0.5, "weight_decay": 1}
    )
    expected, mean_square, velocity = 2.0, 1.0, 0.0
    for _ in range(5):
        optimiser.zero_grad()
        (weight.square().sum() / 2).backward()
        optimiser.step()
        mean_square = 0.9 * mean_square + 0.1 * (2 * expected) ** 2
        velocity = 0.9 * velocity + 0.1 * 2 * expected / math.sqrt(mean_square + 0.5)
        expected -= velocity
    torch.testing.assert_close(weight, torch.full([size], expected))


def test_one_cycle_rises_then_falls_and_an_endless_run_keeps_its_rate():
    shares = [Optimisation().share_of_rate(step, 100) for step in range(100)]
    assert shares[:16] == sorted(shares[:16])
    assert shares[15:] == sorted(shares[15:], reverse=True)
    assert [shares[0], shares[15], shares[-1]] == pytest.approx([0, 1, 0], abs=0.04)
    assert Optimisation().share_of_rate(7, math.inf) == 1
