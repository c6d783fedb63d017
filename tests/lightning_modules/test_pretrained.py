"""Pretrained backbones, as small imitations, so that no test downloads one."""

import subprocess
import sys
from collections import OrderedDict
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import uvl
from datamodules.images import Batch
from lightning_modules.adapted import Adapted
from lightning_modules.backbones.integers import IntegerProducts, in_integers
from lightning_modules.both_networks import BothNetworks
from lightning_modules.pretrained import Pretrained
from lightning_modules.shared.modes import has_bfloat16_units
from tests.folders import photograph, scene, write_tiny_siglip
from tests.helpers import REPOSITORY, clusters_of, results_of, train


@pytest.mark.real_report
def test_a_run_says_that_it_was_pretrained_and_predicts_as_it_sorted(tmp_path, capsys):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    Dinov2Model(config).save_pretrained(tmp_path / "model")
    (tmp_path / "mine").mkdir()
    for index in range(15):
        photograph(index % 3).save(tmp_path / f"mine/{index:02}.png")
    train(
        "--config=pretrained", "--model.backbone", tmp_path / "model", "--clusters=3",
        "--data.root", tmp_path / "mine", "--data.size=28", "--run_dir", tmp_path / "run",
    )  # fmt: skip
    clusters = clusters_of(tmp_path / "run")
    assert (clusters, len(set(clusters))) == (clusters[:3] * 5, 3)
    assert results_of(tmp_path / "run")["method"] == "pretrained"
    assert "pretrained" in capsys.readouterr().out
    assert "pretrained" in (tmp_path / "run/report.html").read_text()
    assert uvl.load(tmp_path / "run").predict(tmp_path / "mine").tolist() == clusters


def test_an_unknown_name_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(ValueError, match="resnet19 could not be loaded"):
        Pretrained((3, 32, 32), "resnet19")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ValueError, match=r"needs timm: pip install .*\[pretrained\]"):
        Pretrained((3, 32, 32), "resnet18")


@pytest.mark.parametrize("family", ["vit", "clip", "siglip"])
def test_each_family_gets_its_own_preprocessing_and_features(family, tmp_path):
    import transformers as hf

    small = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    vision, square = small | {"image_size": 32, "patch_size": 16}, {"height": 32, "width": 32}
    towers = {"vision_config": vision, "text_config": small}
    if family == "vit":
        model, processor = hf.ViTModel(hf.ViTConfig(**vision)), hf.ViTImageProcessor(size=square)
    elif family == "clip":
        model = hf.CLIPModel(hf.CLIPConfig(**towers, projection_dim=8))
        processor = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=square)
    else:
        model, processor = (
            hf.SiglipModel(hf.SiglipConfig(**towers)),
            hf.SiglipImageProcessor(size=square),
        )
    for part in model.eval(), processor:
        part.save_pretrained(tmp_path)
    pictures = [photograph(seed, (48, 48)) for seed in range(3)]
    inputs = processor(pictures, return_tensors="pt")
    if family == "vit":
        expected = model(**inputs).last_hidden_state[:, 0]
    else:
        expected = model.get_image_features(**inputs).pooler_output
    found = Pretrained((3, 48, 48), str(tmp_path)).embed_all(
        np.stack(pictures).transpose(0, 3, 1, 2)
    )
    torch.testing.assert_close(found, expected, atol=0.03, rtol=0)


SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
VISION = SMALL | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def saved(model, folder):
    model.eval().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"image_mean": [0], "image_std": [1]}')
    return str(folder)


def test_mae_sees_every_patch_and_always_gives_the_same(tmp_path):
    from transformers import ViTMAEConfig, ViTMAEModel

    model, images = ViTMAEModel(ViTMAEConfig(**VISION)), torch.rand(2, 3, 32, 32)
    method = Pretrained((3, 32, 32), saved(model, tmp_path))
    assert method.embed(images).equal(method.embed(images))
    model.config.mask_ratio = 0.0
    torch.testing.assert_close(method.embed(images), model(images).last_hidden_state[:, 0])


@pytest.mark.parametrize(
    ("kind", "output"),
    [("CLIPVisionModel", "pooler_output"), ("CLIPVisionModelWithProjection", "image_embeds")],
)
def test_clips_vision_half_gives_its_own_features(kind, output, tmp_path):
    import transformers

    model = getattr(transformers, kind)(transformers.CLIPVisionConfig(**VISION))
    method, images = Pretrained((3, 32, 32), saved(model, tmp_path)), torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(method.embed(images), model(images)[output])


def test_missing_weights_are_an_error(tmp_path):
    from transformers import ViTConfig, ViTModel

    model = ViTModel(ViTConfig(**VISION))
    model.config.num_hidden_layers = 2
    with pytest.raises(ValueError, match=r"lack \d+ of its weights"):
        Pretrained((3, 32, 32), saved(model, tmp_path))


