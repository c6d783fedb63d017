"""Which network the settings ask for or the folder calls for, and the device that it runs on."""

import numpy as np
import pytest
import torch
from PIL import ImageFilter

import uvl
from lightning_modules.two_pretrained import TwoPretrained
from tests.folders import digit_picture, scene, write_scenes, write_tiny_pair
from tests.helpers import results_of, sort
from uvl.features import building, embedding
from uvl.features.building import temperature_for
from uvl.features.network import NetworkSettings

SCENES = [scene(kind, seed, 16) for kind in range(3) for seed in range(15)]
PIXELS = "--config=paper/kmeans_mnist", "--data.size=8"
BRIEF = {"trainer.max_steps": 2, "data.size": 16}

PHOTOGRAPHS = [scene(kind, seed) for kind in range(3) for seed in range(15)]
DIGITS = [digit_picture(place) for place in range(60)]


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


def groups(noise, seed=0):
    generator = np.random.default_rng(seed)
    centres = generator.normal(size=(12, 32)).repeat(20, 0)
    return (centres + generator.normal(0, noise, centres.shape)).astype(np.float32)


def test_clarity_falls_as_groups_blur():
    clear, blurred, none = (building.clarity(groups(noise)) for noise in (0.3, 1.5, 30))
    assert 1 >= clear > blurred > none > 0


def test_the_clearer_network_weighs_more_whatever_its_scale():
    assert building.weigh(groups(0.3), groups(3, seed=1))[0] == building.LIGHTEST
    assert building.weigh(groups(3), groups(0.3, seed=1))[0] > 1
    assert building.weigh(groups(1), 10 * groups(1)) == pytest.approx((1, 0.1), abs=0.01)


@pytest.mark.parametrize(("images", "temperature"), [(40, 0.3), (5000, 0.65), (20_000, 1)])
def test_a_larger_folder_trains_at_a_higher_temperature(images, temperature):
    assert temperature_for(images) == temperature


@pytest.fixture
def imitations(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "TWO_PRETRAINED", str(write_tiny_pair(tmp_path)))


def test_photographs_get_both_networks_and_none_is_embedded_twice(
    imitations, tmp_path, monkeypatch
):
    embedded, usual = [], embedding.run_blocks
    monkeypatch.setattr(building, "SAMPLE", 30)

    def counting(network, blocks):
        for features in usual(network, blocks):
            embedded.append(len(features))
            yield features

    monkeypatch.setattr(embedding, "run_blocks", counting)
    sorter = uvl.Sorter(3).fit(PHOTOGRAPHS)
    assert sum(embedded) == 2 * len(PHOTOGRAPHS)
    assert [len(set(kind)) for kind in sorter.labels_.reshape(3, -1)] == [1, 1, 1]
    sorter.save(tmp_path / "out")
    assert "clarity" in results_of(tmp_path / "out")["features_choice"]
    opened = uvl.load(tmp_path / "out")
    assert isinstance(opened._model.network.method, TwoPretrained)
    stored = np.load(tmp_path / "out/embeddings.npy")
    np.testing.assert_allclose(opened.transform(PHOTOGRAPHS), stored, atol=0.02)


@pytest.mark.parametrize(
    ("images", "clarity", "method"),
    [
        (DIGITS, 0.19, "two-pretrained"),
        (DIGITS, 0.3, "neighbour-contrast"),
        ([digit.filter(ImageFilter.MaxFilter(7)) for digit in DIGITS], 0.3, "two-pretrained"),
    ],
    ids=["strokes, less clear", "strokes", "solid shapes"],
)
def test_a_trained_network_must_be_clearer_and_on_solid_shapes_far_clearer(
    images, clarity, method, imitations, monkeypatch
):
    features = 24  # which tells the trained network's from the others
    monkeypatch.setattr(
        building, "clarity", lambda rows: clarity if rows.shape[1] == features else 0.2
    )
    usual = building._build

    def narrow(wanted, source, name, settings):
        own = {"model.features": features} if name == building.SCRATCH else {}
        return usual(wanted, source, name, {**settings, **own})

    monkeypatch.setattr(building, "_build", narrow)
    sorter = uvl.Sorter(3, overrides={"trainer.max_steps": 2}).fit(images)
    assert sorter._model.record["method"] == method


def test_a_setting_of_one_config_asks_for_that_one():
    overrides = {"model.temperature": 0.5, "trainer.max_steps": 2}
    assert uvl.Sorter(3, overrides=overrides).fit(PHOTOGRAPHS).config_ == building.SCRATCH
