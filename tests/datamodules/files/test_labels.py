"""Labels from tables as people save them, from Label Studio's exports, and from folders."""

import csv
import json
import random
from urllib.parse import quote

import pytest

from datamodules.files.labels import names_folders, read_labels
from datamodules.files.listing import Skipped

pytestmark = pytest.mark.filterwarnings("error")


def classes_of(source, root, names):
    numbers, classes = read_labels(str(source), root, names)
    return " ".join([*classes, "-"][number] for number in numbers)


def written(file, text):
    file.write_text(text, "utf-8")
    return file


@pytest.mark.parametrize("seed", range(30))
def test_labels_survive_any_way_of_saving(seed, tmp_path):
    draw = random.Random(seed)
    names = ["a.png", "sub/b c.png", 'd,;"e".jpg', "é猫.png", "=f.png", "unlabelled.png"]
    labels = {name: draw.choice(["cat", "10", "9", "thé, noir"]) for name in names[:-1]}
    spell = draw.choice(
        [str, "./{}".format, lambda name: name.replace("/", "\\"), tmp_path.joinpath]
    )
    rows = [[draw.choice(["path", "Path "]), "label", "note"]]
    rows += [[spell(name), label, "x"] for name, label in labels.items()] + [[]]
    order, encoding = draw.sample(range(3), 3), draw.choice(["utf-8", "utf-8-sig"])
    with (tmp_path / "labels.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(
            file, delimiter=draw.choice(",;\t"), lineterminator=draw.choice(["\n", "\r\n"])
        )
        writer.writerows([row[place] for place in order if row] for row in rows)
    numbers, classes = read_labels(str(tmp_path / "labels.csv"), tmp_path, names)
    assert [classes[number] for number in numbers[:-1]] == list(labels.values())
    assert numbers[-1] == -1


@pytest.mark.parametrize(
    "text",
    [
        'My "pets, May\n\nFile name;Class\na.png;cat\nb.png;dog\n',
        "sep=;\ncategory;image\ncat;a.png\ndog;b.png",
        'class,path,label,file\n1,a.png,cat,"two,\nlines"\n2,b.png,"dog\n",5" wide\n',
    ],
)
def test_labels_may_have_a_title_other_column_names_and_notes(text, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    numbers, classes = read_labels(str(tmp_path / "labels.csv"), tmp_path, ["b.png", "a.png"])
    assert [classes[number] for number in numbers] == ["dog", "cat"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.png,cat\n", "must begin with the line path,label"),
        (b"path,label\na.png,cat\na.png,dog\n", "line 3: a.png is already cat"),
        (b"path,label\na.png,cat,dog\n", "line 2 has too many cells"),
        (b'path,label\na.png,"cat\nb.png,dog\n', "line 2 opens a quote"),
        (b'path,label\nb.png,dog\na.png,"cat', "line 3 opens a quote"),
        (b'title\npath,label\n"a.png,cat\nb.png",dog\n', "line 3 opens a quote"),
        (b'path,label,note\na.png,cat,"\nb.png,dog,"\n', "line 2 opens a quote"),
        pytest.param(
            b'path,label\na.png,"cat\n' + b"b.png,dog\n" * 20_000, "line 2 opens a", id="long"
        ),
        (b"file,image,class\na.png,b.png,cat\n", "'file' and 'image'; name just one path"),
        (b"path,label\n0010.jpg;dress\na.png,cat\n0012.jpg hat\n", "line 2 .*dress.* line 4 .*hat"),
        (b"path,label\n" + b"b.png\tdog\n" * 7, "line 6 .* and 2 more"),
        (b'path,label\na.png,cat\n"b.png,dog"\n', "line 3 has more than a path"),
        (b"path;label\na.png;cat\nb.JPG,dog;\n", "line 3 has more than a path"),
        (b"path,label\na.png,cat\nIM001;dog\n", "line 3 has more than a path"),
        ("path,label\na.png,cat\nb.png\uff0c猫\n".encode(), "line 3 has more than a path"),
        (b"path,label\na.png,cat\n,dog\n", "line 3 has no path"),
        (b"label,path\ncat,a.png\ndog;b.png\n", "line 3 has no path"),
        (b"path,cluster,label\na.png,0,cat\nb.png,dog\n", "line 3 has too few cells"),
        (b"path,label,\na.png,cat,\nb.png,,dog\n", "line 3 has too many cells"),
        (b"b.png,dog\npath,label\na.png,cat\n", "line 1 is above the heading"),
        (b"path,label\na.png,\n", "has no row with a label"),
        (b"path,label\nother.png,cat\n", "labels no image"),
        (b"path,label\na.png,caf\xe9\n", "not UTF-8"),
    ],
)
def test_ambiguous_labels_are_refused_by_cause(content, message, tmp_path):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_labels(str(tmp_path / "labels.csv"), tmp_path, ["a.png"])


def test_a_path_alone_is_unanswered(tmp_path):
    rows = "a.png,cat,\nb.png\nc.png,,unsure\nd; e.png\nf.png copy.png, \ng.jpg_large\n,,\n"
    file = written(tmp_path / "a.csv", f"path,label,note\n{rows}")
    assert classes_of(file, tmp_path, ["a.png", "b.png", "c.png"]) == "cat - -"