def test_missing_weights_of_a_timm_model_are_an_error(tmp_path, monkeypatch):
    import timm
    from safetensors.torch import save_file

    weights, file = timm.create_model("test_resnet").state_dict(), tmp_path / "model.safetensors"
    monkeypatch.setattr("lightning_modules.backbones.pretrained._timm_file", lambda name: file)
    save_file(weights, file)
    loaded = Pretrained((3, 32, 32), "test_resnet.r160_in1k").network
    assert loaded.layer1[0].conv1.weight.equal(weights.pop("layer1.0.conv1.weight"))
    save_file(weights, file)
    with pytest.raises(ValueError, match="could not be loaded"):
        Pretrained((3, 32, 32), "test_resnet.r160_in1k")


def test_a_digest_depends_on_the_weights_and_not_on_their_names_or_order():
    first, second, third = (nn.Conv2d(3, 3, 1) for _ in range(3))
    layers = {"a": first, "b": second}, {"y": second, "x": first}, {"a": first, "b": third}
    own, renamed, other = (
        Pretrained((3, 8, 8), nn.Sequential(OrderedDict(named))).pretrained_identity
        for named in layers
    )
    assert own == renamed != other


def test_both_networks_opens_after_its_frozen_weights_were_renamed(tmp_path):
    from transformers import ViTConfig, ViTModel

    folder, images = saved(ViTModel(ViTConfig(**VISION)), tmp_path), torch.rand(2, 3, 32, 32)
    stored, opened = (BothNetworks((3, 32, 32), pretrained=folder) for _ in range(2))
    weights = stored.state_dict()
    opened.load_state_dict({k.replace("frozen.network", "frozen.old"): weights[k] for k in weights})
    assert opened.embed_all(images).equal(stored.embed_all(images))
    assert opened.pretrained_identity == Pretrained((3, 32, 32), folder).pretrained_identity


def test_arms_bfloat16_flag_is_not_taken_for_fast_units(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True, "neon": True})
    assert not has_bfloat16_units()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    assert has_bfloat16_units()


def test_integer_products_are_nearly_the_plain_ones(tmp_path):
    method, images = (
        Pretrained((3, 32, 32), str(write_tiny_siglip(tmp_path, patch_size=8))),
        torch.rand(8, 3, 32, 32),
    )
    plain = method.embed_all(images)
    with IntegerProducts():
        rounded = method.embed_all(images)
    assert 0 < (rounded - plain).norm() < 0.05 * (plain - plain.mean(0)).norm()


def test_a_token_of_huge_values_spoils_no_other():
    tokens, layer = torch.randn(1, 5, 64), nn.Linear(64, 16).requires_grad_(False)
    tokens[0, 0] *= 1000
    tokens[0, 1] = 0
    with IntegerProducts():
        rounded = nn.functional.gelu(layer(tokens), approximate="tanh")
    plain = nn.functional.gelu(layer(tokens), approximate="tanh")
    torch.testing.assert_close(rounded[0, 1:], plain[0, 1:], atol=0.03, rtol=0)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_channel_of_huge_values_spoils_no_other_and_no_sum_overflows(threads, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    tokens, layer = torch.randn(2, 5, 64), nn.Linear(64, 16, bias=False).requires_grad_(False)
    tokens[0, :, 0], layer.weight[:, 0] = 200, 0
    tokens[1], layer.weight[0] = (
        torch.eye(32)[0].repeat(2),
        torch.eye(32)[0].repeat(2),
    )  # all levels are the highest
    rounded = in_integers(layer, tokens.split(1))
    assert rounded[1, :, 0].tolist() == pytest.approx([2] * 5)
    assert (rounded - layer(tokens))[0, :, 1:].std() < 0.25


def test_the_runtime_keeps_no_identifier_of_the_machine(tmp_path):
    script = "import lightning_modules.backbones.integers as module; module._gelu()"
    environment = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PATH": ""}
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, env=environment, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))


def test_adapting_trains_the_last_blocks_alone_and_its_result_predicts(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2)
    Dinov2Model(config).save_pretrained(tmp_path / "model")
    images = [scene(kind, seed) for kind in range(3) for seed in range(16)]
    settings = {"model.blocks": 1, "data.size": 28, "trainer.max_steps": 30}
    settings["model.optimisation.learning_rate"] = 3e-3
    backbone = str(tmp_path / "model")
    sorter = uvl.Sorter(3, "folder_adapted", backbone=backbone, overrides=settings).fit(images)
    adapted = sorter._model.network.method
    fresh = Adapted((3, 28, 28), backbone, views=adapted.views)
    changed = {
        k for k, v in fresh.state_dict().items() if not torch.equal(v, adapted.state_dict()[k])
    }
    assert changed
    assert all(".layer.1." in name for name in changed)
    pixels = torch.tensor(np.stack([image.resize((28, 28)) for image in images])).permute(
        0, 3, 1, 2
    )
    before, after = (
        method.losses(Batch(pixels, torch.arange(48)))["info_nce"] for method in (fresh, adapted)
    )
    assert after < before
    sorter.save(tmp_path / "out")
    assert uvl.load(tmp_path / "out").predict(images).tolist() == sorter.labels_.tolist()
