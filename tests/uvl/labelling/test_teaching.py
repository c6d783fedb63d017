"""An answer stays with its picture, whatever happens to the file."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

import uvl
from tests.folders import scene, write_scenes
from tests.helpers import PIXELS, rows_of, sort, write_answers

COUNT = 12
OWN = {f"{place:02}.jpg": f"class {place}" for place in range(COUNT)}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("lasting")
    (home / "images").mkdir()
    for place, name in enumerate(OWN):
        scene(place % 2, place).save(home / "images" / name)
    sort(home / "images", home / "plain", *PIXELS)
    answers = "--answers", write_answers(home / "answers.csv", OWN)
    sort(home / "images", home / "answered", "--from", home / "plain", *answers)
    return home


@pytest.fixture
def images(made, tmp_path):
    return shutil.copytree(made / "images", tmp_path / "images")


def answers_after(images, earlier, *flags, out="out"):
    sort(images, images.parent / out, "--from", earlier, *flags)
    rows = rows_of(images.parent / out / "exports/labels.csv")
    return {row["path"]: row["label"] for row in rows if row["source"] == "answered"}


def renumber(images):
    for place in reversed(range(COUNT)):
        (images / f"{place:02}.jpg").rename(images / f"{place + 1:02}.jpg")
    scene(0, 99).save(images / "00.jpg")
    return {f"{place + 1:02}.jpg": f"class {place}" for place in range(COUNT)}


def test_answers_written_before_a_renumbering_follow_their_pictures(made, images):
    moved = renumber(images)
    assert answers_after(images, made / "plain", "--answers", made / "answers.csv") == moved


def test_those_written_after_it_are_ambiguous_unless_they_hold_identities(made, images, tmp_path):
    moved, later = renumber(images), write_answers(tmp_path / "later.csv", OWN)
    os.utime(later, (2**32, 2**32))
    with pytest.raises(SystemExit, match=r"line 2: '00.jpg' is another picture than it was"):
        answers_after(images, made / "plain", "--answers", later)
    identities = uvl.load(made / "plain")._fit.images.identity_by_name
    rows = (f"{name},{label},{identities[name]}\n" for name, label in OWN.items())
    later.write_text("".join(["path,label,identity\n", *rows]))
    os.utime(later, (2**32, 2**32))
    assert answers_after(images, made / "plain", "--answers", later) == moved


def test_a_twin_keeps_the_answer(made, images):
    shutil.copy(images / "03.jpg", images / "twin.jpg")
    assert answers_after(images, made / "answered", "--keep_all")["twin.jpg"] == "class 3"
    (images / "03.jpg").unlink()
    assert answers_after(images, images.parent / "out", out="next")["twin.jpg"] == "class 3"


def test_a_comment_in_each_file_loses_none(made, images):
    for path in images.iterdir():
        content = path.read_bytes()
        path.write_bytes(content[:2] + b"\xff\xfe\0\6seen" + content[2:])
        assert Image.open(path).info["comment"] == b"seen"
    assert answers_after(images, made / "answered") == OWN


def test_answers_return_with_their_files(made, images, capsys):
    for name in "00.jpg", "01.jpg":
        (images / name).unlink()
    assert len(answers_after(images, made / "answered")) == COUNT - 2
    assert "2 answers wait" in capsys.readouterr().err
    shutil.copytree(made / "images", images, dirs_exist_ok=True)
    assert answers_after(images, images.parent / "out", out="next") == OWN


def test_case_and_spacing_make_no_new_class_but_of_single_letters(made):
    spellings = ["sun hat", "Sun Hat", "sun\u00a0hat", " sun  hat\u200b", "a", "A"]
    with pytest.warns(UserWarning, match="is taken for the class 'sun hat'"):
        sorter = uvl.load(made / "plain").teach(dict(enumerate(spellings)))
    with pytest.warns(UserWarning, match="'SUN HAT' is taken"):
        sorter.teach({6: "SUN HAT"})
    with pytest.warns(UserWarning, match="is taken for the class 'sun hat'"):
        sorter.teach({7: "sun hat.", 8: "sun \uff48\uff41\uff54"})
    assert sorter.names_[:9].tolist() == [*["sun hat"] * 4, "a", "A", *["sun hat"] * 3]


@pytest.mark.parametrize("form", ["CSV", "JSON", "JSON-MIN"])
def test_label_studios_exports_come_back_as_answers(form, made, images, tmp_path):
    tasks = json.loads((made / "answered/exports/label-studio/tasks.json").read_text())
    rows = [
        task["data"] | {"id": number, "label": "new", "annotator": 1, "lead_time": 2.5}
        for number, task in enumerate(tasks[:-1])
    ]
    for task in tasks:
        task["annotations"][0]["result"][0]["value"]["choices"] = ["new"]
    tasks[-1]["annotations"][0]["was_cancelled"] = True
    export = tmp_path / ("export.csv" if form == "CSV" else "export.json")
    with export.open("w", newline="") as file:
        if form == "CSV":
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(rows)
        else:
            json.dump(tasks if form == "JSON" else rows, file)
    wanted = dict.fromkeys(list(renumber(images))[:-1], "new")
    assert answers_after(images, made / "plain", "--answers", export) == wanted


def test_several_files_of_answers_are_joined(made, images, tmp_path):
    first = write_answers(tmp_path / "first.csv", {"00.jpg": "cat", "01.jpg": "dog"})
    second = write_answers(tmp_path / "second.csv", {"01.jpg": "dog", "02.jpg": "cat"})
    found = answers_after(images, made / "plain", "--answers", first, "--answers", second)
    assert found == {"00.jpg": "cat", "01.jpg": "dog", "02.jpg": "cat"}
    write_answers(second, {"01.jpg": "cat"})
    with pytest.raises(
        ValueError, match=r"second.csv, line 2 says cat, but .*first.csv, line 3 says"
    ):
        uvl.load(made / "plain").teach([first, second])


def test_a_program_names_an_image_by_its_path_or_by_any_end_that_no_other_has(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for folder in "images", "images/day", "images/night":
        write_scenes(Path(folder), [2, 2] if folder == "images" else [4], first=len(folder))
    shutil.copy("images/006-0.png", "images/day/006-0.png")
    sorter = uvl.Sorter(2, "paper/kmeans_mnist", overrides={"data.size": 8}).fit("images")
    meant = {
        "006-0.png": "006-0.png",
        "010-0.png": "day/010-0.png",
        "day/012-0.png": "day/012-0.png",
        Path("images/night/014-0.png"): "night/014-0.png",
        tmp_path / "images/007-1.png": "007-1.png",
    }
    labels = dict(zip(sorter.paths_, sorter.teach(meant).names_, strict=True))
    assert all(labels[Path("images", name)] == name for name in meant.values())
    for path, fault in ("012-0.png", "could be several"), ("ay/010-0.png", "is none"):
        with pytest.raises(ValueError, match=fault):
            sorter.teach({path: "a"})


def test_a_file_of_answers_follows_renumbered_images_that_were_given_as_a_list(made, images):
    sorter = uvl.Sorter(2, "paper/kmeans_mnist", overrides={"data.size": 8})
    sorter.fit(sorted(images.iterdir()))
    moved = renumber(images)
    sorter.update(sorted(images.iterdir())).teach(made / "answers.csv")
    assert sorter.names_[1:].tolist() == list(moved.values())