def test_labels_that_reach_no_image_are_warned_about(tmp_path):
    file = written(tmp_path / "a.csv", "path,label\na.png,cat\nb.png,dog\n")
    with pytest.warns(UserWarning, match="1 paths .* such as 'b.png'"):
        read_labels(str(file), tmp_path, ["a.png"])
    with pytest.warns(UserWarning, match="'b.png' is empty"):
        read_labels(str(file), tmp_path, ["a.png"], [Skipped("b.png", "empty")])


LONG = "a very long name " * 6
UPLOADED = ["1.png", "dogs/1.png", "dogs/2.png", "x/my dog (1).jpg", "e\u0301.png", f"{LONG}.png"]


@pytest.mark.parametrize(
    ("address", "image"),
    [
        ("/data/upload/3/0a1b2c3d-2.png", "dogs/2.png"),
        ("http://host:8080/data/upload/3/0a1b2c3d-my_dog_1.jpg", "x/my dog (1).jpg"),
        ("/data/upload/3/0a1b2c3d-%C3%A9.png", "e\u0301.png"),
        ("/data/upload/3/0a1b2c3d-e.png", "e\u0301.png"),
        (f"/data/upload/3/0a1b2c3d-{LONG.replace(' ', '_')[:70]}_Ab3dE9z.png", f"{LONG}.png"),
        ("/data/local-files/?d=" + quote("home/images/dogs/1.png"), "dogs/1.png"),
        ("/data/local-files/?d=" + quote("old name/dogs/1.png"), "dogs/1.png"),
        ("/data/local-files/?d=dogs/1.png", "dogs/1.png"),
    ],
)
def test_label_studios_addresses_find_their_images(address, image, tmp_path):
    file = written(tmp_path / "a.csv", f"choice,id,image\ndog,1,{address}\n")
    labels, _ = read_labels(str(file), tmp_path / "images", UPLOADED)
    assert [name for name, label in zip(UPLOADED, labels, strict=True) if label == 0] == [image]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("/data/upload/3/0a1b2c3d-1.png", "may be '1.png' or 'dogs/1.png'"),
        ("/data/local-files/?d=images/gone/1.png", "labels no image"),
    ],
)
def test_an_address_never_labels_another_image_of_its_name(address, message, tmp_path):
    file = written(tmp_path / "a.csv", f"choice,id,image\ndog,1,{address}\n")
    with pytest.raises(ValueError, match=message):
        read_labels(str(file), tmp_path / "images", UPLOADED)


@pytest.mark.parametrize("form", ["CSV", "JSON", "JSON-MIN"])
def test_a_tasks_path_outranks_the_image_that_it_shows(form, tmp_path):
    copy = {"image": "/data/local-files/?d=copies/a.png", "path": "a.tif"}
    upload = {"image": "/data/upload/3/0a1b2c3d-b.png"}
    made = [{"result": [{"value": {"choices": ["cat"]}}]}]
    text = {
        "CSV": f"image,label,path\n{copy['image']},cat,a.tif\n{upload['image']},cat,\n",
        "JSON": json.dumps([{"data": data, "annotations": made} for data in (copy, upload)]),
        "JSON-MIN": json.dumps([data | {"label": "cat"} for data in (copy, upload)]),
    }[form]
    file = written(tmp_path / f"a.{form[:4]}", text)
    assert classes_of(file, tmp_path, ["a.png", "a.tif", "b.png"]) == "- cat cat"


@pytest.mark.parametrize(
    ("source", "paths", "classes"),
    [
        ("folders", "train/cat/1 train/dog/2 test/cat/3 test/4", "cat dog cat -"),
        ("folders", "seg_train/seg_train/sea/1 seg_test/seg_test/ice/2", "sea ice"),
        ("folders", "train/bus/1 val/train/2", "bus train"),
        ("folders", "train/1 test/2", "train test"),
        ("folders:1", "train/old/1 bus/old/2", "train bus"),
        ("folders:1", "cat/train/1 dog/test/2", "cat dog"),
        ("folders:2", "train/s/shoes/a/1 test/s/shirt/2", "shoes shirt"),
        ("folders:last", "s/shoes/1 hat/2 a/b/dress/3 4", "shoes hat dress -"),
    ],
)
def test_a_level_of_folders_below_the_splits_gives_the_classes(source, paths, classes, tmp_path):
    assert names_folders(source)
    assert classes_of(source, tmp_path, paths.split()) == classes


def test_a_level_that_may_be_the_wrong_one_is_named(tmp_path):
    names = ["s/shoes/1", "s/shirt/2", "hat/3"]
    with pytest.warns(UserWarning, match=r"top .*\('hat', 's'\).*folders:last .*'shirt', 'shoes'"):
        assert classes_of("folders", tmp_path, names) == "s s hat"
    with pytest.warns(UserWarning, match="no folder at level 2, and so no label: 'hat/3'"):
        assert classes_of("folders:2", tmp_path, names) == "shoes shirt -"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("folders:0", "names no level"),
        ("folders:top", "names no level"),
        ("folders:2", "needs a folder for each class"),
        ("folders.csv", "no file folders.csv; .* the word `folders`"),
        (".", "is a folder; .* the word `folders`"),
    ],
)
def test_a_source_that_gives_no_labels_says_what_would(source, message, tmp_path):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_labels(source, tmp_path, ["cat/1.png"])
