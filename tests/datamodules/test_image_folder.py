"""A folder as a data set: its cache, its labels, and training on it."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageOps
from sklearn.metrics import adjusted_rand_score

from datamodules.files import reading
from datamodules.image_folder import ImageFolder
from tests.folders import digit_picture, photograph, write_digits
from tests.helpers import METHOD_CONFIGS, contents_of, results_of, rows_of, train
from tests.uvl.training.configs.test_errors import refusal

QUICK = "--trainer.accelerator=cpu", "--data.shortest_epoch=0", "--data.batch_size=32"


def images_of(root):
    decoded = ImageFolder(str(root)).decoded
    return dict(zip(decoded.names, np.array(decoded.images), strict=True))


def test_only_new_and_changed_files_are_decoded_again(tmp_path, monkeypatch):
    root, opened = write_digits(tmp_path, 12), []
    before, decode = images_of(root), reading.decode
    monkeypatch.setattr(
        reading, "decode", lambda path, *rest: opened.append(path.name) or decode(path, *rest)
    )
    assert images_of(root).keys() == before.keys()
    assert opened == []

    digit_picture(5).save(root / "0000.png")
    digit_picture(6).save(root / "new.png")
    (root / "0001.png").unlink()
    after = images_of(root)
    assert sorted(opened) == ["0000.png", "new.png"]
    assert "0001.png" not in after
    for now, earlier in ("0000", "0005"), ("new", "0006"), ("0002", "0002"):
        assert np.array_equal(after[f"{now}.png"], before[f"{earlier}.png"])


def test_a_broken_file_is_listed_again_and_the_cache_stands(tmp_path):
    root, cache = write_digits(tmp_path / "mine", 12), tmp_path / "cache"
    (root / "broken.png").touch()

    def opened():
        skipped = ImageFolder(str(root), cache=str(cache)).skipped
        return [name for name, _ in skipped], next(cache.glob("*/*.pixels")).stat().st_ino

    assert (["broken.png"], opened()[1]) == opened()
    digit_picture(0).save(root / "broken.png")
    assert opened()[0] == []


DAMAGES = {
    "half zeroed": ("*.pixels", lambda whole: whole[: len(whole) // 2].ljust(len(whole), b"\0")),
    "cut": ("*.pixels", lambda whole: whole[:100]),
    "zeroed index": ("index.json", lambda whole: bytes(len(whole))),
    "another index": ("index.json", lambda _: b"{}"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_is_built_again(damage, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("datamodules.image_folder.user_cache_path", lambda _: tmp_path / "cache")
    root, (pattern, change) = write_digits(tmp_path / "mine", 12), DAMAGES[damage]
    before, file = images_of(root), next(tmp_path.glob(f"cache/*/{pattern}"))
    file.write_bytes(change(file.read_bytes()))
    np.testing.assert_equal(images_of(root), before)
    assert "is damaged, and is built again" in capsys.readouterr().err


def test_a_cache_that_cannot_be_written_gives_way_unless_it_was_asked_for(tmp_path, monkeypatch):
    root, home = write_digits(tmp_path / "mine", 12), tmp_path / "home"
    expected = images_of(root)
    home.touch()  # not even an administrator can write below a file
    monkeypatch.setattr("datamodules.image_folder.user_cache_path", lambda _: home / "cache")
    np.testing.assert_equal(images_of(root), expected)
    with pytest.raises(OSError, match=r"give another --data\.cache"):
        ImageFolder(str(root), cache=str(home / "cache"))


def test_a_mapped_cache_is_neither_replaced_nor_deleted_as_windows_demands(tmp_path, monkeypatch):
    root, cache = write_digits(tmp_path / "mine", 12), str(tmp_path / "cache")
    running = ImageFolder(str(root), cache=cache).decoded
    mapped = Path(running.images.filename)

    def guarded(action):
        def act(*paths, **options):
            if mapped in paths:
                raise PermissionError(13, "used by another process")
            return action(*paths, **options)

        return act

    with monkeypatch.context() as windows:
        for name in "replace", "rename", "unlink":
            windows.setattr(Path, name, guarded(getattr(Path, name)))
        digit_picture(0).save(root / "0000.png", compress_level=0)  # the same pixels
        assert np.array_equal(ImageFolder(str(root), cache=cache).decoded.images, running.images)
    (root / "0000.png").unlink()
    ImageFolder(str(root), cache=cache)
    assert len(list(Path(cache).glob("*/*.pixels"))) == 1


KILLED_WHILE_READING = """
import multiprocessing, os, pathlib, sys
from datamodules.files import reading
reading._workers = lambda *_: 2
root = pathlib.Path(sys.argv[1])
reads = reading.read_each(root, os.listdir(root), 8, id)
next(reads)
print(len(multiprocessing.active_children()), flush=True)
os.kill(os.getpid(), 9)
"""


def test_workers_end_with_a_parent_that_is_killed(tmp_path):
    """They hold its output open, so the command ends only when they do."""
    command = [sys.executable, "-c", KILLED_WHILE_READING, write_digits(tmp_path, 4)]
    ended = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2], timeout=120)
    assert int(ended.stdout) == 2


def test_a_picture_too_large_for_a_worker_is_left_to_the_parent(tmp_path, monkeypatch):
    root, alone, read_alone = write_digits(tmp_path, 12), [], reading.read_image
    digit_picture(0).resize((100, 100)).save(root / "large.png")
    monkeypatch.setattr(reading, "_workers", lambda *_: 2)
    monkeypatch.setattr(reading, "MOST_BYTES", 4 * 100 * 100)
    monkeypatch.setattr(
        reading, "read_image", lambda *given: alone.append(given[1]) or read_alone(*given)
    )
    assert len(images_of(root)) == 13
    assert alone == ["large.png"]


def test_a_batch_that_would_exhaust_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("datamodules.image_folder.LARGEST_STEP", 400 * 32 * 32 * 5)
    root = str(write_digits(tmp_path, 12))
    with pytest.raises(ValueError, match=r"batch of 10 .* --data\.batch_size 5$"):
        ImageFolder(root).setup("fit")
    monkeypatch.setattr("datamodules.batches.sizes.MOST_PIXELS", 32 * 32 * 5)
    monkeypatch.setattr("datamodules.batches.sizes.PIXELS_AT_ONCE", 1)
    fitting = ImageFolder(root, batch_size=5, val_size=7)
    fitting.setup("fit")
    assert [len(batch.images) for batch in fitting.val_dataloader()] == [5, 2]


@pytest.mark.filterwarnings("ignore:Collapse")
@pytest.mark.real_report
def test_the_fewest_images_and_all_blank_still_get_a_report(tmp_path):
    root = write_digits(tmp_path / "mine", 10, change=lambda picture: picture.point(lambda _: 255))
    flags = f"--data.root={root}", "--clusters=auto", "--trainer.max_epochs=1"
    train("--config=image_folder", *QUICK, *flags, "--run_dir", tmp_path / "run")
    assert "0009.png" in (tmp_path / "run/report.html").read_text()


def test_workers_read_what_one_process_reads(tmp_path, monkeypatch):
    alone = images_of(write_digits(tmp_path / "alone", 70))
    monkeypatch.setattr(reading, "_workers", lambda *_: 2)
    together = images_of(write_digits(tmp_path / "together", 70))
    assert all(np.array_equal(together[name], image) for name, image in alone.items())


def test_labels_for_unreadable_files_alone_are_named_as_such(tmp_path):
    root = write_digits(tmp_path / "mine", 10)
    (root / "cats").mkdir()
    (root / "cats/a.png").touch()
    (tmp_path / "labels.csv").write_text("path,label\ncats/a.png,cat\n")
    for labels in "folders", str(tmp_path / "labels.csv"):
        with pytest.raises(ValueError, match=r"only files that cannot be read .*png' is empty"):
            ImageFolder(str(root), labels)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give the folder of your images"),
        (["--data.root=absent"], "absent does not exist"),
        (["--data.root=empty"], "holds no PNG"),
        (["--data.root=mine", "--run_dir=mine/run"], "lies in the image folder"),
        (["--data.root=mine", "--data.labels=folders"], "needs a folder for each class"),
        (["--data.root=mine", "--clusters=50"], "50 clusters are more than the 18 images"),
        (["--data.root=mine", "--clusters=some"], "clusters must be a whole number or"),
    ],
)
def test_a_mistake_is_named(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    write_digits(tmp_path / "mine", 20)
    before = set(tmp_path.rglob("*"))
    assert message in refusal("--config=image_folder", *flags)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("config", METHOD_CONFIGS)
@pytest.mark.filterwarnings("ignore:Collapse")
def test_every_method_trains_without_labels(config, tmp_path):
    root = write_digits(tmp_path / "mine", 150)
    data = "--data=datamodules.image_folder.ImageFolder", f"--data.root={root}", "--data.size=24"
    one_epoch = "--trainer.max_epochs=1", "--trainer.check_val_every_n_epoch=1"
    train(f"--config={config}", *data, *QUICK, *one_epoch, "--run_dir", tmp_path / "r")
    results = results_of(tmp_path / "r")
    assert (results["accuracy"], results["n_test"]) == (None, 150)
    logged = rows_of(tmp_path / "r/metrics.csv")[0]
    assert f"val_{results['clusterer']}/silhouette" in logged
    assert not [name for name in logged if name.startswith("val") and "accuracy" in name]


def test_the_recipe_sorts_dark_drawings(tmp_path, capsys):
    root = write_digits(tmp_path / "all", 600, by_class=True, change=ImageOps.invert)
    (tmp_path / "mine").mkdir()
    for digit in "067":
        (root / digit).rename(tmp_path / "mine" / digit)
    root = tmp_path / "mine"
    (root / "0/broken.png").write_text("no image")
    before = contents_of(root)
    flags = "--config=image_folder", "--data.root", root, "--data.labels=folders", "--clusters=3"
    train(*flags, *QUICK, "--trainer.max_epochs=0", "--run_dir", tmp_path / "untrained")
    epochs = "--trainer.max_epochs=24", "--trainer.check_val_every_n_epoch=24"
    train(*flags, *QUICK, *epochs, "--run_dir", tmp_path / "run")
    results, printed = results_of(tmp_path / "run"), capsys.readouterr()
    assert (results["clusters"], results["method_details"]["views"]) == (3, "drawings")
    assert results["accuracy"] > 0.9 > results_of(tmp_path / "untrained")["accuracy"] + 0.05
    assert "0/broken.png" in printed.err
    assert list(results["dataset_details"]["skipped"]) == ["0/broken.png"]
    assert contents_of(root) == before


def test_photographs_get_their_own_views_and_any_number_of_clusters(tmp_path):
    (tmp_path / "mine").mkdir()
    for index in range(96):
        scene, draw = photograph(index % 4, (80, 64)), random.Random(index)
        left, top = draw.randrange(16), draw.randrange(16)
        scene.crop((left, top, left + 64, top + 48)).save(tmp_path / f"mine/{index:02}.jpg")
    flags = (
        "--clusters=4",
        "--trainer.max_epochs=25",
        "--trainer.check_val_every_n_epoch=25",
        "--data.size=16",
    )
    train(
        "--config=image_folder",
        "--data.root",
        tmp_path / "mine",
        *QUICK,
        *flags,
        "--run_dir",
        tmp_path / "run",
    )
    assert results_of(tmp_path / "run")["method_details"]["views"] == "photographs"
    clusters = [row["cluster"] for row in rows_of(tmp_path / "run/test_clusters.csv")]
    assert adjusted_rand_score([0, 1, 2, 3] * 24, clusters) > 0.8


def test_training_is_as_long_as_the_folder_deserves(tmp_path):
    def images_seen(count):
        data = ImageFolder(str(write_digits(tmp_path / str(count), count)))
        return data.suggested_epochs * len(data.train_dataloader().dataset)

    assert 1.5 < images_seen(1000) / images_seen(250) < 2.5


def test_ten_images_train_with_the_default_number_of_clusters(tmp_path):
    folder = write_digits(tmp_path / "images", 10)
    flags = "--config=image_folder", "--trainer.accelerator=cpu", "--trainer.max_steps=2"
    with pytest.warns(UserWarning, match="only 8 training images, so there are 8 clusters"):
        train(*flags, "--data.root", folder, "--run_dir", tmp_path / "run")
    assert results_of(tmp_path / "run")["clusters"] == 8
    assert len(rows_of(tmp_path / "run/test_clusters.csv")) == 10
