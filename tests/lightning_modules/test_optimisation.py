"""The optimisers and the schedules that configs choose from."""

import math

import pytest
import torch

from lightning_modules.optimisation import LARS, Optimisation
from lightning_modules.simclr import SimCLR
from tests.lightning_modules.helpers import SHAPE, SMALL, close, watched


def test_lars_scales_and_decays_the_matrices_alone():
    layer = torch.nn.Linear(4, 3)
    optimiser = LARS(layer.parameters(), {"lr": 30, "momentum": 0.9, "weight_decay": 0.1})
    (w, b), of_w, of_b = (tensor.detach().clone() for tensor in layer.parameters()), 0, 0
    for _ in range(3):
        layer.weight.grad, layer.bias.grad = torch.randn(3, 4), torch.randn(3)
        optimiser.step()
        decayed = layer.weight.grad + 0.1 * w
        of_w = 0.9 * of_w + 0.001 * w.norm() / decayed.norm() * decayed
        of_b = 0.9 * of_b + layer.bias.grad
        w, b = w - 30 * of_w, b - 30 * of_b
    close(layer.weight, w)
    close(layer.bias, b)


def test_without_a_warm_up_the_schedule_is_a_cosine():
    method = SimCLR(SHAPE, optimisation=Optimisation("lars", 2, warm_up=0), **SMALL)
    rates = watched(method, lambda trainer, _: trainer.optimizers[0].param_groups[0]["lr"], 4)
    assert rates[:3] == pytest.approx([1 + math.cos(math.pi * (n + 1.5) / 4) for n in range(3)])
    assert Optimisation(warm_up=0).share_of_rate(0, 1000) == pytest.approx(1, abs=1e-5)


def test_one_cycle_rises_then_falls_and_an_endless_run_keeps_its_rate():
    shares = [Optimisation().share_of_rate(step, 100) for step in range(100)]
    assert shares[:16] == sorted(shares[:16])
    assert shares[15:] == sorted(shares[15:], reverse=True)
    assert [shares[0], shares[15], shares[-1]] == pytest.approx([0, 1, 0], abs=0.04)
    assert Optimisation().share_of_rate(7, math.inf) == 1


@pytest.mark.parametrize(("weight_decay", "same"), [(0, True), (0.1, False)])
def test_lars_is_timms_only_without_weight_decay(weight_decay, same):
    """timm adds the norms of the gradient and the decay; SimCLR and BYOL take their sum's norm."""
    timm_lars = pytest.importorskip("timm.optim").Lars
    ours, gradient = torch.randn(2, 3, 4)
    theirs, settings = ours.clone(), {"lr": 30, "momentum": 0.9, "weight_decay": weight_decay}
    ours.grad, theirs.grad = gradient.clone(), gradient.clone()
    LARS([ours], settings).step()
    timm_lars([theirs], always_adapt=True, **settings).step()
    assert ours.allclose(theirs, atol=1e-5) == same
