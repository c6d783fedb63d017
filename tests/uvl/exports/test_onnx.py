"""The exported labeller gives what the sorter does."""

import json

import numpy as np
import pytest
from PIL import Image

import uvl
from tests.folders import digit_picture, scene
from tests.helpers import train

onnxruntime = pytest.importorskip("onnxruntime")


def exported(sorter, folder):
    sorter.export_onnx(folder / "labeller.onnx")
    return onnxruntime.InferenceSession(folder / "labeller.onnx")


def as_bytes(pictures):
    return np.stack([picture.convert("RGB") for picture in pictures]).transpose(0, 3, 1, 2)


def test_a_framed_digit_is_not_cropped_again_and_a_larger_one_is(brief, tmp_path):
    train("--config=paper/kmeans_mnist", *brief, "--run_dir", tmp_path / "run")
    digits = [digit_picture(place) for place in range(120)]
    sorter = uvl.load(tmp_path / "run").update(digits[:100])
    session = exported(sorter.teach({place: f"class {place % 5}" for place in range(50)}), tmp_path)
    for size, tolerance in ((28, 28), 1e-3), ((28, 40), 0.05), ((56, 56), 0.05):
        images = as_bytes(digit.resize(size) for digit in digits[100:])
        [found] = session.run(["probabilities"], {"images": images})
        assert np.quantile(abs(found - sorter.predict_proba(images)), 0.95) < tolerance


def test_a_large_photograph_is_reduced_as_the_sorter_reduces_it(tmp_path):
    images = [scene(kind, seed) for kind in range(3) for seed in range(20)]
    sorter = uvl.Sorter(3, "paper/kmeans_mnist", overrides={"data.size": 16}).fit(images)
    answers = {place: f"class {place % 4}" for place in range(0, 60, 3)}  # so that details count
    session = exported(sorter.teach(answers), tmp_path)
    for size in (30, 20), (300, 300), (200, 450), (450, 200):
        images = as_bytes(scene(kind, 50, 300).resize(size) for kind in range(3))
        [found] = session.run(["probabilities"], {"images": images})
        np.testing.assert_allclose(found, sorter.predict_proba(images), atol=0.01)


def test_the_labeller_says_no_class_and_gives_the_levels_of_a_deep_run(tmp_path):
    def deep(kind, seed):
        return Image.fromarray(np.asarray(scene(kind, seed, 16).convert("L"), np.uint16) * 16)

    images = [deep(kind, seed) for kind in range(3) for seed in range(20)]
    sorter = uvl.Sorter(3, "paper/kmeans_mnist", overrides={"data.size": 8}).fit(images)
    session = exported(sorter.teach({0: "a", 20: "b"}), tmp_path)
    levels = json.loads(session.get_modelmeta().custom_metadata_map["levels"])
    assert levels == {"uint16": {"black": 0, "white": 4095}}

    new = [deep(kind, 99) for kind in range(3)]
    shown = np.rint(np.stack(new) * (255 / 4095)).astype(np.uint8)
    probabilities, numbers = session.run(None, {"images": shown[:, None].repeat(3, 1)})
    np.testing.assert_allclose(probabilities, sorter.predict_proba(new), atol=0.01)
    assert numbers.tolist() == [0, 1, -1]
    assert sorter.predict_names(new).tolist() == ["a", "b", ""]
