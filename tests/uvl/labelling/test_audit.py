"""The audit's sample and its interval, confirmed labels, and what changed between results."""

import copy

import numpy as np
import pytest
from PIL import Image

import uvl
from tests.folders import scene, write_scenes
from tests.helpers import PIXELS, exported_by, results_of, rows_of, sort, write_answers
from uvl.labelling.audit import audit_order

NAMES = np.array(list("abcd"), object)


def folder(seed, count=600):
    """A sorter whose features blur four classes, with the true labels."""
    draw = np.random.default_rng(seed)
    kinds = draw.integers(4, size=count)
    features = draw.normal(size=(4, 16))[kinds] + draw.normal(0, 1.8, (count, 16))
    return uvl.Sorter(4, progress=False).fit(np.float32(features)), NAMES[kinds]


@pytest.fixture(scope="module")
def fitted():
    return folder(0)


@pytest.fixture
def started(fitted):
    sorter, truth = copy.copy(fitted[0]), fitted[1]
    return sorter.teach({image: truth[image] for image in sorter.questions_[:12]}), truth


def answer(sorter, truth, images):
    return sorter.teach({int(image): truth[image] for image in images})


def test_any_start_of_the_order_has_as_many_of_each_confidence():
    confidence = np.random.default_rng(0).random(1000)
    order = audit_order(confidence, np.arange(1000))
    assert sorted(order) == list(range(1000))
    fifths = np.quantile(confidence, np.linspace(0, 1, 6))
    assert np.histogram(confidence[order[:50]], fifths)[0].tolist() == [10] * 5


@pytest.mark.parametrize("person", ["asks", "corrects first", "corrects later", "misses a class"])
def test_the_interval_holds_for_any_person(person, fitted):
    held = []
    for seed in range(12):
        sorter, draw = copy.copy(fitted[0]), np.random.default_rng(seed)
        truth = np.where(draw.random(600) < 0.1, draw.choice(NAMES, 600), fitted[1])
        shown = draw.permutation(np.flatnonzero((truth != "d") | (person != "misses a class")))
        answer(sorter, truth, shown[:12])
        for step in "corrects first", "audits", "corrects later":
            mistakes = draw.permutation(np.flatnonzero(sorter.names_ != truth))[:40]
            if step in (person, "audits"):
                answer(sorter, truth, sorter.audit_[:50] if step == "audits" else mistakes)
        estimate, labelled = sorter.estimated_accuracy_, sorter.names_ != ""
        assert estimate.audited >= 40
        assert estimate.high - estimate.low < 0.3
        held.append(estimate.low <= (sorter.names_ == truth)[labelled].mean() <= estimate.high)
    assert sum(held) >= 10


def test_it_is_a_guess_until_there_are_checks_and_mistakes_alone_are_none(started):
    sorter, truth = started
    assert sorter.estimated_accuracy_.audited == 0
    answer(sorter, truth, np.flatnonzero(sorter.names_ != truth))
    assert sorter.estimated_accuracy_.audited == 0


def test_checks_count_one_at_a_time_and_as_many_more_as_it_says_halve_the_interval(started):
    sorter, truth = started
    for image in sorter.audit_[:30]:
        answer(sorter, truth, [image])
    first = sorter.estimated_accuracy_
    later = answer(sorter, truth, sorter.audit_[: first.halving]).estimated_accuracy_
    assert (first.audited, later.audited) == (30, 30 + first.halving)
    assert 0.3 < (later.high - later.low) / (first.high - first.low) < 0.7


@pytest.mark.parametrize("seed", range(4))
def test_taking_answers_back_restores_the_labels_and_confirmed_ones_never_change(started, seed):
    sorter, _ = started
    before, confidence, draw = sorter.names_, sorter.label_confidence_, np.random.default_rng(seed)
    images = draw.permutation(sorter.audit_).tolist()
    sorter.confirm(images[:30])
    for image in images[30:40]:
        sorter.teach({image: draw.choice(["a", "new", "no class"])})
    assert sorter.names_[images[:30]].tolist() == before[images[:30]].tolist()
    sorter.teach(dict.fromkeys(images[:40]))
    assert sorter.names_.tolist() == before.tolist()
    np.testing.assert_array_equal(sorter.label_confidence_, confidence)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("audit")
    write_scenes(home / "images", [25, 25, 25])
    Image.new("RGB", (64, 64), "white").save(home / "images/blank.png")
    answers = write_answers(
        home / "first.csv", {f"000-{kind}.png": "ab"[kind > 0] for kind in range(3)}
    )
    sort(home / "images", home / "first", *PIXELS, "--answers", answers, "--split=0.2")
    return home


def paths_in(table):
    return [row["path"] for row in rows_of(table)]


def test_validation_images_come_first_and_blanks_never(home):
    val = {
        path
        for path, row in exported_by(home / "first").items()
        if (row["split"], row["source"]) == ("val", "inferred")
    }
    for name in "audit.csv", "questions.csv":
        paths = paths_in(home / "first" / name)
        assert set(paths[: len(val)]) == val
        assert len(paths) == 72
    assert not (home / "first/changes.csv").exists()


def test_an_audit_goes_on_over_rounds_and_is_stored(home, tmp_path, capsys):
    listed, earlier = paths_in(home / "first/audit.csv"), home / "first"
    for start in 0, 12:
        checks = {path: "ab"[path[-5] > "0"] for path in listed[start : start + 12]}
        flags = "--from", earlier, "--answers", write_answers(tmp_path / "checks.csv", checks)
        sort(home / "images", earlier := tmp_path / str(start), *flags)
    assert paths_in(earlier / "audit.csv") == listed[24:]
    opened, counted = uvl.load(earlier), results_of(earlier)["estimated_accuracy"]["audited"]
    assert len(opened._fit.answers.audited) == 24
    assert 20 < opened.estimated_accuracy_.audited == counted  # of those that had a label
    said, val = (
        capsys.readouterr().out,
        [row["source"] for row in exported_by(earlier).values() if row["split"] == "val"],
    )
    assert "more would halve" in said
    assert (
        f"{len(val)} of them in val, of which a person has checked {val.count('answered')}" in said
    )


def test_no_class_leaves_the_exports_and_the_changes_are_listed(home, tmp_path):
    answers = write_answers(tmp_path / "none.csv", {f"00{n}-2.png": "No Class" for n in range(3)})
    sort(
        home / "images",
        tmp_path / "out",
        "--from",
        home / "first",
        "--answers",
        answers,
        "--forget=split",
    )
    changes = {
        tuple(row.values()) for row in rows_of(tmp_path / "out/changes.csv") if "-" in row["path"]
    }
    assert changes == {(f"{n:03}-2.png", "b", "") for n in range(25)}
    assert {path[-5] for path in exported_by(tmp_path / "out")} == {"0", "1"}
    assert uvl.load(tmp_path / "out").classes_.tolist() == ["a", "b"]


def test_a_stored_result_still_predicts_once_its_split_is_forgotten(home):
    sorter = uvl.load(home / "first").forget("split")
    assert sorter.predict_names([scene(0, 99), scene(2, 99)]).tolist() == ["a", "b"]
