"""A collapse is named with its likely cause, and so are settings that spoil photographs."""

import numpy as np
import pytest
import torch

from clustering.collapse import collapse_message
from tests.folders import photograph, write_digits
from tests.helpers import real_digits
from uvl.training.command import Command


@pytest.mark.parametrize("learns", [False, True])
@pytest.mark.parametrize(
    ("spread", "sizes", "symptom", "cause"),
    [
        (0, [50, 50], "the same features", "another config"),
        (1, [97, 2, 1], "holds 97%", "few odd images"),
        (1, [60, 40, 0, 0], "2 of 4 clusters are empty", "fewer clusters"),
    ],
)
def test_the_cause_suits_the_method_and_the_images(spread, sizes, symptom, cause, learns):
    features, images = 1 + spread * torch.randn(100, 4), real_digits()[1].images[:100]
    message = collapse_message(features, np.array(sizes), images, learns)
    assert symptom in message
    assert ("learning rate" in message, cause in message) == (learns, not learns)
    of_dark_images = collapse_message(features, np.array(sizes), images // 16, learns)
    assert "very dark" in of_dark_images
    assert "learning rate" not in of_dark_images


def test_uneven_clusters_are_no_collapse():
    images = real_digits()[1].images[:100]
    assert collapse_message(torch.randn(100, 4), np.array([90, 10, 0]), images, True) is None


@pytest.mark.parametrize(
    ("config", "photographs", "advice"),
    [
        ("moco_mnist", True, "--model.views.clutter 0 --model.views.stroke_threshold null"),
        ("kmeans_mnist", True, "--model.deskew false"),
        ("moco_mnist", False, ""),
        ("image_folder", True, ""),
    ],
)
def test_settings_for_handwriting_are_named(config, photographs, advice, tmp_path, capsys):
    root = write_digits(tmp_path / "mine", 20)
    for index in range(20 * photographs):
        photograph(index).save(root / f"{index:04}.png")

    def warned(name, *flags):
        data = "--data=datamodules.image_folder.ImageFolder", f"--data.root={root}"
        flags = *flags, "--evaluation.final_only=[]", f"--run_dir={tmp_path / name}"
        Command([f"--config={config}", *data, *flags]).prepare().folder.release()
        return capsys.readouterr().err

    warning = warned("first")
    assert (advice in warning, "handwriting" in warning) == (True, bool(advice))
    if advice:
        assert "handwriting" not in warned("advised", *advice.split())
