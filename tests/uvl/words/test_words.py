"""Classes from names, words for clusters, and search. The text tower is untrained, so each of
these names is given the mean vector of one kind of image.
"""

import shutil

import numpy as np
import pytest

import uvl
from clustering.space import unit
from tests.folders import scene, write_scenes, write_tiny_siglip
from tests.helpers import results_of, rows_of, sort, write_answers
from tests.pages import labels_in, post, step
from uvl.cli.sort import main
from uvl.features.network import NetworkSettings
from uvl.words.model import WordModel

NAMES = "cat", "=dog", "bird"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    home = tmp_path_factory.mktemp("words")
    kinds, model = write_scenes(home / "images", [30, 20, 15]), write_tiny_siglip(home / "model")
    sort(home / "images", home / "sorted", f"--backbone={model}", f"--word_model={model}")
    return home, kinds


@pytest.fixture
def knowing(first, monkeypatch):
    home, kinds = first
    vectors = unit(np.load(home / "sorted/embeddings.npy"))
    kind_of = np.array([kinds[name] for name in sorted(kinds)])
    means = {name: vectors[kind_of == kind].mean(0) for kind, name in enumerate(NAMES)}
    means["dog"] = means["=dog"]

    def of_names(self, names, captions=()):
        return unit(np.stack([means.get(name, -vectors.mean(0)) for name in names]))

    monkeypatch.setattr(WordModel, "of_names", of_names)
    monkeypatch.setattr(
        "uvl.labelling.prior.LOW", np.inf
    )  # these cosines are far above a real one's


def test_the_text_tower_is_transformers_own(first):
    import transformers as hf

    folder = first[0] / "model"
    tokens = hf.AutoTokenizer.from_pretrained(folder)(
        ["sea lion"], padding="max_length", max_length=32, return_tensors="pt"
    )
    theirs = hf.SiglipTextModel.from_pretrained(folder)(tokens.input_ids).pooler_output.detach()
    ours = WordModel(str(folder), None, NetworkSettings()).of_names(
        ["SeaLion", "sea_lion", "ant"], ["{}"]
    )
    cosines = ours @ unit(theirs.numpy())[0]
    assert cosines[0] == cosines[1] > 0.999 > cosines[2]
    assert all(len(words) == 3 for words in results_of(first[0] / "sorted")["cluster_words"])


def test_names_label_the_folder_and_answers_win(first, knowing, tmp_path):
    home, kinds = first
    flags = "--from", home / "sorted", "--classes", " cat, =dog,bird,"
    answers = write_answers(tmp_path / "answers.csv", {"003-0.png": "Bird"})
    rows = sort(home / "images", tmp_path / "out", *flags, "--answers", answers)
    expected = {path: ("cat", "'=dog", "bird")[kind] for path, kind in kinds.items()}
    assert {path: row["label"] for path, row in rows.items()} == expected | {"003-0.png": "bird"}
    assert rows["003-0.png"]["label_confidence"] == "1.0"
    estimate = results_of(tmp_path / "out")["estimated_accuracy"]
    assert 0 <= estimate["low"] < estimate["value"] < estimate["high"] <= 1
    assert results_of(home / "sorted")["estimated_accuracy"] is None


def test_an_image_that_fits_no_class_has_none_and_a_new_name_lasts(first, knowing, tmp_path):
    home, kinds = first
    sorter = uvl.load(home / "sorted").set_params(classes=["cat", "bird"]).update()
    sorter.rename({"cat": "lion"}).save(tmp_path / "out")
    later = uvl.load(tmp_path / "out").update()
    assert (
        later.names_ == [("lion", "", "bird")[kinds[name]] for name in sorted(kinds)]
    ).mean() > 0.9
    assert np.isnan(later.label_confidence_).tolist() == (later.names_ == "").tolist()
    assert later.classes_[later.predict_proba([scene(2, 99)]).argmax()] == "bird"


def test_clusters_get_words_and_search_finds_by_text_and_by_picture(first, knowing, capsys):
    home, _ = first
    sorter = uvl.load(home / "sorted")
    assert [words[0] for words in sorter.suggest_words()] == ["cat", "dog", "bird"]
    assert {sorter.paths_[image].name[-5] for image in sorter.search("bird", count=15)} == {"2"}
    assert sorter.paths_[sorter.search(scene(1, 7))[0]].name == "007-1.png"
    main([f"--from={home}/sorted", f"--search={home}/images/004-2.png", "--count=3"])
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[0]) == (3, str(home / "images/004-2.png"))


