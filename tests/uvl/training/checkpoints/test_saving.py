"""A run that is stopped and continued ends as an unbroken one does."""

import errno
import os
import resource
import signal

import pytest
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from datamodules.in_memory import InMemory
from lightning_modules.moco import MoCo
from tests.helpers import contents_of, real_digits, results_of, train
from tests.interruptions import SHORT_RUNS, assert_same_run, signal_flag
from tests.kill_and_resume import kill_and_resume
from tests.processes import running, statuses
from uvl.training.run_files.folder import RunFolder
from uvl.training.runner import run_method
from uvl.training.settings import RunSettings


@pytest.fixture
def short(brief):
    """Flags for two epochs of five steps."""
    return [*brief, "--data.train_size=160", "--trainer.log_every_n_steps=1"]


@pytest.mark.filterwarnings("ignore:Collapse")
@pytest.mark.parametrize(
    ("method", "steps", "flags"),
    [
        *((method, [4, 6], []) for method in SHORT_RUNS),
        ("best", [7], ["--model.neighbours.walk=5"]),
        ("autoencoder", [3, 9], ["--trainer.max_epochs=-1", "--trainer.max_steps=10"]),
        ("moco", [0, 3], ["--trainer.accumulate_grad_batches=2", "--trainer.val_check_interval=2"]),
    ],
    ids=str,
)
def test_a_signal_saves_and_the_run_continues_exactly(
    method, steps, flags, short, tmp_path, capsys
):
    flags, folder = [*SHORT_RUNS[method], *short, *flags], tmp_path / "broken"
    train(*flags, "--run_dir", tmp_path / "unbroken")
    where, handler = ["--run_dir", folder], signal.getsignal(signal.SIGINT)
    for step, name in zip(steps, ["SIGTERM", "SIGINT"], strict=False):
        with pytest.raises(SystemExit, match=str(128 + signal.Signals[name])):
            train(*flags, *where, signal_flag(name, step))
        where = ["--ckpt_path", folder / "checkpoints/last.ckpt"]
        assert (
            f"Stopped by {name}. To continue, add --ckpt_path {where[1]}" in capsys.readouterr().err
        )
        assert torch.load(where[1])["global_step"] == step + 1
    train(*flags, *where)
    assert_same_run(folder, tmp_path / "unbroken")
    assert signal.getsignal(signal.SIGINT) == handler


def test_runs_killed_at_random_moments_continue_exactly(tmp_path):
    kill_and_resume("autoencoder", 2, tmp_path)


def on_a_full_disk(*arguments):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
    try:
        train(*arguments)
    except SystemExit as stop:
        RunFolder(arguments[-1]).path.with_suffix(".error").write_text(stop.code)


def test_a_full_disk_is_named_and_keeps_the_last_checkpoint(short, tmp_path):
    folder = RunFolder(tmp_path / "run")
    flags = [*SHORT_RUNS["autoencoder"], *short, "--ckpt_path=last", "--run_dir", folder.path]
    with pytest.raises(SystemExit):
        train(*flags, signal_flag("SIGTERM", 1))
    before = contents_of(folder.checkpoint.parent)
    with running(flags, function=on_a_full_disk) as processes:
        statuses(processes)
    message = (tmp_path / "run.error").read_text()
    assert f"{folder.checkpoint} could not be written: File too large\nTo continue" in message
    assert contents_of(folder.checkpoint.parent) == before
    train(*flags)
    assert results_of(folder.path)["steps"] == 10


@pytest.mark.parametrize("flags", [[], ["--ckpt_path=last"]])
def test_a_second_run_in_one_folder_is_refused(flags, short, tmp_path):
    first = RunFolder(tmp_path).claim()
    before = contents_of(tmp_path)
    with pytest.raises(SystemExit, match="another run is writing"):
        train("--config=kmeans_mnist", *short, *flags, "--run_dir", tmp_path)
    assert contents_of(tmp_path) == before
    first.release()


def test_loading_a_checkpoint_runs_no_code_from_it(short, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"state_dict": MakesAFolder()}, tmp_path / "odd.ckpt")
    with pytest.raises(SystemExit, match="not a checkpoint of weights"):
        train("--config=moco_mnist", *short, "--ckpt_path", tmp_path / "odd.ckpt")
    assert not (tmp_path / "made").exists()


def test_a_continued_run_takes_the_configs_learning_rate(short, tmp_path):
    first, second = RunFolder(tmp_path / "first"), RunFolder(tmp_path / "second")
    flags = [*SHORT_RUNS["autoencoder"], *short, "--trainer.logger=false"]
    with pytest.raises(SystemExit):
        train(*flags, "--run_dir", first.path, signal_flag("SIGTERM", 2))
    flags += ["--ckpt_path", first.checkpoint, "--model.optimisation.learning_rate=1e-9"]
    train(*flags, "--run_dir", second.path)
    before, after = (torch.load(run.checkpoint)["state_dict"] for run in (first, second))
    weights = [name for name in before if name.endswith("weight")]
    assert max((after[name] - before[name]).abs().max() for name in weights) < 1e-6


