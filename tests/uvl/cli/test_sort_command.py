"""`python -m uvl`, with an untrained imitation of DINOv2."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter
from PIL.PngImagePlugin import PngInfo
from sklearn.metrics import adjusted_rand_score
from torchvision.datasets import ImageFolder

import uvl
from clustering.diffusion import Diffusion
from tests.folders import digit_picture, scene, write_digits, write_scenes, write_tiny_dinov2
from tests.helpers import REPOSITORY, contents_of, results_of, rows_of, sort, write_answers
from uvl.cli.predict import main as predict
from uvl.cli.sort import main
from uvl.exports.tools import folder_names
from uvl.features.cache import FeatureCache

SIZES = 40, 25, 15
CLASSES = "=SUM(A1)", "../up/<b>", "Zoë"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return f"--backbone={write_tiny_dinov2(tmp_path_factory.mktemp('tiny'))}", "--data.size=42"


@pytest.fixture(scope="module")
def first(tmp_path_factory, tiny):
    """A folder, each file's kind, and the folder's result."""
    home = tmp_path_factory.mktemp("first")
    kinds = write_scenes(home / "my images", SIZES)
    (home / "my images/broken.png").write_bytes(b"\x89PNG")
    words = [sys.executable, "-m", "uvl", home / "my images", "--out", home / "sorted", *tiny]
    done = subprocess.run(words, cwd=REPOSITORY, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "pretrained" in done.stdout
    return home / "my images", kinds, home / "sorted"


@pytest.fixture(scope="module")
def answered(first, tmp_path_factory):
    images, _, earlier = first
    home = tmp_path_factory.mktemp("answered")
    answers = {f"000-{kind}.png": name for kind, name in enumerate(CLASSES)}
    flags = "--from", earlier, "--answers", write_answers(home / "answers.csv", answers)
    sort(images, home / "out", *flags, "--files=copy")
    return home / "out"


def clusters_in(folder):
    return {row["path"]: row["cluster"] for row in rows_of(folder / "clusters.csv")}


def test_it_finds_the_kinds_and_writes_the_contracts_files(first):
    _, kinds, out = first
    rows = rows_of(out / "clusters.csv")
    columns = "path", "cluster", "confidence", "label", "duplicate_group", "outlier_score"
    assert tuple(rows[0]) == (*columns, "label_confidence")
    assert [row["path"] for row in rows] == sorted(kinds)
    assert {row["path"]: int(row["cluster"]) for row in rows} == kinds  # the largest is 0
    assert {(row["label"], row["duplicate_group"]) for row in rows} == {("", "")}
    assert sorted(row["path"] for row in rows_of(out / "questions.csv")) == sorted(kinds)
    assert [row["path"] for row in rows_of(out / "skipped.csv")] == ["broken.png"]
    assert len(np.load(out / "embeddings.npy")) == len(rows)
    assert not list(out.glob(".*"))


def test_another_number_needs_no_network(first, tmp_path, monkeypatch):
    images, _, earlier = first
    monkeypatch.setitem(sys.modules, "uvl.training.stored_method", None)
    rows = sort(images, tmp_path / "out", "--from", earlier, "--clusters=5")
    assert len({row["cluster"] for row in rows.values()}) == 5
    assert results_of(tmp_path / "out")["n_embedded"] == 0


def test_another_number_takes_a_stored_level(first, tmp_path, monkeypatch):
    images, _, earlier = first
    levels = rows_of(earlier / "levels.csv")
    counts = list(levels[0])[1:]
    assert counts[:3] == ["2", "3", "6"]
    for coarse, fine in itertools.pairwise(counts):
        assert len({(row[coarse], row[fine]) for row in levels}) == int(fine)
    monkeypatch.setattr(Diffusion, "_fit", None)
    rows = sort(images, tmp_path, "--from", earlier, "--clusters=6")
    assert len({(rows[row["path"]]["cluster"], row["6"]) for row in levels}) == 6
    assert uvl.load(tmp_path).predict(images).tolist() == [int(r["cluster"]) for r in rows.values()]


def test_a_grown_folder_embeds_only_new_files_and_keeps_numbers_and_answers(
    first, answered, tmp_path
):
    images = shutil.copytree(first[0], tmp_path / "images")
    new = write_scenes(images, [0, 0, 40, 20], first=100)
    (images / "000-1.png").rename(images / "renamed.png")
    rows = sort(images, tmp_path / "out", "--from", answered)
    kinds = first[1] | new | {"renamed.png": 1}
    assert results_of(tmp_path / "out")["n_embedded"] == 60
    moved = {path for path, row in rows.items() if int(row["cluster"]) != kinds[path]}
    assert moved <= new.keys()
    assert len(moved) <= 2
    labels = "'=SUM(A1)", *CLASSES[1:], ""
    assert all(row["label"] == labels[int(row["cluster"])] for row in rows.values())


def test_labels_only_score(first, tmp_path):
    images, kinds, earlier = first
    wrong = {path: place % 2 for place, path in enumerate(kinds)}
    labels = write_answers(tmp_path / "labels.csv", wrong)
    sort(images, tmp_path / "out", "--from", earlier, "--labels", labels)
    assert rows_of(tmp_path / "out/clusters.csv") == rows_of(earlier / "clusters.csv")
    assert results_of(tmp_path / "out")["accuracy"] == 20 / 80 + 13 / 80


def test_classes_are_exported(first, answered):
    images, kinds, _ = first
    assert results_of(answered)["answers"] == 3
    assert len(rows_of(answered / "questions.csv")) == len(kinds) - 3
    folders = ImageFolder(answered / "classes")
    found = {os.path.basename(path): folders.classes[number] for path, number in folders.samples}  # noqa: PTH119
    assert found == {path: folder_names(CLASSES)[kind] for path, kind in kinds.items()}

    exports = answered / "exports"
    labels = json.loads((exports / "fiftyone/labels.json").read_text())
    found = {path: labels["classes"][number] for path, number in labels["labels"].items()}
    assert (exports / "fiftyone/data").is_dir()
    assert found == {str(images / path): CLASSES[kind] for path, kind in kinds.items()}
    tasks = json.loads((exports / "label-studio/tasks.json").read_text())
    assert (len(tasks), sum("annotations" in task for task in tasks)) == (80, 3)
    choices = ET.parse(exports / "label-studio/interface.xml").iter("Choice")
    assert {choice.get("value") for choice in choices} == set(CLASSES)


def test_the_exported_table_reads_back_as_labels(first, answered, tmp_path):
    sort(first[0], tmp_path, "--from", answered, "--labels", answered / "exports/labels.csv")
    assert results_of(tmp_path)["answered_accuracy"] == 1


def test_each_name_gets_a_folder_of_its_own():
    names = ["a/b", "a%2Fb", "..", "Cat", "cat", "con", "x" * 300, "x" * 301, " end."]
    folders = folder_names(names)
    assert len({folder.casefold() for folder in folders}) == len(names)
    assert all("/" not in folder and folder[0] != "." and len(folder) < 255 for folder in folders)


def test_prediction_gives_names_and_finds_the_unfamiliar(answered, tmp_path):
    kinds = write_scenes(tmp_path / "more", [6, 6, 6, 2], first=500)
    predict([f"--run_dir={answered}", f"--images={tmp_path / 'more'}", f"--out={tmp_path / 'out'}"])
    labels = "'=SUM(A1)", *CLASSES[1:]
    for row in rows_of(tmp_path / "out/clusters.csv"):
        assert kinds[row["path"]] == 3 or row["label"] == labels[kinds[row["path"]]]
    strangest = [kinds[row["path"]] for row in rows_of(tmp_path / "out/unfamiliar.csv")]
    assert strangest[:2] == [3, 3]
    assert len(strangest) <= 4
    assert "Unfamiliar images" in (tmp_path / "out/report.html").read_text()


def test_a_result_opens_as_a_sorter_whose_answers_go_back_to_the_command(first, tmp_path):
    images, kinds, earlier = first
    sorter = uvl.load(earlier).teach({0: "a", "000-1.png": "b", images / "000-2.png": "c"})
    expected = ["abc"[kinds[path.name]] for path in sorter.paths_]
    assert sorter.names_.tolist() == expected
    assert not {0, 1, 2} & set(sorter.questions_)
    sorter.save(tmp_path / "saved")
    loaded = uvl.load(tmp_path / "saved")
    assert loaded.names_.tolist() == expected
    assert loaded.predict_names([scene(2, 900), scene(0, 900)]).tolist() == ["c", "a"]
    rows = sort(images, tmp_path / "out", "--from", tmp_path / "saved")
    assert [row["label"] for row in rows.values()] == expected


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({80: "a"}, "places are 0 to 79"),
        ({"nowhere.png": "a"}, "none of the fitted"),
        ({0: " "}, "must be a name"),
        ({0: "a", "000-0.png": "b"}, "says b, but image 0 says a"),
    ],
)
def test_a_bad_answer_teaches_nothing(first, answers, message):
    sorter = uvl.load(first[2])
    with pytest.raises(ValueError, match=message):
        sorter.teach({5: "fine"} | answers)
    assert not sorter.names_.any()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("000-0.png,a\n000-0.png,b", "line 3 says b, but line 2 says a"),
        ("000-0.png,a\nnowhere.png,b", "line 3: 'nowhere.png' is none of the images"),
        ("broken.png,a", "line 2: 'broken.png' is"),
    ],
)
def test_a_bad_answers_file_is_named_by_line_and_loses_nothing(first, tmp_path, rows, message):
    images, _, earlier = first
    before = contents_of(earlier)
    (tmp_path / "answers.csv").write_text(f"path,label\n{rows}\n")
    with pytest.raises(SystemExit, match=message):
        sort(images, tmp_path / "out", "--from", earlier, "--answers", tmp_path / "answers.csv")
    assert contents_of(earlier) == before
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name", ["store.npz", "embeddings.npy", "clusterer.npz", "sorter.json", "thumbnails.bin"]
)
def test_a_damaged_result_is_refused(first, tmp_path, name):
    earlier = shutil.copytree(first[2], tmp_path / "earlier")
    content = bytearray((earlier / name).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    (earlier / name).write_bytes(content)
    with pytest.raises(SystemExit, match=r"damaged|changed"):
        sort(first[0], tmp_path / "out", "--from", earlier)


def test_no_result_is_overwritten(first):
    with pytest.raises(SystemExit, match="exists already"):
        sort(first[0], first[2])


def test_a_stopped_run_continues(first, tiny, tmp_path, monkeypatch):
    put, flags, out = FeatureCache.put, (*tiny, "--cache", tmp_path / "cache"), tmp_path / "out"
    stored = []

    def put_some_then_stop(cache, entries):
        put(cache, entries)
        stored.extend(key for key in entries if len(entries[key]) > 32)  # the others are digests
        if len(stored) >= 30:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(FeatureCache, "put", put_some_then_stop)
        with pytest.raises(SystemExit, match="130"):
            sort(first[0], out, *flags)
    sort(first[0], out, *flags)
    assert results_of(out)["n_embedded"] == 80 - len(stored) > 0
    assert clusters_in(out) == clusters_in(first[2])


def test_python_writes_what_the_command_does(first, tiny, tmp_path):
    images, _, by_command = first
    sorter = uvl.Sorter(backbone=tiny[0].partition("=")[2], overrides={"data.size": 42})
    with pytest.warns(UserWarning, match="broken.png"):
        sorter.fit(images).save(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {
        file.name for file in by_command.iterdir()
    }
    for table in by_command.glob("*.csv"):
        assert rows_of(tmp_path / table.name) == rows_of(table)


def test_new_names_and_metadata_change_nothing_and_embed_nothing(first, tiny, tmp_path):
    (tmp_path / "images").mkdir()
    comment = PngInfo()
    comment.add_text("Comment", "seen")
    for name in first[1]:
        Image.open(first[0] / name).save(tmp_path / f"images/{name[::-1]}.png", pnginfo=comment)
    rows = sort(tmp_path / "images", tmp_path / "out", *tiny)
    assert {name[-5::-1]: row["cluster"] for name, row in rows.items()} == clusters_in(first[2])
    assert results_of(tmp_path / "out")["n_embedded"] == 0


def test_own_embeddings_replace_the_network(first, tmp_path):
    images, kinds, _ = first
    halves = np.arange(len(kinds)) % 2
    features = np.random.default_rng(0).normal(10 * halves[:, None], size=(len(kinds), 8))
    np.save(tmp_path / "own.npy", features)
    rows = sort(images, tmp_path / "out", "--embeddings", tmp_path / "own.npy", "--clusters=2")
    assert adjusted_rand_score([row["cluster"] for row in rows.values()], halves) == 1
    assert sort(images, tmp_path / "again", "--from", tmp_path / "out") == rows
    np.save(tmp_path / "own.npy", features[1:])
    with pytest.raises(SystemExit, match=r"79 rows in .* but 80 images"):
        sort(images, tmp_path / "short", "--embeddings", tmp_path / "own.npy")


@pytest.mark.parametrize("head", [f"{name}_features" for name in ("scan", "iic", "turtle", "temi")])
def test_a_head_trains_on_the_stored_features_alone(head, first, tmp_path, monkeypatch):
    images, kinds, earlier = first
    monkeypatch.setitem(sys.modules, "uvl.training.stored_method", None)
    rows = sort(images, tmp_path, "--from", earlier, "--head", head)
    assert results_of(tmp_path)["clusterer"] == "own3"
    assert (
        adjusted_rand_score(
            [row["cluster"] for row in rows.values()], [kinds[path] for path in rows]
        )
        > 0.5
    )


def test_one_cluster_is_split_anew(first, tmp_path):
    sort(first[0], tmp_path / "out", "--from", first[2], "--files=link")
    part = tmp_path / "out/clusters/0"
    rows = sort(part, tmp_path / "parts", "--from", tmp_path / "out", "--clusters=3")
    assert (len(rows), {row["cluster"] for row in rows.values()}) == (40, {"0", "1", "2"})
    assert results_of(tmp_path / "parts")["n_embedded"] == 0


def test_a_new_seed_is_used_and_then_kept(first, tmp_path, monkeypatch):
    fit, seeds = Diffusion._fit, []
    monkeypatch.setattr(Diffusion, "_fit", lambda *given: seeds.append(given[2]) or fit(*given))
    sort(first[0], tmp_path / "a", "--from", first[2], "--seed=5")
    sort(first[0], tmp_path / "b", "--from", tmp_path / "a", "--clusters=4")
    assert seeds == [5, 5] == [results_of(tmp_path / out)["seed"] for out in "ab"]


def test_an_earlier_result_keeps_its_network(first, tmp_path):
    with pytest.raises(SystemExit, match="keeps the network"):
        sort(first[0], tmp_path, "--from", first[2], "--config=folder_scratch")


def test_the_report_holds_no_absolute_path(first, answered):
    for out in first[2], answered:
        page = (out / "report.html").read_text()
        assert first[0].parents[1].name not in page
    assert '"originals":"../my%20images"' in (first[2] / "report.html").read_text()


def test_prediction_scores_the_labels_that_it_writes(first, answered, tmp_path, capsys):
    images, kinds, _ = first
    for shift, accuracy in (1, "0.0000"), (0, "1.0000"):
        truth = {path: CLASSES[(kind + shift) % 3] for path, kind in kinds.items()}
        labels = write_answers(tmp_path / "labels.csv", truth)
        places = f"--run_dir={answered}", f"--images={images}", f"--out={tmp_path / accuracy}"
        predict([*places, f"--labels={labels}"])
        assert f"Accuracy: {accuracy}" in capsys.readouterr().out


def test_an_image_folder_loads_the_pictures_that_were_labelled(tiny, tmp_path):
    kinds = write_scenes(images := tmp_path / "images", [6, 6])
    upright, turned = scene(0, 90), Image.Exif()
    turned[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(images / "turned.png", exif=turned)
    grey = np.asarray(scene(0, 91).convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(images / "deep.png")
    answers = dict.fromkeys([*kinds, "turned.png", "deep.png"], "all")
    flags = "--answers", write_answers(tmp_path / "answers.csv", answers), "--files=link"
    sort(images, tmp_path / "out", *tiny, *flags)
    folder = ImageFolder(tmp_path / "out/classes")
    loaded = {Path(path).name: np.asarray(folder.loader(path)) for path, _ in folder.samples}
    assert np.array_equal(loaded["turned.png"], upright)
    assert np.corrcoef(loaded["deep.png"][..., 0].ravel(), grey.ravel())[0, 1] > 0.99
    assert (tmp_path / "out/classes/all/000-0.png").is_symlink()


def test_a_burst_counts_once(first, tmp_path, monkeypatch):
    images = shutil.copytree(first[0], tmp_path / "images")
    for shot in range(12):
        scene(3, 0).save(images / f"burst{shot}.jpg", quality=98 - shot)
    fit, counts = Diffusion._fit, []
    monkeypatch.setattr(
        Diffusion, "_fit", lambda *given: counts.append(len(given[1])) or fit(*given)
    )
    sort(images, tmp_path / "out", "--from", first[2], "--clusters=4")
    assert counts == [81]


def test_two_processes_embed_as_one_does(first, tiny, tmp_path):
    words = [sys.executable, "-m", "uvl", first[0], "--out", tmp_path, "--devices=2", *tiny]
    words += "--cache", tmp_path / "cache"
    subprocess.run(words, cwd=REPOSITORY, check=True, timeout=300)
    assert clusters_in(tmp_path) == clusters_in(first[2])


def test_strips_of_one_pixel_are_sorted(first, tiny, tmp_path):
    images = shutil.copytree(first[0], tmp_path / "images")
    scene(0, 800).resize((9000, 1)).save(images / "000-wide.tif")
    scene(1, 801).resize((1, 9000)).save(images / "000-tall.tif")
    rows = sort(images, tmp_path / "out", *tiny, "--clusters", 3)
    assert {"000-wide.tif", "000-tall.tif"} <= set(rows)


def test_planted_faults_are_found(first, tmp_path):
    images = shutil.copytree(first[0], tmp_path / "images")
    shutil.copy(images / "001-0.png", images / "copy.png")
    scene(0, 2).resize((50, 50)).save(images / "smaller.png")
    scene(1, 3).save(images / "compressed.jpg", quality=60)
    scene(2, 4).crop((2, 2, 62, 62)).save(images / "cropped.png")
    scene(0, 700).filter(ImageFilter.GaussianBlur(3)).save(images / "blurred.png")
    Image.new("RGB", (64, 64), "grey").save(images / "blank.png")
    digit_picture(0).resize((64, 64)).save(images / "digit.png")
    before = contents_of(images)
    rows = sort(images, tmp_path / "out", "--from", first[2])
    groups = {}
    for path, row in rows.items():
        groups.setdefault(row["duplicate_group"], []).append(path)
    assert [paths for group, paths in groups.items() if group] == [
        ["001-0.png", "copy.png"],
        ["002-0.png", "smaller.png"],
        ["003-1.png", "compressed.jpg"],
        ["004-2.png", "cropped.png"],
    ]
    table = [tuple(row.values()) for row in rows_of(tmp_path / "out/duplicates.csv")]
    assert table[:4] == [
        ("0", "copy.png", "exact", "true"),
        ("0", "001-0.png", "exact", "false"),
        ("1", "002-0.png", "edited", "true"),
        ("1", "smaller.png", "edited", "false"),
    ]
    flaws = {row["path"]: row["flaw"] for row in rows_of(tmp_path / "out/flaws.csv")}
    assert flaws.items() >= {("blank.png", "blank"), ("blurred.png", "blurred")}
    assert flaws.keys() <= {"blank.png", "blurred.png", "digit.png"}
    assert "digit.png" in sorted(rows, key=lambda path: float(rows[path]["outlier_score"]))[-2:]
    assert contents_of(images) == before


@pytest.mark.parametrize(
    ("kinds", "flags", "message"),
    [
        ([0] * 12, [], "all 12 images look the same"),
        ([0, 1] * 6, ["--clusters=3"], "only 2 of the images differ"),
        (range(12), ["--clusters=13"], "12 images are too few for 13 clusters"),
        (range(3), [], "needs 10 images or more"),
    ],
)
def test_a_folder_that_cannot_be_sorted_says_why(kinds, flags, message, tiny, tmp_path):
    (tmp_path / "images").mkdir()
    for place, kind in enumerate(kinds):
        scene(kind, 0).save(tmp_path / f"images/{place}.png")
    with pytest.raises(SystemExit, match=message):
        sort(tmp_path / "images", tmp_path / "out", *tiny, *flags)


def test_identical_photographs_are_refused_before_any_network_is_loaded(tmp_path):
    (tmp_path / "images").mkdir()
    for place in range(30):
        scene(0, 0).save(tmp_path / f"images/{place}.png")
    with pytest.raises(SystemExit, match="all 30 images look the same"):
        sort(tmp_path / "images", tmp_path / "out")


def test_a_settings_value_is_not_taken_for_the_folder(first, tmp_path):
    main(["--data.size", "8", str(first[0]), "--config=paper/kmeans_mnist", f"--out={tmp_path}"])
    assert results_of(tmp_path)["preparation"]["shape"][1:] == [8, 8]


def test_exclusions_add_up_and_last(first, tmp_path):
    images, kinds, earlier = first
    sort(images, tmp_path / "a", "--from", earlier, "--exclude=*-2.png", "--exclude=broken.png")
    rows = sort(images, tmp_path / "b", "--from", tmp_path / "a", "--exclude=000-*")
    assert rows.keys() == {path for path in kinds if kinds[path] < 2 and path[:3] != "000"}
    assert (
        sort(images, tmp_path / "c", "--from", tmp_path / "b", "--forget=exclude").keys()
        == kinds.keys()
    )


def test_a_folder_of_one_kind_is_called_weak(tiny, tmp_path, capsys):
    write_scenes(tmp_path / "images", [120])
    sort(tmp_path / "images", tmp_path / "out", *tiny)
    assert "may be of one kind" in capsys.readouterr().out


def test_with_no_network_and_no_model_it_says_what_to_do(first, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    words = [sys.executable, "-m", "uvl", first[0], "--out", tmp_path / "out"]
    done = subprocess.run(words, cwd=REPOSITORY, env=offline, capture_output=True, text=True)
    assert done.returncode == 1
    assert "folder_scratch" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("both", [False, True], ids=["scratch", "both"])
def test_a_trained_network_is_kept_for_prediction(both, tiny, tmp_path):
    images, out = write_digits(tmp_path / "digits", 60), tmp_path / "out"
    frozen = tiny[0].replace("backbone", "model.pretrained"), "--model.pretrained_side=28"
    flags = ("--config=folder_both", *frozen) if both else ()
    rows = sort(images, out, "--clusters=4", "--trainer.max_steps=3", *flags)
    assert results_of(out)["steps"] == 3
    assert ("pretrained" in results_of(out)["method_details"]) == both
    clusters = [row["cluster"] for row in rows.values()]
    assert adjusted_rand_score(uvl.load(out).predict(images), clusters) == 1
