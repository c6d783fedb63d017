"""The study of moved digits, and the scoring of any run on moved images."""

import numpy as np
import pytest

from datamodules.moved_digits import moved
from studies.affine.choices import METHODS, UNAUGMENTED
from studies.sweep.configs import planned_config
from studies.sweep.outcomes import spread
from studies.sweep.plots import ranges_figure
from tests.folders import write_digits
from tests.helpers import contents_of, results_of, rows_of, train
from tests.studies.test_sweep import rows_in, study, train_in_this_process
from tests.studies.test_tables import planned

SHIFTS = "model.views.shift", "model.views.shift_pixels"


def test_a_run_is_scored_as_train_py_scores_it_and_any_other_gets_a_line(
    small_root, tmp_path, monkeypatch
):
    started = train_in_this_process(monkeypatch)
    plain, few = tmp_path / "mine/plain", "--data.val_size=40"
    train("--config=kmeans_mnist", f"--data.root={small_root}", few, f"--run_dir={plain}")
    words = ["affine", "--out", tmp_path, "--data.root", small_root, "--seeds", 0, few]
    words += "--methods", "kmeans", "--angles", 90, 0, "--runs", plain.parent
    assert study(*words) is None
    (own,) = (tmp_path / "runs").iterdir()
    train(f"--config={own}/config.yaml", "--data.angle=90", f"--run_dir={tmp_path}/turned")
    found = {
        (row["run"], row["angle"]): float(row["accuracy"])
        for row in rows_of(tmp_path / "affine_angles.csv")
    }
    assert found["kmeans_affine_mnist", "warped"] == results_of(own)["accuracy"]
    assert found["kmeans_affine_mnist", "90.0"] == results_of(tmp_path / "turned")["accuracy"]
    assert found["plain", "0.0"] == results_of(plain)["accuracy"] > found["plain", "90.0"] + 0.2

    page = (tmp_path / "affine.md").read_text()
    assert "## Trained with shifts alone (matched, 10)" in page
    assert "## Runs on mnist (majority, 10)" in page
    header, *_, other = rows_in(tmp_path / "affine.md")
    assert header[1:4] == ["warped", "0°", "90°"]
    assert other[3] == f"{found['plain', '90.0']:.4f}"
    assert (tmp_path / "affine.png").stat().st_size > 10_000

    assert study(*words, "--out", tmp_path / "again", "--runs", own) is None
    assert len(started) == 1
    assert rows_in(tmp_path / "again/affine.md") == rows_in(tmp_path / "affine.md")


def test_runs_alone_are_only_scored_and_each_on_its_own_data(tmp_path, monkeypatch):
    started = train_in_this_process(monkeypatch)
    for name, count in ("a", 60), ("b", 70):
        root = write_digits(tmp_path / f"images {name}", count, by_class=True)
        train(
            "--config=kmeans_mnist", "--data=datamodules.image_folder.ImageFolder",
            f"--data.root={root}", "--data.labels=folders", f"--run_dir={tmp_path}/{name}/first",
        )  # fmt: skip
    out = tmp_path / "out"
    words = "affine", "--out", out, "--angles", 0, 45, "--runs", tmp_path / "a", tmp_path / "b"
    moved_to = (tmp_path / "images a").rename(tmp_path / "elsewhere")
    assert "a/first cannot be scored" in study(*words)
    assert "other images or labels" in study(*words, "--data.root", tmp_path / "images b")
    assert study(*words, "--data.root", moved_to) is None
    assert not started

    page = (out / "affine.md").read_text()
    assert page.count("## Runs on image-folder in ") == 2
    assert "leads" not in page
    assert [row["status"] for row in rows_of(out / "affine.csv")] == ["finished"] * 2
    points = rows_of(out / "affine_angles.csv")
    assert {row["run"]: float(row["accuracy"]) for row in points if row["angle"] == "0.0"} == {
        name: results_of(tmp_path / name)["accuracy"] for name in ("a/first", "b/first")
    }


def test_a_plots_axis_is_to_scale():
    points = {("line", place): spread([0.5]) for place in ("0", "5", "30")}
    (axes,) = ranges_figure({"": points}, ["0", "5", "30"], "", "", [0, 5, 30]).axes
    assert list(axes.lines[0].get_xdata()) == list(axes.get_xticks()) == [0, 5, 30]


def test_a_misspelt_flag_is_named(tmp_path, capsys):
    assert study("affine", "--out", tmp_path, "--finished-only") == 2
    assert "Did you mean --finished_only?" in capsys.readouterr().err


def test_each_network_trains_twice_and_nothing_centres_a_digit(tmp_path, capsys):
    plan = planned(capsys, "affine", "--out", tmp_path, "--seeds", 0)
    assert len(plan) == 2 * len(METHODS) - len(UNAUGMENTED)
    for arguments in plan:
        config = planned_config(arguments[:1])
        assert config["data.class_path"].endswith("MovedDigits")
        assert not config.get("model.deskew")
        assert not config.get("model.normalise_size")
        if arguments[0].endswith("_shifts"):
            plain = planned_config(("--config=autoencoder_mnist",))
            views = (key for key in plain if key.startswith("model.views."))
            assert set() < {key for key in views if config[key] != plain[key]} <= set(SHIFTS)


def test_an_image_of_any_shape_turns_within_its_own_frame():
    images = np.full((2, 3, 21, 41), 200, np.uint8)
    images[..., 10, 12:29] = 0
    turned = moved(images, 0, 90, room=0)
    assert np.array_equal(moved(images, 0, 0, room=0), images)
    assert (turned[..., 2:19, 20] == 0).all()
    assert (np.delete(turned, 20, 3) == 200).all()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--angles 200", "from 0 to 180"),
        ("--angles 5 5", "twice"),
        ("--finished_only", "no finished run"),
        ("--runs nowhere", "holds no run"),
    ],
)
def test_a_mistake_is_named(words, cause, tmp_path):
    assert cause in study("affine", "--out", tmp_path, *words.split())
    assert not contents_of(tmp_path)
