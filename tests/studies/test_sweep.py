"""Sweeps: the grid, the runs' processes, and the files that compare them."""

import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from studies.cli import main
from studies.formats import escaped, write_rows
from studies.sweep import processes
from studies.sweep.grid import cells, parse_grid
from studies.sweep.outcomes import shown, spread
from studies.sweep.study import choose_runner, complete
from studies.sweep.trials import Trial
from tests.helpers import REPOSITORY, contents_of, results_of, rows_of, train

FEW_IMAGES = "--data.train_size=64", "--data.val_size=16"


def study(*words):
    """Run `python -m studies` in this process, and return its error message or None."""
    try:
        main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code
    return None


def train_in_this_process(patch):
    """Train runs in this process, with no report. Return a list that gets each run's arguments."""
    started = []

    class Process:
        returncode = 0

        def __init__(self, words, stdout, **_):
            started.append(words[len(processes.TRAIN) :])
            try:
                train(*started[-1])
            except SystemExit as stop:
                stdout.write(f"{stop.code}\n".encode())
                self.returncode = 1

        def poll(self):
            return self.returncode

    patch.setattr(processes, "subprocess", SimpleNamespace(Popen=Process, DEVNULL=None))
    patch.setattr("uvl.training.result.Result.write_report", lambda *_: None)
    return started


