"""The exports are clean, split and selected, and the labeller leaves as one file."""

import json
import shutil
from collections import Counter
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

import uvl
from tests.folders import difference, scene, write_scenes, write_tiny_dinov2
from tests.helpers import PIXELS, REPOSITORY, exported_by, rows_of, sort, write_answers
from uvl.cli.predict import main as predict

SIZES = 40, 20, 10


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write_scenes(home / "images/train", SIZES)
    (home / "images/test").mkdir()
    shutil.copy(home / "images/train/003-0.png", home / "images/test/twin-of-003-0.png")
    scene(1, 4).resize((56, 56)).save(home / "images/test/edit-1.jpg", quality=90)
    Image.new("RGB", (64, 64), "white").save(home / "images/test/blank.png")
    answers = {f"train/00{seed}-{kind}.png": "abc"[kind] for kind in range(3) for seed in range(2)}
    flags = f"--backbone={write_tiny_dinov2(home / 'tiny')}", "--data.size=28", "--clusters=3"
    sort(
        home / "images",
        home / "sorted",
        *flags,
        "--answers",
        write_answers(home / "a.csv", answers),
    )
    return home


def exported(home, out, *flags):
    sort(home / "images", out, "--from", home / "sorted", *flags)
    return exported_by(out)


def test_copies_and_blanks_are_left_out_with_their_reasons(home):
    left_out = {row["path"]: row["reason"] for row in rows_of(home / "sorted/exports/left_out.csv")}
    assert left_out == {
        "test/blank.png": "blank",
        "test/edit-1.jpg": "duplicate",
        "test/twin-of-003-0.png": "duplicate",
    }
    rows = rows_of(home / "sorted/exports/labels.csv")
    assert (len(rows), list(rows[0])) == (sum(SIZES), ["path", "label", "source", "confidence"])


def test_copies_that_leak_between_the_folders_own_splits_are_listed(home):
    groups = {}
    for row in rows_of(home / "sorted/leaks.csv"):
        groups.setdefault(row["group"], set()).add(row["path"])
    assert list(groups.values()) == [
        {"test/edit-1.jpg", "train/004-1.png"},
        {"test/twin-of-003-0.png", "train/003-0.png"},
    ]


@pytest.mark.parametrize("share", [0.2, 0.5, 0.7])
def test_a_split_is_stratified_and_parts_no_copies(share, home, tmp_path):
    rows = exported(home, tmp_path, f"--split={share}", "--keep_all", "--files=link")
    assert rows["test/edit-1.jpg"]["split"] == rows["train/004-1.png"]["split"]
    assert rows["test/twin-of-003-0.png"]["split"] == rows["train/003-0.png"]["split"]
    for name, size in Counter(row["label"] for row in rows.values()).items():
        val = sum(row["split"] == "val" for row in rows.values() if row["label"] == name)
        assert val == round(share * size) == len(list(tmp_path.glob(f"classes/val/{name}/*/*")))


def test_a_selection_covers_every_kind(home, tmp_path):
    assert sorted(row["label"] for row in exported(home, tmp_path, "--select=3").values()) == [
        *"abc"
    ]


def test_an_answer_is_taken_back_and_classes_merge(home):
    sorter = uvl.load(home / "sorted").teach({"train/000-2.png": None, "train/001-2.png": None})
    assert sorter.classes_.tolist() == ["a", "b"]
    assert set(sorter.rename({"a": "b"}).names_) == {"b", ""}
    with pytest.raises(ValueError, match="no class 'a'"):
        sorter.rename({"a": "c"})


def test_one_file_is_predicted(home, tmp_path, capsys):
    scene(2, 50).save(tmp_path / "new.png")
    predict([f"--run_dir={home}/sorted", f"--images={tmp_path}/new.png", f"--out={tmp_path}/out"])
    [row] = rows_of(tmp_path / "out/clusters.csv")
    assert (row["path"], row["label"]) == ("new.png", "c")
    assert "c, with a probability of" in capsys.readouterr().out


def test_the_labeller_runs_in_onnxruntime(home, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    exported(home, tmp_path, "--onnx")
    [file] = (tmp_path / "exports").glob("labeller*")
    session, sorter = onnxruntime.InferenceSession(file), uvl.load(tmp_path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [*"abc"]
    assert str(REPOSITORY).encode() not in file.read_bytes()
    for side, count in (64, 3), (90, 1):
        images = np.stack([scene(kind, 60, side) for kind in range(count)]).transpose(0, 3, 1, 2)
        [found] = session.run(["probabilities"], {"images": images})
        np.testing.assert_allclose(found, sorter.predict_proba(images), atol=0.03)


def test_a_round_keeps_the_flags_of_the_exports_until_they_are_forgotten(home, tmp_path):
    first = exported(
        home, tmp_path / "a", "--split=0.3", "--select=60", "--files=copy", "--keep_all"
    )
    sort(home / "images", tmp_path / "b", "--from", tmp_path / "a")
    assert exported_by(tmp_path / "b") == first
    assert len(list(tmp_path.glob("b/classes/*/*/*/*"))) == 60
    forget = (f"--forget={flag}" for flag in ("split", "select", "files", "keep_all"))
    sort(home / "images", tmp_path / "c", "--from", tmp_path / "b", *forget)
    assert exported_by(tmp_path / "c") == exported_by(home / "sorted")
    assert not (tmp_path / "c/classes").exists()


def test_dropped_images_leave_a_result_that_has_no_classes(tmp_path):
    kinds = write_scenes(tmp_path / "images", [8, 8])
    (tmp_path / "a.csv").write_text("path,label,identity,action,was\n003-1.png,,,drop outliers,\n")
    sort(
        tmp_path / "images",
        tmp_path / "out",
        *PIXELS,
        "--answers",
        tmp_path / "a.csv",
        "--files=link",
    )
    kept = kinds.keys() - {"003-1.png"}
    assert exported_by(tmp_path / "out").keys() == kept
    assert {path.name for path in tmp_path.glob("out/clusters/*/*")} == kept


def test_label_studio_is_shown_a_jpeg_of_a_file_that_no_browser_reads(tmp_path):
    write_scenes(tmp_path / "my images", [6, 6])
    scene(0, 50).save(tmp_path / "my images/scan.tif")
    answers = write_answers(tmp_path / "a.csv", {"scan.tif": "a", "000-1.png": "b"})
    sort(tmp_path / "my images", tmp_path / "first", *PIXELS, "--answers", answers)
    sort(tmp_path / "my images", tmp_path / "next", "--from", tmp_path / "first")
    for out in "first", "next":
        tasks = json.loads((tmp_path / out / "exports/label-studio/tasks.json").read_text())
        assert len(tasks) == 13
        for task in tasks:
            with Image.open(tmp_path / unquote(task["data"]["image"].partition("?d=")[2])) as shown:
                assert shown.format in ("PNG", "JPEG")
                with Image.open(tmp_path / "my images" / task["data"]["path"]) as original:
                    assert difference(shown, original) < 10


def test_a_twin_is_exported_for_a_file_that_has_gone(tmp_path):
    write_scenes(images := tmp_path / "images", [6, 6])
    shutil.copy(images / "000-0.png", images / "twin-of-000-0.png")
    sorter = uvl.Sorter(2, "paper/kmeans_mnist", overrides={"data.size": 8}).fit(images)
    (images / "000-0.png").unlink()
    with pytest.warns(UserWarning, match="1 images have gone"):
        sorter.teach({"000-0.png": "a"}).save(tmp_path / "out", files="link")
    assert exported_by(tmp_path / "out")["twin-of-000-0.png"]["source"] == "answered"
