"""A name loads the weights that it names. Small imitations stand in for those of the libraries."""

import copy

import pytest
import timm
import torch
import torchvision
import transformers
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

from lightning_modules.backbones import build_feature_maps
from lightning_modules.backbones.loaded import IMAGENET_MEAN, IMAGENET_STD
from lightning_modules.backbones.pretrained import names_weights, trained_side, weights_to_follow
from lightning_modules.moco import MoCo
from lightning_modules.pretrained import Pretrained
from lightning_modules.simclr import SimCLR

TAGGED, SQUEEZENET = "test_resnet.r160_in1k", "torchvision/squeezenet1_1"
COLOUR, GREY = (3, 32, 32), (1, 32, 32)


def normalised(images, mean=IMAGENET_MEAN, std=IMAGENET_STD):
    return torchvision.transforms.Normalize(mean, std)(images.expand(-1, 3, -1, -1))


def timm_inputs(model, images):
    return normalised(images, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])


@pytest.fixture
def published(monkeypatch, tmp_path):
    """Gives the model whose weights a name then fetches."""

    def publish(name):
        if name.startswith("torchvision/"):
            model = torchvision.models.get_model(name.removeprefix("torchvision/"))
            weights = model.state_dict()
            monkeypatch.setattr(
                "torchvision.models.WeightsEnum.get_state_dict", lambda *_, **__: weights
            )
        else:
            model = timm.create_model(name.removeprefix("timm/"))
            save_file(model.state_dict(), file := tmp_path / "model.safetensors")
            monkeypatch.setattr("lightning_modules.backbones.pretrained.hub_file", lambda *_: file)
        return model.eval()

    return publish


def test_what_names_weights():
    bare = "resnet18", "timm/resnet18", "small_cnn", "resnet18_cifar", nn.Flatten()
    named = "resnet18.a1_in1k", "timm/resnet18.a1_in1k", "torchvision/resnet18", "owner/model"
    assert not any(map(names_weights, bare))
    assert all(map(names_weights, named))


@pytest.mark.parametrize("name", [TAGGED, SQUEEZENET])
def test_a_method_that_trains_starts_from_the_named_weights(name, published):
    model, images = published(name), torch.rand(2, *COLOUR)
    maps = build_feature_maps(name, COLOUR, ())[0]
    assert all(layer.training for layer in maps.modules())
    if name == TAGGED:
        expected = model.forward_features(timm_inputs(model, images))
    else:
        expected = model.features(normalised(images))
    torch.testing.assert_close(maps.eval()(images), expected)


def test_a_folder_of_transformers_trains_and_opens_without_its_weights(tmp_path):
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    model, images = transformers.Dinov2Model(config).eval(), torch.rand(2, *COLOUR)
    model.save_pretrained(tmp_path)
    maps = build_feature_maps(str(tmp_path), COLOUR, ())[0]
    assert all(layer.training for layer in maps.modules())
    found = maps.eval()(images)
    torch.testing.assert_close(found.flatten(1), model(normalised(images)).pooler_output)
    found.sum().backward()  # several devices refuse a parameter that gets no gradient
    assert all(weight.grad is not None for weight in maps.parameters() if weight.requires_grad)

    (tmp_path / "model.safetensors").unlink()
    with weights_to_follow():
        opened = build_feature_maps(str(tmp_path), COLOUR, ())[0].eval()
    opened.load_state_dict(maps.state_dict())
    torch.testing.assert_close(opened(images), found)


@pytest.mark.parametrize(("name", "bare"), [(TAGGED, "test_resnet"), (SQUEEZENET, "squeezenet1_1")])
def test_a_run_that_had_random_weights_under_such_a_name_predicts_as_before(name, bare):
    before, images = SimCLR(GREY, bare), torch.rand(2, *GREY)
    with weights_to_follow():
        opened = SimCLR(GREY, name)
    opened.load_state_dict(before.state_dict(), strict=True)
    assert opened.embed_all(images).equal(before.embed_all(images))
    assert list(opened.state_dict()) == list(before.state_dict())


@pytest.mark.parametrize(
    "name", ["resnet18", "resnet18_cifar", "squeezenet1_1", "regnet_x_400mf", "timm/test_resnet"]
)
def test_the_library_loads_an_exported_backbone_and_gives_the_same_maps(name):
    method, images = MoCo(GREY, name), torch.rand(2, *GREY)
    with torch.no_grad():  # unlike the trailing copy, and with no block that adds nothing
        for parameter in method.query_encoder.parameters():
            parameter.add_(0.01 * torch.randn_like(parameter))
    if name.startswith("timm/"):
        model = timm.create_model(name.removeprefix("timm/"))
    else:
        model = torchvision.models.get_model(name.removesuffix("_cifar"))
    if name.endswith("_cifar"):
        model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    model.load_state_dict(method.backbone_state_dict(), strict=True)

    def last_maps(network, images):
        seen = []
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]
        last = layers[-2 if network is model and name == "squeezenet1_1" else -1]
        last.register_forward_hook(lambda *call: seen.append(call[2].clone()))
        network.eval()(images)
        return seen[0]

    ours, theirs = (
        last_maps(method.query_encoder, images),
        last_maps(model, images.repeat(1, 3, 1, 1)),
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * ours.abs().max().item())


def test_an_exported_grey_stem_takes_the_librarys_normalisation(published):
    model, images = copy.deepcopy(published("test_resnet.r160_in1k")), torch.rand(2, *GREY)
    method = SimCLR(GREY, TAGGED).eval()
    maps, mean, std = method.encoder[0], [0.2, 0.4, 0.9], [0.1, 0.3, 0.8]
    maps.mean, maps.std = (torch.tensor(values).view(3, 1, 1) for values in (mean, std))
    model.load_state_dict(method.backbone_state_dict())
    torch.testing.assert_close(model.forward_features(normalised(images, mean, std)), maps(images))


@pytest.mark.parametrize("backbone", ["small_cnn", nn.Conv2d(1, 4, 3)])
def test_another_backbone_cannot_be_exported(backbone):
    with pytest.raises(ValueError, match="name of torchvision or timm"):
        SimCLR(GREY, backbone).backbone_state_dict()


@pytest.mark.parametrize(
    ("name", "side"), [("test_resnet", 160), ("timm/test_vit", 160), (SQUEEZENET, 224)]
)
def test_a_frozen_network_sees_the_size_that_it_was_trained_at(name, side, published):
    model, grey = published(name), torch.rand(2, 1, 40, 40)

    def features(images):
        if name == SQUEEZENET:
            return model.features(normalised(images)).mean((2, 3))
        return model.forward_head(model.forward_features(timm_inputs(model, images)), True)

    assert trained_side(name) == side
    method = Pretrained((1, 40, 40), name)
    enlarged = F.interpolate(grey, side, mode="bilinear", antialias=True)
    torch.testing.assert_close(method.embed(grey), features(enlarged))
    assert not method.learns
    if "vit" not in name:  # as the configs of stored runs say
        as_stored = Pretrained((1, 40, 40), name, side=None)
        torch.testing.assert_close(as_stored.embed(grey), features(grey))
