"""The leaderboard: which runs it makes or takes, and the one scale that it puts them on."""

from studies.leaderboard.choices import CONFIGS, DATASETS
from studies.sweep.configs import planned_config
from tests.helpers import contents_of, results_of, rows_of, train
from tests.studies.test_sweep import rows_in, study, train_in_this_process
from tests.studies.test_tables import planned

DATA_CLASSES = "MNIST", "MNIST", "MovedDigits", "ShapeNetRotation"


def test_a_finished_run_is_scored_anew_and_ranked_with_the_others(
    small_root, tmp_path, monkeypatch, capsys
):
    started = train_in_this_process(monkeypatch)
    flags, mine = (f"--data.root={small_root}", "--data.val_size=40"), tmp_path / "mine"
    train("--config=gmm_mnist", *flags, "--clusters=20", f"--run_dir={mine}/gmm")
    train("--config=paper/kmeans_mnist", *flags, f"--run_dir={mine}/other")
    train(
        "--config=gmm_mnist",
        *flags,
        "--clusters=10",
        "--evaluation.supervised_probes=true",
        f"--run_dir={tmp_path}/ten",
    )
    before, out = contents_of(mine), tmp_path / "out"
    words = ["leaderboard", "--out", out, "--seeds", 0, "--runs", mine, *flags]
    assert study(*words, "--datasets", "mnist", "--methods", "kmeans", "gmm") is None
    assert (
        "other is left out: it differs from kmeans-mnist in model.deskew" in capsys.readouterr().err
    )
    assert ["--evaluate_only=true" in run for run in started] == [False, True, True]
    assert contents_of(mine) == before

    header, _, *rows = rows_in(out / "leaderboard.md")
    assert header[2:7] == ["accuracy (matched, 10)", "NMI", "k-NN probe", "linear probe", "minutes"]
    assert float(rows[0][2]) >= float(rows[1][2])
    ten = results_of(tmp_path / "ten")
    scores = ten["evaluations"]["gmm10"] | ten["supervised"]
    names = "matched_accuracy", "nmi", "supervised_knn_accuracy", "supervised_linear_accuracy"
    assert {row[1]: row[2:6] for row in rows}["gmm"] == [f"{scores[name]:.4f}" for name in names]
    taken = rows_of(out / "leaderboard.csv")[1]
    assert float(taken["wall_seconds"]) == results_of(mine / "gmm")["wall_seconds"]

    assert "k-NN probe" in (out / "leaderboard_paper.tex").read_text()

    assert study(*words, "--datasets", "mnist", "--methods", "gmm") is None
    assert len(started) == 3
    capsys.readouterr()
    words = "leaderboard", "--out", tmp_path / "next", "--runs", out, "--seeds", 0, "--dry_run"
    assert study(*words, "--datasets", "mnist", "--methods", "kmeans") is None
    assert capsys.readouterr() == (f"finished {out}/runs/kmeans-mnist,seed=0\n", "")


def test_every_method_has_a_config_for_each_data_set(tmp_path, capsys):
    plan = planned(capsys, "leaderboard", "--out", tmp_path, "--seeds", 0)
    assert len(plan) == len(DATASETS) * (len(CONFIGS) - 1) + 1  # the volumes take only chairs
    assert len({arguments[-2] for arguments in plan}) == len(plan)
    for place, arguments in enumerate(plan[:-1]):
        dataset, config = place // (len(CONFIGS) - 1), planned_config(arguments[:-3])
        assert config["data.class_path"].endswith(f".{DATA_CLASSES[dataset]}")
        assert (config.get("data.name") == "fashion-mnist") == (dataset == 1)
        assert dataset == 0 or not config.get("model.deskew")
    assert not contents_of(tmp_path)


def test_missing_data_is_named_before_anything_is_trained(tmp_path):
    words = "leaderboard", "--out", tmp_path / "out", "--methods", "kmeans"
    assert "--fashion DIR" in study(
        *words, "--fashion", tmp_path / "none", "--datasets", "mnist", "fashion"
    )
    assert "embedded images are MNIST's" in study(*words, "--data.embedded=true")
    assert "leave out --data.name" in study(*words, "--data.name=kmnist")
    assert "--chairs DIR" in study(*words, "--chairs", tmp_path / "none", "--datasets", "chairs")
    assert not contents_of(tmp_path)
