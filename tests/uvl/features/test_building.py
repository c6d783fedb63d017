"""Which config the settings ask for, and the device that a network is trained and run on."""

import pytest
import torch

import uvl
from tests.folders import scene, write_scenes
from tests.helpers import results_of, sort
from uvl.features import building
from uvl.features.network import NetworkSettings

SCENES = [scene(kind, seed, 16) for kind in range(3) for seed in range(15)]
PIXELS = "--config=paper/kmeans_mnist", "--data.size=8"
BRIEF = {"trainer.max_steps": 2, "data.size": 16}


@pytest.mark.parametrize(
    ("keys", "config"),
    [
        (["model.second_weight"], "folder_two_pretrained"),
        (["model.integers", "data.size"], "folder_two_pretrained"),
        (["model.integers", "model.init_args.patches"], "folder_pretrained"),
        (["model.temperature"], "folder_scratch"),
        (["model.views.rotation"], "folder_scratch"),
        (["data.size", "trainer.max_steps"], None),
    ],
)
def test_a_setting_of_the_model_asks_for_the_config_that_has_it(keys, config):
    asked = building._asked_config(NetworkSettings(overrides=dict.fromkeys(keys)))
    assert asked == (config and (config, {}))


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ({"model.second_weight": "heavy"}, "second_weight.*heavy"),
        ({"model.temprature": 1}, "tempra"),
    ],
)
def test_a_mistaken_setting_is_named(overrides, named):
    with pytest.raises(ValueError, match=named):
        uvl.Sorter(3, overrides=overrides).fit(SCENES)


@pytest.fixture
def default_is_gpu(monkeypatch):
    """A GPU is the default device, but cannot be used."""
    monkeypatch.setattr(
        "uvl.training.devices.choice.prediction_device", lambda wanted: wanted or "cuda:99"
    )


@pytest.mark.parametrize("flag", ["--device=cpu", "--trainer.accelerator=cpu"])
def test_the_gpu_can_be_declined(flag, default_is_gpu, tmp_path):
    write_scenes(tmp_path / "images", [15, 15])
    sort(tmp_path / "images", tmp_path / "out", *PIXELS, flag)
    assert results_of(tmp_path / "out")["hardware"]["accelerator"] == "cpu"
    assert uvl.load(tmp_path / "out").device is None
    write_scenes(tmp_path / "images", [2], first=50)
    flags = "--from", tmp_path / "out", "--cache", tmp_path / "cache", "--device=cpu"
    sort(tmp_path / "images", tmp_path / "more", *flags)
    assert results_of(tmp_path / "more")["n_embedded"] == 2


@pytest.mark.parametrize("config", ["paper/kmeans_mnist", "folder_scratch"])
def test_a_device_that_is_none_is_named(config):
    with pytest.raises(ValueError, match="abacus"):
        uvl.Sorter(3, config, overrides=BRIEF, device="abacus").fit(SCENES)


@pytest.mark.parametrize(
    "settings",
    [
        {"config": "folder_scratch", "overrides": BRIEF},
        {"config": "paper/kmeans_mnist", "overrides": {"data.size": 8}, "head": "scan_features"},
    ],
    ids=["network", "head"],
)
def test_a_training_that_fills_the_gpu_is_repeated_on_the_cpu(settings, monkeypatch):
    asked = []

    def train(method, data, run):
        asked.append(run.trainer.get("accelerator"))
        if asked[-1] != "cpu":
            raise torch.OutOfMemoryError
        return 0

    monkeypatch.setattr(building, "train_method", train)
    with pytest.warns(UserWarning, match="GPU's memory is full"):
        assert len(uvl.Sorter(3, **settings).fit(SCENES).labels_) == len(SCENES)
    assert asked == [None, "cpu"]