def test_a_class_that_gets_nothing_and_a_search_that_finds_nothing_are_named(
    first, knowing, tmp_path, capsys
):
    home, _ = first
    sort(home / "images", tmp_path, "--from", home / "sorted", "--classes=cat,dog,bird,Hut")
    assert "hardly any image suits 'Hut' (0)" in capsys.readouterr().out
    for query, matches in ("cat", True), ("a giraffe", False):
        main([f"--from={tmp_path}", f"--search={query}", "--count=3"])
        said = capsys.readouterr()
        assert ("no image matches" not in said.err) == matches
        scores = [float(score) for score in said.err.partition("Scores:")[2].split()]
        assert len(scores) == len(said.out.splitlines()) == 3
        assert scores == sorted(scores, reverse=True)


def test_words_serve_a_sorter_with_other_features(first, knowing, tmp_path):
    home, kinds = first
    flags = "--config=paper/kmeans_mnist", "--data.size=8", f"--word_model={home}/model"
    sort(home / "images", tmp_path, *flags, "--classes=cat,dog,bird")
    rows = rows_of(tmp_path / "exports/labels.csv")
    assert {(row["path"][-5], row["label"]) for row in rows} == {
        ("0", "cat"),
        ("1", "dog"),
        ("2", "bird"),
    }
    assert len(rows) == len(kinds)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--classes=cat,dog,Cat", "'Cat' is given twice"),
        ("--classes= , ", "list of classes is empty"),
        ("--classes=absent.txt", "no file absent.txt"),
        ("--classes=cat", "'cat' is the only class name"),
        ("--split_by=folder", "needs a split too"),
        ("--split=1", "between 0 and 1"),
        ("--split=nan", "between 0 and 1"),
        ("--select=0", "number of images from 1"),
        ("--select=66", "only 65 images"),
        ("--onnx", "no classes"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(flag, message, first, tmp_path):
    with pytest.raises(SystemExit, match=message):
        main([f"--from={first[0]}/sorted", f"--out={tmp_path}/out", flag])
    assert not (tmp_path / "out").exists()


def test_names_add_to_those_of_the_earlier_result_until_they_are_forgotten(
    first, knowing, tmp_path
):
    home, _ = first

    def classes_after(earlier, out, *flags):
        rows = sort(home / "images", tmp_path / out, "--from", earlier, *flags)
        return {row["label"] for row in rows.values()} - {""}

    assert classes_after(home / "sorted", "a", "--classes=cat", "--classes=dog") == {"cat", "dog"}
    assert classes_after(tmp_path / "a", "b", "--classes=bird,Cat") == {"cat", "dog", "bird"}
    anew = "--forget=classes", "--classes=bird,dog"
    assert classes_after(tmp_path / "b", "c", *anew) == {"bird", "dog"}


def test_names_from_the_page_label_as_the_flag_does_and_are_kept(
    first, knowing, tmp_path, monkeypatch
):
    home, kinds = first
    of_names = WordModel.of_names  # the vocabulary's best word must be a good one
    monkeypatch.setattr(
        WordModel, "of_names", lambda self, names, *_: of_names(self, NAMES if names[9:] else names)
    )
    with uvl.load(shutil.copytree(home / "sorted", tmp_path / "sorted")).show() as page:
        step(page.address, "add_classes", text="cat, dgo, giraffe")
        step(page.address, "add_classes", text="Cat, bird")
        step(page.address, "discard", label="giraffe")
        page.session.read_words()
        page.session.relabel()
        step(page.address, "rename", old="dgo", label="dog")
        found = post(page.address, "search", query="bird")
        assert kinds[sorted(kinds)[found["found"][0][0]]] == 2
    expected = {path: ("cat", "dog", "bird")[kind] for path, kind in kinds.items()}
    assert labels_in(page.folder) == expected
    sort(home / "images", tmp_path / "later", "--from", page.folder)
    assert labels_in(tmp_path / "later") == expected
    monkeypatch.delattr(WordModel, "of_names")  # loading needs no word model
    assert uvl.load(page.folder).classes == ["cat", "bird", "dog"]
