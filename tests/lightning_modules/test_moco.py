import math

import pytest
import torch
from torch.nn import functional as F

from lightning_modules.backbones import build_backbone, build_feature_maps
from lightning_modules.moco import MoCo
from tests.helpers import Digits, fit

SHAPE = 1, 28, 28


@pytest.mark.parametrize("batch_negatives", [False, True])
def test_the_loss_is_equation_1(batch_negatives):
    model = MoCo(SHAPE, queue_length=7, temperature=0.2, batch_negatives=batch_negatives)
    queries, keys = F.normalize(torch.randn(2, 5, 32), dim=2)
    expected = 0
    for query, positive in zip(queries, keys, strict=True):
        candidates = [*(keys if batch_negatives else [positive]), *model.queue]
        total = sum(math.exp(query @ key / 0.2) for key in candidates)
        expected -= math.log(math.exp(query @ positive / 0.2) / total) / 5
    assert float(F.cross_entropy(*model.contrast(queries, keys))) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("length", [0, 1, 5, 8, 13, 24])
def test_a_queue_of_any_length_holds_the_newest_keys(length):
    made = []

    class Recording(MoCo):
        def keys(self, images):
            made.insert(0, super().keys(images))
            return made[0]

    model = Recording(SHAPE, queue_length=length)
    fit(model, Digits(batch_size=8), max_steps=4)
    assert model.state_dict()["queue"].equal(torch.cat(made)[:length])


@pytest.mark.parametrize("accumulated", [1, 2])
def test_the_key_encoder_trails_the_query_encoder_once_a_step(accumulated):
    seen = []

    class Recording(MoCo):
        def on_before_optimizer_step(self, optimizer):
            encoders = self.query_encoder, self.key_encoder
            seen.append([next(encoder.parameters()).detach().clone() for encoder in encoders])

    model = Recording(SHAPE, momentum=0.75)
    fit(model, Digits(batch_size=8), max_steps=3, accumulate_grad_batches=accumulated)
    (_, earlier_key), (query, key) = seen[1:]
    assert not key.allclose(query)
    torch.testing.assert_close(key, 0.75 * earlier_key + 0.25 * query, atol=1e-7, rtol=0)
    assert all(weight.grad is None for weight in model.key_encoder.parameters())


def test_a_key_says_nothing_about_its_batch():
    model = MoCo(SHAPE)
    fit(model, Digits(batch_size=8), max_steps=2)
    model.train()
    images = torch.rand(8, *SHAPE)
    others = torch.cat([images[:1], images[1:] / 5])
    torch.testing.assert_close(model.keys(images)[0], model.keys(others)[0])
    assert not model.query_encoder(images)[0].allclose(model.query_encoder(others)[0], atol=0.01)


@pytest.mark.parametrize("backbone", ["small_cnn", "two_layer", "alexnet", "resnet18"])
@pytest.mark.parametrize("shape", [(1, 63, 63), (3, 64, 71)])
def test_every_kind_of_backbone_takes_grey_and_colour(backbone, shape):
    model = MoCo(shape, backbone, features=24)
    assert model.embed(torch.rand(2, *shape)).shape == (2, 24)


def test_the_strided_backbone_takes_every_size_from_its_stated_least():
    for height in range(15, 28):
        shape = 1, height, height + 1
        model = MoCo(shape, "strided_two_layer", features=4)
        assert model.embed(torch.rand(2, *shape)).shape == (2, 4)
    with pytest.raises(ValueError, match="15 pixels"):
        MoCo((1, 14, 28), "strided_two_layer")


def test_the_small_stem_leaves_four_cells_a_side_where_the_usual_one_leaves_one():
    assert build_feature_maps("resnet18", (3, 32, 32), ())[1] == (512, 1, 1)
    assert build_feature_maps("resnet18_cifar", (3, 32, 32), ())[1] == (512, 4, 4)
    network = build_backbone("resnet18_cifar", (3, 32, 32), 512, ())
    assert sum(weight.numel() for weight in network.parameters()) == 11_168_832
    assert network(torch.rand(2, 3, 32, 32)).min() >= 0  # the pooled maps, with no layer after
