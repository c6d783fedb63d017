"""The picture of a trained SCAE's capsules."""

import pytest
import torch
from PIL import Image

from studies.capsules import responses
from tests.helpers import train
from tests.studies.test_sweep import study


def test_a_column_shows_the_images_that_hold_its_object():
    images = torch.arange(1.0, 5).view(4, 1, 1, 1)
    presence = torch.tensor([[1, 0, 0.9], [0, 1, 0], [0.8, 0, 0], [0.1, 0.2, 0.3]])
    columns = responses(images, presence).flatten(1).T[:, :3]
    assert columns.tolist() == [[2, 1, 3], [1, 1, 0], [2, 2, 0]]


def test_the_command_draws_a_run(brief, small_root, tmp_path):
    train("--config=scae_mnist", *brief, "--trainer.max_steps=3", "--run_dir", tmp_path / "run")
    words = "capsules", "--run_dir", tmp_path / "run", "--data.root", small_root, "--out", tmp_path
    assert study(*words) is None
    assert Image.open(tmp_path / "capsules.png").width == 1000


@pytest.mark.parametrize("config", ["quickstart", "scae_pure_shapenet"])
def test_a_run_is_drawn_with_the_images_that_it_was_tested_on(
    config, request, tmp_path, monkeypatch
):
    """`make run` trains on the embedded digits, and leaves no MNIST on the disk."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "datamodules.mnist.try_download", lambda *_: pytest.fail("MNIST is fetched")
    )
    flags = ["--trainer.max_steps=2", "--data.train_size=64", "--data.val_size=16"]
    if config != "quickstart":
        flags.append(f"--data.root={request.getfixturevalue('chairs_root')}")
    train(f"--config={config}", *flags, "--model.object_sets=1", "--run_dir=run")
    assert study("capsules", "--run_dir=run", "--out=.") is None
    assert Image.open("capsules.png").width == 1000
