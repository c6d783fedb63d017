"""Pretrained backbones, as small imitations, so that no test downloads one."""

import sys

import pytest
import torch

from experiment.saved_run import load_run
from lightning_modules.pretrained import Pretrained
from tests.folders import photograph
from tests.helpers import clusters_of, results_of, train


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
    assert load_run(tmp_path / "run").predict(tmp_path / "mine").clusters.tolist() == clusters


@pytest.mark.parametrize("name", ["test_resnet", "timm/test_vit"])
def test_a_timm_model_gets_the_inputs_that_it_expects(name, monkeypatch):
    import timm

    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **rest: create(name, **rest))
    method = Pretrained((1, 160, 160), name)
    grey, inputs = torch.rand(2, 1, 160, 160), method.network.pretrained_cfg
    mean, std = (torch.tensor(inputs[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = method.network((grey.repeat(1, 3, 1, 1) - mean) / std)
    torch.testing.assert_close(method.embed(grey), expected)
    assert method.embed(torch.rand(2, 3, 40, 40)).shape == expected.shape
    assert not method.learns


def test_an_unknown_name_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(ValueError, match="resnet19 could not be loaded"):
        Pretrained((3, 32, 32), "resnet19")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ValueError, match=r"needs timm: pip install .*\[pretrained\]"):
        Pretrained((3, 32, 32), "resnet18")