def rows_in(page):
    lines = [line for line in page.read_text().splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def run_instead(patch, code):
    patch.setattr(processes, "TRAIN", (sys.executable, "-S", "-c", code))


def test_a_sweep_goes_past_a_failure_and_repeats_nothing(small_root, tmp_path, monkeypatch):
    started = train_in_this_process(monkeypatch)
    words = ["sweep", "--out", tmp_path, "--config=kmeans_mnist", f"--data.root={small_root}"]
    words += *FEW_IMAGES, "--seeds", 3, 4, "--grid", "evaluation.headline.clusters=999,4"
    assert "2 of 4 runs failed" in study(*words)

    rows = rows_of(tmp_path / "sweep.csv")
    assert [row["status"] for row in rows] == ["failed"] * 2 + ["finished"] * 2
    assert "999 clusters are more than" in rows[0]["failure"]
    folders = sorted((tmp_path / "runs").iterdir())
    records = [results_of(folder) for folder in folders]
    assert [(record["clusters"], record["seed"]) for record in records] == [(4, 3), (4, 4)]
    accuracies = [record["accuracy"] for record in records]
    assert [float(row["accuracy"]) for row in rows[2:]] == accuracies
    *_, failed, finished = rows_in(tmp_path / "sweep.md")
    assert failed[:5] == ["999", "", "", "", "0 of 2"]
    assert finished[2:5] == [shown(spread(accuracies)), "4", "2"]
    assert np.asarray(Image.open(tmp_path / "sweep.png").convert("L")).std() > 10

    before = contents_of(tmp_path / "runs")
    assert "2 of 4 runs failed" in study(*words)
    assert ["--evaluation.headline.clusters=999" in run for run in started[4:]] == [True, True]
    assert "another model.deskew" in study(*words, "--model.deskew=false")
    assert contents_of(tmp_path / "runs") == before

    events = EventAccumulator(str(tmp_path / "sweep_hparams" / folders[1].name)).Reload()
    content = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    chosen = HParamsPluginData.FromString(content).session_start_info.hparams
    assert chosen["evaluation.headline.clusters"].number_value == 4
    assert [event.value for event in events.Scalars("accuracy")] == [pytest.approx(accuracies[1])]


def test_a_column_has_one_measure_and_another_needs_no_training(brief, tmp_path, monkeypatch):
    started = train_in_this_process(monkeypatch)
    words = ["sweep", "--out", tmp_path, *brief, "--trainer.max_epochs=1", "--seeds", 0]
    words += (
        "--trainer.limit_val_batches=0",
        "--grid",
        "config=infogan_pure_mnist,autoencoder_mnist",
    )
    assert study(*words) is None
    trained = contents_of(tmp_path / "runs")
    autoencoder, infogan = map(results_of, sorted((tmp_path / "runs").iterdir()))
    header, _, first, second = rows_in(tmp_path / "sweep.md")
    assert header[2:5:2] == ["test accuracy (matched, 10)", "test accuracy (majority, 130)"]
    assert first[2:5:2] == [f"{infogan['accuracy']:.4f}", ""]
    assert second[2:5:2] == ["", f"{autoencoder['accuracy']:.4f}"]

    one_measure = "--clusters=10", "--evaluation.assignment=matched"
    monkeypatch.setattr("lightning_modules.method.Method.training_step", None)
    assert study(*words, *one_measure) is study(*words, *one_measure) is None
    assert len(started) == 4
    assert contents_of(tmp_path / "runs").items() >= trained.items()
    header, _, first, second = rows_in(tmp_path / "sweep.md")
    assert header[2:4] == ["test accuracy (matched, 10)", "seeds"]
    row = rows_of(tmp_path / "sweep.csv")[1]
    anew = results_of(Path(row["scored_in"]))
    assert [first[2], second[2]] == [f"{run['accuracy']:.4f}" for run in (infogan, anew)]
    assert (anew["clusters"], anew["digests"]["weights"]) == (10, autoencoder["digests"]["weights"])
    assert float(row["wall_seconds"]) == autoencoder["wall_seconds"]

    assert "Collapsed" not in (tmp_path / "sweep.md").read_text()
    monkeypatch.setattr("studies.sweep.report.COLLAPSED_SHARE", 0.2)
    assert study(*words, "--clusters=4", "--evaluation.headline=KMeans") is None
    assert (tmp_path / "sweep.md").read_text().count("Collapsed") == 2


def test_a_broken_run_continues(small_root, tmp_path, monkeypatch, capsys):
    train_in_this_process(monkeypatch)
    words = ["sweep", "--out", tmp_path, "--config=autoencoder_mnist", "--seeds", 0, *FEW_IMAGES]
    words += f"--data.root={small_root}", "--clusters=4", "--trainer.max_epochs=1"
    steps = []
    with monkeypatch.context() as patch:
        patch.setattr("uvl.training.runner.Run._record", lambda *_: sys.exit("error: no power"))
        assert "1 of 1 run failed" in study(*words)
    assert "seed=0 failed: no power" in capsys.readouterr().out
    assert study(*words, "--dry_run") is None
    assert capsys.readouterr().out.startswith("resume ")
    monkeypatch.setattr(
        "lightning_modules.method.Method.training_step", lambda *_: steps.append("again")
    )
    assert study(*words) is None
    assert (results_of(tmp_path / "runs/seed=0")["steps"], steps) == (1, [])


def test_a_dry_run_prints_commands_and_writes_nothing(tmp_path, capsys):
    grid = "--grid", "config=kmeans_mnist,paper/gmm_mnist", "--seeds", 5, 6
    assert study("sweep", "--out", tmp_path / "out", *grid, "--dry_run") is None
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 4
    assert "python train.py --config=paper/gmm_mnist --seed_everything=6 " in lines[3]
    assert not (tmp_path / "out").exists()


def test_devices_work_at_once_and_a_crash_ends_one_run(tmp_path, monkeypatch):
    run_instead(
        monkeypatch,
        "import glob, os, sys, time\n"
        f"def begun(): return len(glob.glob({str(tmp_path / 'logs/*')!r}))\n"
        "end = time.time() + 20\n"
        "while begun() < 2 and time.time() < end: time.sleep(0.01)\n"
        "print(min(begun(), 2), os.environ['OMP_NUM_THREADS'], *sys.argv[-2:])\n"
        "if '--seed_everything=2' in sys.argv: os.kill(os.getpid(), 9)",
    )
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    trials = [Trial(tmp_path, seed, {}) for seed in range(4)]
    runner = choose_runner(["cpu", "cuda:3"], None, [])
    failures = [run.failure for run in complete(trials, runner)]
    assert failures[:3] == [
        "2 1 --trainer.accelerator=cpu --trainer.devices=1",
        "2 7 --trainer.accelerator=cuda --trainer.devices=[3]",
        "killed by signal 9",
    ]
    assert failures[3] in failures[:2]


def test_stopping_a_sweep_lets_its_run_save(tmp_path, monkeypatch):
    run_instead(
        monkeypatch,
        "import os, signal, sys, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: time.sleep(0.1) or sys.exit('saved'))\n"
        "time.sleep(0.1)\n"
        f"os.kill({os.getpid()}, signal.SIGTERM)\n"
        "time.sleep(20)",
    )
    assert study("sweep", "--out", tmp_path, "--config=kmeans_mnist") == 128 + signal.SIGTERM
    (log,) = (tmp_path / "logs").iterdir()
    assert log.read_text().endswith("saved\n")


def test_a_run_as_a_job_of_submitit(small_root, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    words = "--config=kmeans_mnist", f"--data.root={small_root}", *FEW_IMAGES, "--seeds", 7
    assert study("sweep", "--out", tmp_path, *words, "--submit", "local") is None
    assert results_of(tmp_path / "runs/seed=7")["seed"] == 7
    assert rows_of(tmp_path / "sweep.csv")[0]["status"] == "finished"
    assert list((tmp_path / "jobs").glob("*_log.out"))


def test_a_grid_keeps_values_as_they_were_typed():
    grid = parse_grid(["model.init_args.channels=[8, 16],[4]", "a=1e-3,null,'x,y',010"])
    assert grid == {"model.channels": ["[8, 16]", "[4]"], "a": ["1e-3", "null", "x,y", "010"]}
    assert cells(grid)[5] == {"model.channels": "[4]", "a": "null"}


def test_any_value_gives_a_folder_of_its_own(tmp_path):
    values = "../a", "..%2Fa", "a" * 300, "a" * 301
    folders = {Trial(tmp_path, 0, {"data.root": value}).folder.path for value in values}
    for folder in folders:
        folder.mkdir(parents=True)
    assert len(list((tmp_path / "runs").iterdir())) == len(values)


def test_median_and_range():
    assert shown(spread([0.9, None, 0.1, 0.2])) == "0.2000 (0.1000-0.9000)"
    assert (shown(spread([0.5])), shown(spread([None]))) == ("0.5000", "")


def test_text_stays_text(tmp_path):
    write_rows(tmp_path / "a.csv", [{"name": "=1+1", "shift": "-0.5"}])
    assert rows_of(tmp_path / "a.csv") == [
        {"name": "./=1+1", "shift": "-0.5", "format_version": "1"}
    ]
    assert escaped("a|b\n<i>[c]_ d_e") == r"a\|b\\n\<i>\[c\]\_ d_e"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--grid model.deskew", "takes KEY=A,B,C"),
        ("--grid a=[1", "takes KEY=A,B,C"),
        ("--grid a=1,1", "has 1 twice"),
        ("--grid a=1 a=2", "has a twice"),
        ("--grid model.deskew=true,maybe", "true or false"),
        ("--grid model.deskw=true", "Did you mean deskew"),
        ("--grid model.deskew=true --model.deskew false", "the study varies model.deskew"),
        ("--grid seed_everything=1,2", "give --seeds"),
        ("--run_dir x", "under --out"),
        ("--seeds 1 1", "has 1 twice"),
        ("--seeds -1", "from 0 to"),
        ("--devices gpu", "cpu or cuda:N"),
        ("--devices cpu --submit slurm", "by --job"),
        ("--job mem_gb=4", "add --submit"),
        ("--submit local --job timeout=4", "timeout"),
    ],
)
def test_a_mistaken_flag(flags, cause, tmp_path):
    message = study("sweep", "--out", tmp_path, "--config=kmeans_mnist", *flags.split())
    assert cause in message
    assert len(message.splitlines()) == 1
    assert not contents_of(tmp_path)


def test_a_runs_folder_is_no_place_for_a_sweep(tmp_path):
    (tmp_path / "results.json").write_text("{}")
    assert "is a run's folder" in study("sweep", "--out", tmp_path, "--config=kmeans_mnist")
