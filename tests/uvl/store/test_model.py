"""A run folder gives back its own network and clusterer, or says what is wrong with it."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
import yaml

import uvl
from tests.folders import write_digits
from tests.helpers import clusters_of, method_of, real_digits, skip_figures, skip_report, train
from uvl.cli.predict import main as predict

CHECKPOINT, CLUSTERER = "checkpoints/last.ckpt", "clusterer.npz"


@pytest.fixture(scope="module")
def flags(brief):
    return "--config=best_mnist", *brief, "--data.train_size=160", "--trainer.max_epochs=1"


@pytest.fixture(scope="module")
def two_runs(flags, tmp_path_factory):
    """They differ in their seeds alone."""
    folder = tmp_path_factory.mktemp("two")
    with pytest.MonkeyPatch.context() as patch:
        skip_figures(patch)
        skip_report(patch)
        for seed in "01":
            train(*flags, "--seed_everything", seed, "--run_dir", folder / seed)
    return folder / "0", folder / "1"


@pytest.fixture
def run(two_runs, tmp_path):
    return shutil.copytree(two_runs[0], tmp_path / "runs/first")


def drop_digests(run):
    """As release 0.1.0 wrote it."""
    results = json.loads((run / "results.json").read_text())
    del results["digests"]
    (run / "results.json").write_text(json.dumps(results))


def test_embedding_gives_the_runs_clusters_and_changes_nothing(run):
    saved, images = uvl.load(run), real_digits()[1].images[:100]
    method = method_of(run)
    before = {name: weight.clone() for name, weight in method.state_dict().items()}
    features = method.embed(torch.tensor(images) / 255).detach()
    assert saved.clusterer_.predict(features).tolist() == clusters_of(run)
    torch.testing.assert_close(method.state_dict(), before, rtol=0, atol=0)
    for form in images, images / 255, torch.tensor(images) / 255, images.astype(float):
        torch.testing.assert_close(method.embed_all(form), features)
    for form in images / 127.5 - 1, images / 250, images.astype(np.uint16) * 16:
        with pytest.raises(ValueError, match=r"bytes, or floats in \[0, 1\]"):
            method.embed_all(form)


@pytest.mark.parametrize("name", [CHECKPOINT, CLUSTERER])
@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_zeroed_bytes_are_noticed_without_a_digest(name, share, run):
    drop_digests(run)
    size = (run / name).stat().st_size
    with (run / name).open("r+b") as file:
        file.seek(int(share * size))
        file.write(bytes(min(16384, size // 20)))
    with pytest.raises(ValueError, match=f"{name} is .*damaged"):
        uvl.load(run)


@pytest.mark.parametrize("name", [CHECKPOINT, CLUSTERER])
def test_another_runs_file_is_noticed(name, run, two_runs):
    uvl.load(run)
    shutil.copy(two_runs[1] / name, run / name)
    with pytest.raises(ValueError, match=f"{name} does not belong"):
        uvl.load(run)


def test_training_refuses_another_runs_checkpoint_in_a_folder(run, two_runs, flags, tmp_path):
    shutil.copy(two_runs[1] / CHECKPOINT, run / CHECKPOINT)
    scoring = "--evaluate_only=true", "--run_dir", tmp_path / "scored"
    with pytest.raises(SystemExit, match="does not belong"):
        train(*flags, "--ckpt_path", run / CHECKPOINT, *scoring)
    (run / "results.json").unlink()
    with pytest.raises(SystemExit, match="saved with another seed_everything"):
        train(*flags, "--ckpt_path=last", "--run_dir", run)


STRANGER = """
from lightning_modules.neighbour_contrast import NeighbourContrast
open("ran", "w").close()
class Own(NeighbourContrast): ...
"""


def edit_model(run, **changes):
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["model"]["class_path"] = changes.pop("class_path", config["model"]["class_path"])
    config["model"]["init_args"] |= changes
    (run / "config.yaml").write_text(yaml.safe_dump(config))


@pytest.fixture
def stranger(tmp_path, monkeypatch):
    """A module that could be imported, and leaves a file if it is."""
    (tmp_path / "stranger.py").write_text(STRANGER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "ran"
    sys.modules.pop("stranger", None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"class_path": "stranger.Own"}, "stranger.Own, which is not imported"),
        ({"backbone": {"class_path": "stranger.Own"}}, "which is not imported"),
        ({"backbone": "stranger.Own"}, "backbone"),
        ({"class_path": "os.system"}, "no Method"),
        (
            {"backbone": {"class_path": "logging.FileHandler", "init_args": {"filename": "ran"}}},
            "does not belong",
        ),
    ],
)
def test_a_stored_config_runs_no_strangers_code(changes, message, run, stranger):
    edit_model(run, **changes)
    with pytest.raises(ValueError, match=message):
        uvl.load(run)
    assert not stranger.exists()


def test_a_class_that_the_caller_imports_is_built(run, stranger, tmp_path):
    edit_model(run, class_path="stranger.Own")
    images = write_digits(tmp_path / "images", 3)
    predict([f"--run_dir={run}", f"--images={images}", "--out=out", "--import=stranger"])
    assert type(method_of(run)).__name__ == "Own"
