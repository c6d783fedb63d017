"""The part encoder's convolutions with fewer products, against PyTorch's own."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from lightning_modules.scae import SCAE
from lightning_modules.scae.settings import PartSettings
from tests.helpers import digit_batch


def encoder_of(shape, strides=(2, 2, 1, 1), width=5, fused=True, **settings):
    settings = PartSettings((width,) * len(strides), strides, **settings)
    return SCAE(shape, parts=3, objects=2, part_capsules=settings, fused=fused).part_encoder


def digits(count):
    return F.pad(digit_batch(count).images / 255, [6] * 4)


def specks(*shape):
    return torch.randn(shape) * (torch.rand(shape) < 0.002)


IMAGES = {
    "digits": lambda: digits(6),
    "black": lambda: torch.zeros(2, 1, 40, 40),
    "no black": lambda: torch.rand(2, 3, 37, 33),
    "colour specks": lambda: specks(4, 3, 31, 42),
}


@pytest.mark.parametrize("images", IMAGES)
@pytest.mark.parametrize("strides", [(2, 2, 1, 1), (1, 2, 2), (3, 1), (2,), (4, 1, 1, 1)], ids=str)
def test_parts_and_gradients_are_those_of_the_plain_layers(images, strides):
    images = IMAGES[images]().double()
    encoder, found = encoder_of(images.shape[1:], strides).double(), []
    for encoder.fused in True, False:
        parts = encoder(images, 0)
        loss = sum(tensor.sin().sum() for tensor in vars(parts).values())
        found.append([vars(parts), torch.autograd.grad(loss, list(encoder.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("autocast", "error"), [(False, 1e-4), (True, 0.03)])
def test_rounding_stays_small_at_the_published_size(autocast, error):
    encoder, images = encoder_of((1, 40, 40), width=128), digits(4)
    with torch.autocast("cpu", enabled=autocast):
        ours = encoder(images, 0).features
    encoder.fused = False
    exact = encoder.double()(images.double(), 0).features
    assert (ours - exact).norm() < error * exact.norm()


def test_digits_take_half_the_products():
    counts = []
    for fused in True, False:
        with FlopCounterMode(display=False) as counter:
            encoder_of((1, 40, 40), width=128, fused=fused)(digits(32), 0)
        counts.append(counter.get_total_flops())
    assert counts[0] < 0.5 * counts[1]


@pytest.mark.parametrize("settings", [{"padding": 1}, {"batch_norm": True}], ids=str)
def test_other_layers_run_as_they_are(settings):
    encoder, ran = encoder_of((1, 40, 40), **settings), []
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(lambda layer, *_: ran.append(layer))
    encoder(digits(2), 0)
    assert len(ran) == 4


def test_a_saliency_map_reaches_black_pixels():
    images = torch.zeros(1, 1, 40, 40, requires_grad=True)
    encoder_of((1, 40, 40), width=16)(images, 0).features.sum().backward()
    assert images.grad.any()
