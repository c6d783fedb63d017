"""Digits at random places, which are warped for scoring."""

import numpy as np
import pytest

from datamodules.moved_digits import MovedDigits, moved
from tests.helpers import REPOSITORY, results_of, train
from tests.test_docs import run_snippets


def moments(images):
    """Each image's ink, and the angle of its longest axis in degrees."""
    ink = images[:, 0].astype(float)
    y, x = np.indices(ink.shape[1:])
    x, y = (place - np.average(place + 0 * ink, (1, 2), ink, keepdims=True) for place in (x, y))
    xx, yy, xy = ((ink * a * b).sum((1, 2)) for a, b in ((x, x), (y, y), (x, y)))
    return ink.sum((1, 2)), np.degrees(np.arctan2(2 * xy, xx - yy) / 2)


def test_warps_stay_within_their_limits_and_an_angle_is_exact():
    bars = np.zeros((300, 1, 28, 28), np.uint8)
    bars[..., 13:15, 4:24] = 255
    ink, angles = moments(moved(bars, seed=0))
    assert 18 < abs(angles).max() < 21
    assert 0.6 < (ink / bars[0].sum()).min() < 0.75 < 1.3 < (ink / bars[0].sum()).max() < 1.5
    angles = moments(moved(bars, seed=0, angle=45))[1]
    assert abs(angles) == pytest.approx(45, abs=0.5)
    assert 0.4 < (angles > 0).mean() < 0.6


def test_training_digits_are_only_placed_and_always_alike(small_root):
    first, second = (
        MovedDigits(small_root, val_size=50, angle=angle).splits for angle in (None, 0)
    )
    assert np.array_equal(first.train.images, second.train.images)
    assert len({image.nonzero()[1].min() for image in first.train.images}) > 12
    plain = MovedDigits(small_root, val_size=50).load()[1]
    assert np.array_equal(second.test.images.sum((1, 2, 3)), plain.images.sum((1, 2, 3)))
    assert not np.array_equal(first.test.images, second.test.images)


def test_a_run_is_scored_at_another_angle_without_training(brief, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--config=scae_affine_mnist", *brief, "--model.object_sets=1"
    train(*flags, f"--run_dir={tmp_path}/runs/moved")
    assert "val/objects_in_use" in (tmp_path / "runs/moved/metrics.csv").read_text()
    assert run_snippets(REPOSITORY / "docs/scae.md")["parse"].votes.shape == (8, 40, 24, 2, 3)
    again = f"--ckpt_path={tmp_path}/runs/moved/checkpoints/last.ckpt", "--evaluate_only=true"
    train(*flags, *again, f"--run_dir={tmp_path}/turned", "--data.angle=60")
    assert results_of(tmp_path / "turned")["dataset_details"] == {"angle": 60}
    assert (
        results_of(tmp_path / "turned")["digests"]["weights"]
        == results_of(tmp_path / "runs/moved")["digests"]["weights"]
    )
