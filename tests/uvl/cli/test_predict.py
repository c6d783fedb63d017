"""A saved run sorts files as it sorted its test images, and leaves the user's files alone."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import uvl
from tests.folders import digit_picture, write_digits
from tests.helpers import clusters_of, contents_of, results_of, rows_of, train
from uvl.cli.predict import main

ODD_NAMES = ["=SUM(1).png", "-2+3.png", 'a,"b";c.png', "line\nbreak.png", "é猫/<b>.png"]


def predict(*arguments):
    main([str(word) for word in arguments])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A run on 60 files, which are gone."""
    folder = tmp_path_factory.mktemp("saved")
    root = write_digits(folder / "images", 60)
    data = "--data=datamodules.image_folder.ImageFolder", f"--data.root={root}"
    train("--config=kmeans_mnist", *data, f"--data.cache={folder}", "--run_dir", folder / "run")
    shutil.rmtree(root)
    return folder / "run"


def test_rendered_views_are_resized_and_inverted_as_in_training(chairs_root, tmp_path):
    flags = f"--data.root={chairs_root}", "--data.size=16", "--run_dir", tmp_path / "run"
    train("--config=kmeans_shapenet", *flags)
    (tmp_path / "views").mkdir()
    for index, view in enumerate(np.load(chairs_root / "test_images.npy")):
        Image.fromarray(view).save(tmp_path / f"views/{index:03}.png")
    clusters = uvl.load(tmp_path / "run").predict(tmp_path / "views")
    assert (clusters == clusters_of(tmp_path / "run")).mean() > 0.98  # resizing rounds otherwise


def test_the_outputs(saved, tmp_path, capsys):
    images, out = write_digits(tmp_path / "my images", 60, change=ImageOps.invert), tmp_path / "out"
    (images / "broken.png").touch()
    before = contents_of(images)
    predict("--run_dir", saved, "--images", images, "--out", out, "--files", "copy")
    rows = rows_of(out / "clusters.csv")
    assert list(rows[0]) == ["path", "cluster", "confidence"]
    assert [row["path"] for row in rows] == [f"{index:04}.png" for index in range(60)]
    assert [int(row["cluster"]) for row in rows] == clusters_of(saved)
    assert np.load(out / "embeddings.npy").shape == (60, 32 * 32)
    assert [row["path"] for row in rows_of(out / "skipped.csv")] == ["broken.png"]
    assert "broken.png" in capsys.readouterr().err
    assert "broken.png" in (out / "report.html").read_text()
    copies = {out / "clusters" / r["cluster"] / r["path"]: before[images / r["path"]] for r in rows}
    assert contents_of(out / "clusters") == copies
    assert contents_of(images) == before


def test_any_name_stays_text_and_leads_to_its_file(saved, tmp_path):
    images, out = tmp_path / "images", tmp_path / "out"
    for index, name in enumerate(ODD_NAMES):
        (images / name).parent.mkdir(parents=True, exist_ok=True)
        digit_picture(index).save(images / name)
    predict("--run_dir", saved, "--images", images, "--out", out, "--files", "link")
    rows = rows_of(out / "clusters.csv")
    assert sorted(os.path.normpath(row["path"]) for row in rows) == sorted(ODD_NAMES)
    for row in rows:
        assert row["path"][0] not in "=+-@"
        assert (out / "clusters" / row["cluster"] / row["path"]).samefile(images / row["path"])


def test_labels_add_an_accuracy(saved, tmp_path, capsys):
    images = write_digits(tmp_path / "images", 60, by_class=True)
    predict("--run_dir", saved, "--images", images, "--out", tmp_path / "out", "--labels=folders")
    assert results_of(saved)["accuracy"] is None
    assert float(capsys.readouterr().out.split("Accuracy:")[1].split()[0]) > 0.5


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--run_dir=images", "holds no run"),
        ("--images=absent", "absent does not exist"),
        ("--images=broken", "no image in broken could be read"),
        ("--out=images/sorted", "lies in the image folder"),
        ("--out=done", "exists already"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(flag, message, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "images", 2)
    for path in tmp_path / "done/clusters.csv", tmp_path / "broken/a.png":
        path.parent.mkdir()
        path.write_text("mine")
    before = contents_of(tmp_path)
    with pytest.raises(SystemExit, match=message):
        predict("--run_dir", saved, "--images=images", "--out=out", flag)
    assert contents_of(tmp_path) == before


def sort(saved, images, *flags):
    out = images.parent / "out"
    predict("--run_dir", saved, "--images", images, "--out", out, *flags)
    return out


def after_sorting(monkeypatch, action):
    predicted = uvl.Sorter.sort
    monkeypatch.setattr(uvl.Sorter, "sort", lambda *a, **k: [predicted(*a, **k), action()][0])


def test_one_crowded_cluster_is_warned_of(saved, tmp_path, capsys):
    assert uvl.load(saved).sort(write_digits(tmp_path / "varied", 20)).warning is None
    out = sort(saved, write_digits(tmp_path / "same", 20, change=lambda _: digit_picture(0)))
    warning = "one cluster holds 100% of the images. Most of the images are blank"
    assert capsys.readouterr().err.count(f"warning: {warning}") == 1
    assert warning in (out / "report.html").read_text()


def test_an_image_deleted_before_the_report_costs_nothing(saved, tmp_path, monkeypatch, capsys):
    images = write_digits(tmp_path / "images", 5)
    after_sorting(monkeypatch, (images / "0002.png").unlink)
    out = sort(saved, images, "--files=copy")
    assert (len(rows_of(out / "clusters.csv")), len(contents_of(out / "clusters"))) == (5, 4)
    assert "0002.png was deleted" in capsys.readouterr().err


def test_labels_for_unreadable_files_alone_are_refused(saved, tmp_path):
    images = write_digits(tmp_path / "images", 5)
    (images / "broken.png").touch()
    (tmp_path / "labels.csv").write_text("path,label\nbroken.png,cat\n")
    with pytest.raises(SystemExit, match="only files that cannot be read have labels"):
        sort(saved, images, "--labels", tmp_path / "labels.csv")


def test_unreadable_metrics_cost_only_the_curves(saved, tmp_path, capsys):
    run = shutil.copytree(saved, tmp_path / "run")
    (run / "metrics.csv").write_text("step,loss\n1,high\n")
    assert len(rows_of(sort(run, write_digits(tmp_path / "images", 5)) / "clusters.csv")) == 5
    assert "the report has no curves" in capsys.readouterr().err


def test_sigterm_leaves_nothing(saved, tmp_path, monkeypatch):
    after_sorting(monkeypatch, lambda: signal.raise_signal(signal.SIGTERM))
    usual = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        sort(saved, write_digits(tmp_path / "images", 5))
    assert ((tmp_path / "out").exists(), signal.getsignal(signal.SIGTERM)) == (False, usual)


def test_links_without_the_privilege(saved, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(22, "A required privilege is not held by the client")

    images = write_digits(tmp_path / "images", 3)
    monkeypatch.setattr(Path, "symlink_to", refuse)
    with monkeypatch.context() as another_disk:
        another_disk.setattr(Path, "hardlink_to", refuse)
        with pytest.raises(SystemExit, match="use --files copy"):
            sort(saved, images, "--files=link")
    links = list(sort(saved, images, "--files=link").glob("clusters/*/*"))
    assert [link.samefile(images / link.name) for link in links] == [True] * 3