def test_other_settings_continue_only_in_another_folder_and_keep_the_schedule(short, tmp_path):
    folder = RunFolder(tmp_path / "first")
    flags = [*SHORT_RUNS["autoencoder"], *short, "--trainer.logger=false"]
    with pytest.raises(SystemExit):
        train(*flags, "--run_dir", folder.path, signal_flag("SIGTERM", 4))
    before = contents_of(folder.path)
    flags += ["--ckpt_path", folder.checkpoint, "--data.batch_size=80"]
    with pytest.raises(SystemExit, match=r"has another data\.batch_size"):
        train(*flags)
    with pytest.warns(UserWarning, match="will differ"), pytest.raises(SystemExit):
        train(*flags, "--run_dir", tmp_path / "second", signal_flag("SIGTERM", 5))
    assert contents_of(folder.path) == before
    (schedule,) = torch.load(tmp_path / "second/checkpoints/last.ckpt")["lr_schedulers"]
    assert schedule["last_epoch"] == 3  # of the four steps that two epochs now take


def test_slurms_warning_saves_and_then_reaches_the_callers_handler(short, tmp_path):
    checkpoint, saved_steps = RunFolder(tmp_path).checkpoint, []
    usual = signal.signal(
        signal.SIGUSR2, lambda *_: saved_steps.append(torch.load(checkpoint)["global_step"])
    )
    try:
        with pytest.raises(SystemExit, match=str(128 + signal.SIGUSR2)):
            train(*SHORT_RUNS["best"], *short, "--run_dir", tmp_path, signal_flag("SIGUSR2", 1))
    finally:
        signal.signal(signal.SIGUSR2, usual)
    assert saved_steps == [2]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_full_disk_under_tensorboard_is_named(short, tmp_path, monkeypatch):
    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tensorboard.summary.writer.record_writer.RecordWriter.write", write)
    with pytest.raises(SystemExit) as stop:
        train(*SHORT_RUNS["best"], *short, "--run_dir", tmp_path)
    assert f"{tmp_path} could not be written: No space left" in stop.value.code
    assert stop.value.code.endswith("make room first.")


def test_a_run_continued_in_its_last_epoch_knows_how_it_paired(short, tmp_path, monkeypatch):
    flags = [*SHORT_RUNS["best"], *short, "--model.neighbours.walk=5", "--trainer.max_epochs=1"]
    flags += "--trainer.logger=false", "--ckpt_path=last", "--run_dir", tmp_path
    monkeypatch.setattr("clustering.neighbours.pairing.form_manifolds", lambda _: True)
    with pytest.raises(SystemExit):
        train(*flags, signal_flag("SIGTERM", 2))
    monkeypatch.delattr("clustering.neighbours.pairing.form_manifolds")
    train(*flags)
    assert results_of(tmp_path)["method_details"]["neighbours"] == "by walks"


def test_a_run_from_python_continues_only_with_its_images_and_arguments(tmp_path):
    trainer = {"max_steps": 1, "accelerator": "cpu", "logger": False, "enable_progress_bar": False}
    settings = RunSettings(trainer=trainer, run_dir=tmp_path, ckpt_path="last")
    images = real_digits()[1].images

    def run(first, batch_size=8, **arguments):
        data = InMemory(images[first : first + 20], size=8, batch_size=batch_size)
        return run_method(MoCo(data.image_shape, channels=(4,), **arguments), data, settings)

    run(0).folder.results.unlink()
    with pytest.raises(ValueError, match="the images have changed"):
        run(1)
    with pytest.raises(ValueError, match=r"has another model\.temperature, data\.batch_size"):
        run(0, batch_size=4, temperature=0.1)
    assert run(0, temperature=0.5).record["steps"] == 1


@pytest.mark.parametrize("method", ["autoencoder", "kmeans"])
def test_a_run_killed_between_its_test_scores_and_its_results_logs_them_once(
    method, short, tmp_path, monkeypatch
):
    def killed(*_):
        raise KeyboardInterrupt

    flags = [*SHORT_RUNS.get(method, ["--config=kmeans_mnist"]), *short, "--run_dir"]
    train(*flags, tmp_path / "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr("uvl.training.runner.Run._record", killed)
        with pytest.raises(SystemExit):
            train(*flags, tmp_path / "broken")
    train("--ckpt_path=last", *flags, tmp_path / "broken")
    assert_same_run(tmp_path / "broken", tmp_path / "unbroken")
    logged = [
        value.tag
        for file in (tmp_path / "broken").glob("*.tfevents.*")
        for event in LegacyEventFileLoader(str(file)).Load()
        for value in event.summary.value
    ]
    assert logged.count("test/cluster_accuracy") == 1  # whatever a reader makes of the files' order
