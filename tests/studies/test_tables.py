"""The study's tables: which runs they make or take, and what they say of them."""

import json
import shlex
import shutil

import pytest

from studies.sweep.configs import planned_config
from tests.helpers import contents_of, results_of, rows_of, train
from tests.studies.test_sweep import rows_in, study, train_in_this_process


def planned(capsys, *words):
    """Return the arguments of each run that a dry run would start."""
    assert study(*words, "--dry_run") is None
    lines = capsys.readouterr().out.splitlines()
    return [tuple(shlex.split(line)[3:]) for line in lines if line.startswith("start")]


def row_of(page, first):
    return [row for row in rows_in(page) if row[0] == first]


def test_table_1_takes_a_run_and_follows_it_past_130_clusters(small_root, tmp_path, monkeypatch):
    started = train_in_this_process(monkeypatch)
    words = ["table1", "--data.root", small_root, "--datasets", "mnist", "--methods", "kmeans"]
    first, second = tmp_path / "first", tmp_path / "second"
    assert study(*words, "--out", first, "--seeds", 0, "--curve", "--data.val_size=50") is None
    (run,) = (first / "runs").iterdir()
    finished, accuracy = contents_of(run), results_of(run)["accuracy"]

    words += "--out", second, "--runs", run, "--curve", 130, 200, "--finished_only"
    assert study(*words) is None
    assert ["--evaluate_only=true" in run for run in started] == [False, True]
    assert contents_of(run) == finished
    curve = {row["clusters"]: row for row in rows_of(second / "table1_clusters.csv")}
    assert list(curve) == ["10", "130", "200"]
    assert float(curve["10"]["majority_accuracy"]) == accuracy
    matched = results_of(run)["evaluations"]["kmeans10"]["matched_accuracy"]
    at_130 = float(curve["130"]["majority_accuracy"])
    ours = [f"{score:.4f}" for score in (accuracy, matched, at_130)]
    (row,) = row_of(second / "table1.md", "K-means + deskewing")
    assert row[1:7] == ["majority, 10", "0.752", *ours, "1 min"]
    assert row[-1] == "1 of 3"
    assert "changed (every run): data.val_size=50." in (second / "table1.md").read_text()
    assert {path.stem for path in second.glob("*.png")} == {"table1_time", "table1_clusters"}

    (rescored,) = (second / "runs").iterdir()
    (rescored / "results.json").unlink()  # as if it had been killed
    assert study(*words) is None
    assert len(started) == 3
    assert results_of(rescored)["accuracy"] == accuracy


def test_table_3_puts_a_run_in_its_cell(small_root, tmp_path, monkeypatch, capsys):
    started = train_in_this_process(monkeypatch)
    words = ["table3", "--out", tmp_path, "--seeds", 0, "--data.root", small_root]
    short = "--trainer.max_steps=2", "--trainer.log_every_n_steps=1", "--data.val_size=16"
    plan = planned(capsys, *words, *short, "--trainer.limit_val_batches=0")
    assert len(set(plan)) == 25
    config = planned_config(plan[11])
    assert (config["model.momentum"], config["model.queue_length"]) == (0.99, 32)
    assert (config["model.batch_negatives"], config["model.neighbours.pool"]) == (False, None)
    train(*plan[11])
    (run,) = (tmp_path / "runs").iterdir()

    assert study(*words, "--finished_only") is None
    assert not started
    page = tmp_path / "table3.md"
    ours, theirs, loss = row_of(page, "0.99")
    assert ours[1:] == ["", f"{results_of(run)['accuracy']:.4f}", "", "", ""]
    assert theirs[2] == "0.9327"
    assert loss[2] == f"{float(rows_of(run / 'metrics.csv')[1]['train/loss']):.4f}"
    assert "## Ours: majority, 130" in page.read_text()
    assert "trainer.max_steps=2" in page.read_text()
    assert "Only 1 of 25 runs finished" in page.read_text()

    named = tmp_path / "elsewhere"
    run.rename(named)
    shutil.copytree(named, tmp_path / "copy")
    assert "name only one" in study(*words, "--runs", named, tmp_path / "copy")
    (tmp_path / "copy/results.json").write_text(json.dumps(results_of(named) | {"seed": 9}))
    assert study(*words, "--runs", named, tmp_path / "copy", "--dry_run") is None
    printed = capsys.readouterr()
    assert printed.out.splitlines()[-25:][11] == f"finished {named}"
    assert "copy is left out" in printed.err


def test_table_2_gives_each_data_set_its_own_root(tmp_path, capsys):
    words = "table2", "--out", tmp_path, "--paper", "--data.root=digits", "--chairs=views"
    plan = planned(capsys, *words, "--seeds", 1)
    assert [arguments[:4] for arguments in plan[2:4]] == [
        (f"--config=paper/scae_{name}", f"--data.root={root}", *capsules)
        for name, root, capsules in (
            ("mnist", "digits", ("--model.parts=60", "--model.objects=40")),
            ("shapenet", "views", ("--model.parts=30", "--model.objects=16")),
        )
    ]
    assert "--datasets mnist" in study(*words)
    assert not contents_of(tmp_path)
    assert study(*words, "--finished_only") is None
    assert [row[2] for row in row_of(tmp_path / "table2.md", "40")] == ["0.985", "0.228"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("table3 --model.momentum 0.5", "the study varies model.momentum"),
        ("table3 --trainer.max_epoch 1", "Did you mean trainer.max_epochs"),
        ("table1 --curve 1", "2 clusters or more"),
        ("table1 --methods kmeans --datasets mnist --runs nowhere", "holds no run"),
    ],
)
def test_a_mistaken_flag(words, cause, tmp_path):
    assert cause in study(*words.split(), "--out", tmp_path)
    assert not contents_of(tmp_path)


def test_table_2_can_vary_the_pure_scae(tmp_path, capsys):
    words = "table2", "--out", tmp_path, "--pure", "--seeds", 0
    configs = [arguments[0] for arguments in planned(capsys, *words)]
    assert configs == ["--config=scae_pure_mnist"] * 3 + ["--config=scae_pure_shapenet"] * 3
    assert "give one of them" in study(*words, "--paper")
