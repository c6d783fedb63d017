"""The features are chosen by how clearly they part the folder."""

import numpy as np
import pytest
import yaml
from PIL import ImageFilter

import uvl
from lightning_modules.two_pretrained import TwoPretrained
from tests.folders import digit_picture, scene, write_tiny_dinov2, write_tiny_siglip
from tests.helpers import CONFIGS, results_of
from uvl.features import choice, embedding
from uvl.features.building import temperature_for

SCENES = [scene(kind, seed) for kind in range(3) for seed in range(15)]
DIGITS = [digit_picture(place) for place in range(60)]


def groups(noise, seed=0):
    generator = np.random.default_rng(seed)
    centres = generator.normal(size=(12, 32)).repeat(20, 0)
    return (centres + generator.normal(0, noise, centres.shape)).astype(np.float32)


def test_clarity_falls_as_groups_blur():
    clear, blurred, none = (choice.clarity(groups(noise)) for noise in (0.3, 1.5, 30))
    assert 1 >= clear > blurred > none > 0


def test_the_clearer_network_weighs_more_whatever_its_scale():
    assert choice.weigh(groups(0.3), groups(3, seed=1)) == (0, 0)
    assert choice.weigh(groups(3), groups(0.3, seed=1))[0] > 1
    assert choice.weigh(groups(1), 10 * groups(1)) == pytest.approx((1, 0.1), abs=0.01)


@pytest.mark.parametrize(("images", "temperature"), [(40, 0.3), (5000, 0.65), (20_000, 1)])
def test_a_larger_folder_trains_at_a_higher_temperature(images, temperature):
    assert temperature_for(images) == temperature


@pytest.fixture
def imitations(tmp_path, monkeypatch):
    """In place of the two networks that the default config names."""
    config = yaml.safe_load((CONFIGS / f"{choice.TWO_PRETRAINED}.yaml").read_text())
    networks = write_tiny_siglip(tmp_path / "first"), write_tiny_dinov2(tmp_path / "second")
    config["model"]["init_args"] |= {"backbone": str(networks[0]), "second": str(networks[1])}
    config["model"]["init_args"]["second_side"] = config["data"]["init_args"]["size"] = 28
    (tmp_path / "two.yaml").write_text(yaml.safe_dump(config))
    for module in choice, uvl.features.building:
        monkeypatch.setattr(module, "TWO_PRETRAINED", str(tmp_path / "two.yaml"))


def test_photographs_get_both_networks_and_none_is_embedded_twice(
    imitations, tmp_path, monkeypatch
):
    embedded, usual = [], embedding._Job._fill
    monkeypatch.setattr(choice, "SAMPLE", 30)
    monkeypatch.setattr(choice, "LIGHTEST", 0)
    monkeypatch.setattr(
        embedding._Job,
        "_fill",
        lambda job, cache, pictures: [embedded.extend(pictures), usual(job, cache, pictures)],
    )
    sorter = uvl.Sorter(3).fit(SCENES)
    assert sorted(embedded) == sorted([*range(len(SCENES))] * 2)
    assert [len(set(kind)) for kind in sorter.labels_.reshape(3, -1)] == [1, 1, 1]
    sorter.save(tmp_path / "out")
    assert "clarity" in results_of(tmp_path / "out")["features_choice"]
    opened = uvl.load(tmp_path / "out")
    assert isinstance(opened._model.network.method, TwoPretrained)
    stored = np.load(tmp_path / "out/embeddings.npy")
    np.testing.assert_allclose(opened.transform(SCENES), stored, atol=0.02)


@pytest.mark.parametrize(
    ("images", "clarity", "method"),
    [
        (DIGITS, 0.25, "two-pretrained"),
        (DIGITS, 0.3, "neighbour-contrast"),
        ([digit.filter(ImageFilter.MaxFilter(7)) for digit in DIGITS], 0.3, "two-pretrained"),
    ],
    ids=["strokes, barely", "strokes", "solid shapes"],
)
def test_a_trained_network_must_be_clearly_better(images, clarity, method, imitations, monkeypatch):
    features = 24  # which tells the trained network's from the others
    monkeypatch.setattr(
        choice, "clarity", lambda rows: clarity if rows.shape[1] == features else 0.2
    )
    usual = uvl.features.building._candidate

    def narrow(wanted, source, name, settings):
        own = {"model.features": features} if name == choice.SCRATCH else {}
        return usual(wanted, source, name, {**settings, **own})

    monkeypatch.setattr(uvl.features.building, "_candidate", narrow)
    sorter = uvl.Sorter(3, overrides={"trainer.max_steps": 2}).fit(images)
    assert sorter._model.record["method"] == method


def test_a_setting_of_one_config_asks_for_that_one():
    overrides = {"model.temperature": 0.5, "trainer.max_steps": 2}
    assert uvl.Sorter(3, overrides=overrides).fit(SCENES).config_ == choice.SCRATCH
