"""The number of clusters is found without labels, and the run says why."""

import numpy as np
import pytest
import torch

from clustering.count import choose_count, middle_count
from clustering.kmeans import KMeans
from tests.folders import photograph
from tests.helpers import clusters_of, results_of, train


@pytest.mark.parametrize("count", [2, 5, 13])
def test_it_finds_the_number_of_blobs(count):
    features = torch.randn(count, 16).repeat(80 // count + 1, 1)
    choice = choose_count(KMeans(), features + 0.15 * torch.randn_like(features), seed=0)
    assert choice.clusters == count
    assert "weak" not in choice.reason


@pytest.mark.parametrize("features", [torch.ones(30, 4), torch.eye(30)], ids=["same", "apart"])
def test_it_admits_when_there_are_no_groups(features):
    assert "weak" in choose_count(KMeans(), features, seed=0).reason


@pytest.mark.real_report
def test_auto_sorts_into_the_number_that_it_chose(tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    for index in range(40):
        photograph(index % 4).save(tmp_path / f"mine/{index:02}.jpg", quality=50 + index)
    data = "--data=datamodules.image_folder.ImageFolder", f"--data.root={tmp_path / 'mine'}"
    train(
        "--config=kmeans_mnist",
        *data,
        "--data.size=8",
        "--model.deskew=false",
        "--clusters=auto",
        "--run_dir",
        tmp_path / "run",
    )
    results, clusters = results_of(tmp_path / "run"), clusters_of(tmp_path / "run")
    assert (results["clusters"], clusters) == (4, clusters[:4] * 10)
    assert results["cluster_choice"]["reason"] in capsys.readouterr().out
    assert results["cluster_choice"]["reason"] in (tmp_path / "run/report.html").read_text()


def test_a_clear_best_number_is_taken_and_a_plateau_gives_its_upper_middle_whatever_the_noise():
    counts = np.arange(2, 30)
    assert (
        middle_count(dict(zip(counts.tolist(), np.where(counts == 5, 0.5, 0.3), strict=True))) == 5
    )
    plateau = np.where((counts >= 6) & (counts <= 14), 0.5, 0.2)
    noises = np.random.default_rng(0).normal(0, 0.003, (20, len(counts)))
    chosen = {
        middle_count(dict(zip(counts.tolist(), plateau + noise, strict=True))) for noise in noises
    }
    assert chosen <= {11, 12, 13}
