"""`python -m studies suite`, on two small sets."""

import shutil

import pytest

from clustering.count import LEAN
from studies.cli import main
from studies.suite.held_out import LEANS, held_out, scores_given_the_number, scores_of_auto
from studies.suite.sets import LabelledSet, matched_names
from studies.suite.trial import HEADS, Trial
from tests.folders import write_scenes, write_tiny_dinov2, write_tiny_pair
from tests.helpers import rows_of, write_answers
from tests.studies.test_sweep import rows_in


def test_the_measures():
    truth = dict(zip("abcde", "xxxxy", strict=True))
    clusters = dict(zip("abcd", "0011", strict=True))
    assert LabelledSet("a", None, truth).accuracy(clusters) == 2 / 5
    assert list(matched_names(clusters, truth).values()) == ["x", "x", "", ""]


def test_a_set_does_not_choose_its_own_setting():
    scores = {"a": {1: 0.1, 2: 1.0}, "b": {1: 0.6, 2: 0.5}, "c": {1: 0.6, 2: 0.5}}
    assert [held_out(scores, name) for name in scores] == [0.1, 0.5, 0.5]


def test_a_set_is_scored_under_every_setting(tmp_path, monkeypatch):
    monkeypatch.setattr("uvl.features.building.TWO_PRETRAINED", str(write_tiny_pair(tmp_path)))
    labelled = LabelledSet("a", tmp_path / "images", write_scenes(tmp_path / "images", [20, 20]))
    trial = Trial(labelled, tmp_path / "out", 0, None, None)
    assert [part.shape for part in trial.features_by_network()] == [(40, 32), (40, 64)]
    assert list(scores_given_the_number(trial).values()) == [1.0] * 24
    assert scores_of_auto(trial).keys() == set(LEANS)
    assert scores_of_auto(trial)[LEAN] == trial.clusters()["auto"] == 1


def test_it_scores_folders_and_zips_and_refuses_to_mix_studies(tmp_path):
    sets, out = tmp_path / "sets", tmp_path / "out"
    for name, sizes in {"one": [20, 15], "two": [0, 0, 15, 15, 15]}.items():
        write_answers(sets / name / "labels.csv", write_scenes(sets / name / "images", sizes))
    shutil.make_archive(sets / "two", "zip", sets, "two")
    shutil.rmtree(sets / "two")
    backbone = write_tiny_dinov2(tmp_path / "tiny")
    words = ["suite", f"--sets={sets}", f"--out={out}", f"--backbone={backbone}"]
    main(words)
    rows = rows_of(out / "suite.csv")
    assert [(row["set"], row["classes"]) for row in rows] == [("one", "2"), ("two", "3")]
    for key in "given", "auto", "kmeans", "questions", "corrected", "outlier_auc", "suspects":
        assert all(float(row[key]) > 0.8 for row in rows), key
    lines = rows_in(out / "suite.md")
    _, one, _, mean = lines[lines.index(["set", "given", "auto", "kmeans", *HEADS]) + 1 :][:4]
    temi = [float(row["temi"]) for row in rows]
    assert (one[-1], mean[-1]) == (f"{temi[0]:.3f}", f"{sum(temi) / 2:.3f}")
    write_answers(sets / "one/labels.csv", {"000-0.png": "a", "000-1.png": "b"})
    with pytest.raises(SystemExit, match="other sets"):
        main(words)
