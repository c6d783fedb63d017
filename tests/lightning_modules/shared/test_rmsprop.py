"""RMSprop against TensorFlow's update rule."""

import math

import pytest
import torch

from lightning_modules.shared.rmsprop import LARGE, TensorFlowRMSprop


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
