"""The files that a run leaves, and what can be done with them."""

import math

import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from clustering.storage import load_clusters
from lightning_modules.autoencoder import Autoencoder
from tests.helpers import (
    CONFIGS,
    clusters_of,
    command,
    contents_of,
    real_digits,
    results_of,
    rows_of,
    train,
)

pytestmark = [pytest.mark.real_figures, pytest.mark.real_report]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, brief):
    """A real process's run of SCAE: its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("finished") / "my run"
    flags = "--seed_everything=5", "--evaluation.supervised_probes=true"
    process = command("--config", "configs/scae_mnist.yaml", *brief, *flags, "--run_dir", folder)
    assert process.returncode == 0, process.stderr
    return folder, process


def test_the_screen_shows_progress_then_scores_then_where_to_look(finished):
    folder, process = finished
    assert "loss=" in process.stdout
    assert "val/cluster_accuracy=" in process.stdout
    assert f"Accuracy {results_of(folder)['accuracy']:.4f} (matched, 10 clusters)" in process.stdout
    assert process.stdout.endswith(f"tensorboard --logdir '{folder}'\n")
    assert "Warning" not in process.stderr


def test_results_name_the_run(finished):
    results = results_of(finished[0])
    expected = {"format_version": 1, "method": "scae", "dataset": "mnist", "seed": 5}
    expected |= {"n_train": 320, "n_test": 100, "clusters": 10, "assignment": "matched"}
    assert {key: results[key] for key in expected} == expected
    assert results["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert results["hardware"]["accelerator"] == "cpu"
    assert results["wall_seconds"] > 0
    assert results["supervised"]["supervised_knn_accuracy"] > 0.2


def test_anyone_can_score_the_test_clusters_again(finished):
    folder, labels = finished[0], real_digits()[1].labels[:100]
    results, clusters = results_of(folder), clusters_of(folder)
    classes = load_clusters(folder / "clusterer.npz").names["matched"].numpy()
    assert (classes[clusters] == labels).mean() == pytest.approx(results["accuracy"])
    ari = results["evaluations"]["kmeans10"]["ari"]
    assert adjusted_rand_score(labels, clusters) == pytest.approx(ari)


def test_curves_and_pictures_are_logged(finished):
    folder = finished[0]
    events = EventAccumulator(str(folder)).Reload()
    scores = "matched_accuracy", "majority_accuracy", "nmi", "ari", "silhouette"
    curves = {f"val_kmeans10/{name}" for name in (*scores, "agreement_with_last")}
    curves |= {"train/loss", "train/image_likelihood", "train/prior_within", "val_sizes/cluster_9"}
    assert curves <= set(events.Tags()["scalars"])
    assert curves <= set(rows_of(folder / "metrics.csv")[0])
    assert len(events.Scalars("val/cluster_accuracy")) == 2
    assert len(events.Scalars("test/cluster_accuracy")) == 1
    pictures = "templates", "reconstructions", "cluster_samples", "confusion"
    assert {f"val/{name}" for name in pictures} <= set(events.Tags()["images"])
    assert len(next(folder.rglob("tensors.tsv")).read_text().splitlines()) == 100


def test_the_checkpoint_holds_the_last_step_and_no_code(finished):
    checkpoint = torch.load(finished[0] / "checkpoints/last.ckpt", weights_only=True)
    assert (checkpoint["global_step"], checkpoint["format_version"]) == (20, 1)


@pytest.mark.parametrize("evaluate_only", [False, True])
def test_the_saved_config_gives_the_same_clusters_in_a_new_folder(
    finished, evaluate_only, tmp_path, monkeypatch
):
    folder = finished[0]
    before = contents_of(folder)
    monkeypatch.chdir(tmp_path)
    scoring = ["--evaluate_only=true", "--ckpt_path", folder / "checkpoints/last.ckpt"]
    train("--config", folder / "config.yaml", *(scoring if evaluate_only else []))
    (new,) = (tmp_path / "runs").iterdir()
    assert clusters_of(new) == clusters_of(folder)
    assert (new / "checkpoints/last.ckpt").exists()
    assert contents_of(folder) == before


def test_a_finished_run_is_never_overwritten(finished, brief):
    folder = finished[0]
    before = contents_of(folder)
    with pytest.raises(SystemExit, match="holds a finished run"):
        train("--config", "kmeans_mnist", *brief, "--run_dir", folder)
    assert contents_of(folder) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config=moco_mnist"], "holds scae, not moco"),
        (["--config=scae_mnist", "--model.parts=3"], "does not fit this config"),
    ],
)
def test_a_checkpoint_of_another_model_is_refused(finished, brief, flags, message, tmp_path):
    checkpoint = finished[0] / "checkpoints/last.ckpt"
    with pytest.raises(SystemExit, match=message):
        train(*flags, *brief, "--ckpt_path", checkpoint, "--run_dir", tmp_path)
    assert not contents_of(tmp_path)


def test_a_truncated_or_newer_checkpoint_is_refused(finished, brief, tmp_path):
    checkpoint = finished[0] / "checkpoints/last.ckpt"
    (tmp_path / "truncated").write_bytes(checkpoint.read_bytes()[:5000])
    torch.save(torch.load(checkpoint) | {"format_version": 99}, tmp_path / "newer")
    for name in "truncated", "newer":
        with pytest.raises(SystemExit, match=f"{name} (is|was written by a) {name}"):
            train("--config=scae_mnist", *brief, "--ckpt_path", tmp_path / name)


def test_a_nan_names_its_term_and_the_run_continues_from_the_last_good_checkpoint(
    brief, tmp_path, monkeypatch
):
    flags = "--config=autoencoder_mnist", *brief, "--run_dir", tmp_path
    checkpoint, losses = tmp_path / "checkpoints/last.ckpt", Autoencoder.losses

    def failing(self, batch):
        spoilt = torch.tensor(math.nan if self.global_step == 17 else 0.0)
        return losses(self, batch) | {"spoilt": spoilt}

    with monkeypatch.context() as patch:
        patch.setattr(Autoencoder, "losses", failing)
        with pytest.raises(SystemExit, match=r"step 17 the loss term spoilt is nan.\n.*last\.ckpt"):
            train(*flags)
    assert torch.load(checkpoint)["global_step"] == 10
    assert not (tmp_path / "results.json").exists()

    with pytest.raises(SystemExit, match="holds an unfinished run"):
        train(*flags)
    train(*flags, "--ckpt_path", checkpoint)
    assert results_of(tmp_path)["steps"] == 20
    steps = [row["step"] for row in rows_of(tmp_path / "metrics.csv") if row["train/loss"]]
    assert steps == ["4", "9", "14", "19"]


def test_pixel_methods_train_no_epochs(brief, tmp_path):
    train("--config=kmeans_mnist", *brief, "--run_dir", tmp_path)
    assert (results_of(tmp_path)["method"], results_of(tmp_path)["steps"]) == ("kmeans", 0)


@pytest.mark.parametrize(
    "config", sorted(CONFIGS.glob("paper/*_mnist.yaml")), ids=lambda path: path.stem
)
def test_each_of_the_studys_configs_leaves_a_whole_folder(config, brief, tmp_path):
    flags = "--trainer.max_steps=2", "--data.batch_size=8"
    train("--config", config, *brief, *flags, "--run_dir", tmp_path)
    assert results_of(tmp_path)["method"] == config.stem.split("_")[0]
    assert len(clusters_of(tmp_path)) == 100
    for name in "config.yaml", "checkpoints/last.ckpt", "metrics.csv", "clusterer.npz":
        assert (tmp_path / name).stat().st_size
