"""Labels that came with the images are exported, and only answers change them."""

import shutil

import pytest

import uvl
from tests.folders import scene
from tests.helpers import PIXELS, exported_by, results_of, rows_of, sort, write_answers

NAMES = "cat", "dog", "fox"
WRONG = {"cat/0-1.png": "dog", "dog/1-2.png": "fox"}  # what these files show
GIVEN = {f"{NAMES[kind]}/{n}-{kind}.png": NAMES[kind] for kind in range(3) for n in range(2, 14)}
GIVEN |= {path: path[:3] for path in WRONG}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("given")
    for path in GIVEN:
        (home / "images" / path).parent.mkdir(parents=True, exist_ok=True)
        scene(int(path[-5]), int(path[4:-6])).save(home / "images" / path)
    sort(home / "images", home / "first", *PIXELS, "--labels=folders", "--split=0.2")
    return home


def labels_in(out):
    return {path: row["label"] for path, row in exported_by(out).items()}


def suspects_in(out):
    return {row["path"]: row["suggested"] for row in rows_of(out / "suspect_labels.csv")}


def test_they_are_exported_in_the_place_of_clusters(home):
    assert labels_in(home / "first") == GIVEN
    rows = exported_by(home / "first").values()
    assert {(row["source"], row["confidence"]) for row in rows} == {("given", "")}
    assert suspects_in(home / "first") == WRONG


def test_mending_one_suspect_changes_no_other_label(home, tmp_path):
    answers = write_answers(tmp_path / "mend.csv", {"cat/0-1.png": "dog"})
    rows = sort(home / "images", tmp_path / "out", "--from", home / "first", "--answers", answers)
    mended = GIVEN | {"cat/0-1.png": "dog"}
    assert labels_in(tmp_path / "out") == {path: rows[path]["label"] for path in rows} == mended
    assert suspects_in(tmp_path / "out") == {"dog/1-2.png": "fox"}
    results = results_of(tmp_path / "out")
    assert results["answers"] == 1
    assert results["answered_accuracy"] is results["estimated_accuracy"] is None
    assert uvl.load(tmp_path / "out").predict_names([scene(0, 99)]).tolist() == ["cat"]


def test_beside_answers_they_score_the_guesses_and_are_still_exported(home, tmp_path):
    answers = write_answers(
        tmp_path / "a.csv", {f"{NAMES[n]}/5-{n}.png": NAMES[n] for n in range(3)}
    )
    flags = "--from", home / "first", "--answers", answers
    scored = sort(home / "images", tmp_path / "scored", *flags, "--labels=folders")
    assert scored == sort(home / "images", tmp_path / "plain", *flags, "--forget=labels")
    assert results_of(tmp_path / "scored")["answered_accuracy"] == 36 / 38
    assert labels_in(tmp_path / "scored") == GIVEN
    assert labels_in(tmp_path / "plain") == GIVEN | WRONG


def test_new_and_moved_files_take_their_folders_under_a_classs_new_name(home, tmp_path):
    sorter = uvl.load(home / "first").teach({"cat/2-0.png": "cat"})
    sorter.rename({"dog": "hound"}).rename({"hound": "wolf"}).save(tmp_path / "renamed")
    images = shutil.copytree(home / "images", tmp_path / "images")
    (images / "cat/0-1.png").rename(images / "dog/0-1.png")
    scene(2, 50).save(images / "cat/new.png")
    sort(images, tmp_path / "out", "--from", tmp_path / "renamed")
    labels = labels_in(tmp_path / "out")
    assert labels == {path: path[:3].replace("dog", "wolf") for path in labels}
    assert len(labels) == len(GIVEN) + 1


def test_mended_labels_that_are_given_again_stay_the_classes(home, tmp_path):
    sorter = uvl.load(home / "first").teach({"cat/0-1.png": "dog"})
    sorter.rename({"dog": "hound"}).save(tmp_path / "mended")
    flags = "--from", tmp_path / "mended", "--labels=folders"
    rows = sort(home / "images", tmp_path / "out", *flags)
    wanted = {path: label.replace("dog", "hound") for path, label in GIVEN.items()}
    wanted["cat/0-1.png"] = "hound"
    assert labels_in(tmp_path / "out") == {path: rows[path]["label"] for path in rows} == wanted


def test_the_onnx_file_has_the_classes_of_the_labels_that_are_saved(home, tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr("uvl.store.model.write_onnx", lambda *given: written.append(given[-1]))
    labels = write_answers(tmp_path / "labels.csv", GIVEN | {"fox/2-2.png": "vixen"})
    sorter = uvl.load(home / "first").teach({"cat/0-1.png": "dog"})
    sorter.save(tmp_path / "out", labels=labels, onnx=True)
    assert written[0].names == uvl.load(tmp_path / "out").classes_.tolist() == [*NAMES, "vixen"]


def test_those_of_a_file_outlast_the_file(home, tmp_path):
    some = dict(list(GIVEN.items())[::2])
    labels = write_answers(tmp_path / "labels.csv", some)
    sort(home / "images", tmp_path / "a", "--from", home / "first", "--labels", labels)
    labels.unlink()
    sort(home / "images", tmp_path / "b", "--from", tmp_path / "a")
    assert labels_in(tmp_path / "b") == some
    assert results_of(tmp_path / "b")["accuracy"] == results_of(tmp_path / "a")["accuracy"]


def test_folders_serve_as_answers(home, tmp_path):
    sort(home / "images", tmp_path, *PIXELS, "--answers=folders")
    assert labels_in(tmp_path) == GIVEN
    assert results_of(tmp_path)["answers"] == len(GIVEN)


def test_a_second_labels_file_is_refused(home, tmp_path):
    with pytest.raises(SystemExit, match="--labels is given twice"):
        sort(home / "images", tmp_path, "--labels=a.csv", "--labels=b.csv")


def test_swapping_the_names_of_two_classes_leaves_the_labels_that_score_them(home, tmp_path):
    swapped = write_answers(tmp_path / "a.csv", {"cat/5-0.png": "dog", "dog/5-1.png": "cat"})
    flags = "--from", home / "first", "--answers", swapped, "--labels=folders"
    sort(home / "images", tmp_path / "a", *flags)
    uvl.load(tmp_path / "a").rename({"cat": "dog", "dog": "cat"}).save(tmp_path / "b")
    assert labels_in(tmp_path / "b") == GIVEN
