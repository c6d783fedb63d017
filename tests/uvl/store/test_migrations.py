"""What the released commit offered still works, and what it stored still opens."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import uvl
from studies.sweep.configs import planned_config
from tests import released
from tests.folders import write_scenes
from tests.helpers import (
    clusters_of,
    contents_of,
    method_of,
    results_of,
    rows_of,
    sides_of,
    sort,
    train,
)
from tests.released import surface
from uvl.training.configs.files import find_config

RUNS = [
    *(f"{name}_mnist" for name in ("kmeans", "gmm", "autoencoder", "infogan", "moco", "scae")),
    *("best_shapenet", "image_folder", "pretrained"),
]


@pytest.fixture(scope="module")
def made(tmp_path_factory, request):
    return released.made_by("2d40a1d", tmp_path_factory, request)


@pytest.fixture(scope="module")
def sorted_by(tmp_path_factory, request):
    return released.made_by("0acbcb8", tmp_path_factory, request)


@pytest.mark.parametrize("command", surface.PRESENT)
def test_every_flag_is_still_taken(command, sorted_by):
    old = json.loads((sorted_by / "flags.json").read_text())[command]
    assert {"--out", "--run_dir"} & set(old)
    assert not set(old) - set(surface.flags(surface.PRESENT[command]))


def test_a_sorted_folder_opens_whole_and_can_be_saved_again(sorted_by, tmp_path):
    then, images = rows_of(sorted_by / "sorted/clusters.csv"), sorted_by / "images"
    uvl.load(sorted_by / "sorted").save(tmp_path)
    for sorter in uvl.load(sorted_by / "sorted"), uvl.load(tmp_path):
        assert sorter.paths_ == [images / row["path"] for row in then]
        assert sorter.skipped_ == {images / "broken.png": "empty"}
        assert sorter.names_.tolist() == [row["label"] for row in then]
        assert sorter.duplicate_groups_.tolist() == [
            int(row["duplicate_group"] or -1) for row in then
        ]
        clusters = [int(row["cluster"]) for row in then]
        assert sorter.labels_.tolist() == sorter.predict(sorter.paths_).tolist() == clusters


def test_a_sorted_folder_is_built_on_and_its_answers_find_their_pictures(sorted_by, tmp_path):
    images = shutil.copytree(sorted_by / "images", tmp_path / "images")
    (images / "000-0.png").rename(images / "renamed.png")
    Image.open(images / "000-1.png").save(images / "000-1.png", compress_level=0)
    rows = sort(images, tmp_path / "out", "--from", sorted_by / "sorted")
    assert results_of(tmp_path / "out")["n_embedded"] == 1
    exported = rows_of(tmp_path / "out/exports/labels.csv")
    answered = {row["path"]: row["label"] for row in exported if row["source"] == "answered"}
    assert answered == {"renamed.png": "a", "000-1.png": "b", "000-2.png": "c"}
    for row in rows_of(sorted_by / "sorted/clusters.csv")[1:]:
        assert rows[row["path"]]["cluster"] == row["cluster"]


def test_a_saved_sorter_opens_whole_and_its_answers_find_their_pictures(sorted_by):
    sorter, then = uvl.load(sorted_by / "saved"), np.load(sorted_by / "saved.npz")
    assert sorter.get_params()["overrides"]["data.batch_size"] == 8
    assert sorter.labels_.tolist() == then["labels"].tolist()
    assert sorter.predict(then["digits"]).tolist() == then["labels"].tolist()
    assert sorter.predict_names(then["digits"]).tolist() == then["names"].tolist()
    assert sorter.names_[[4, 9]].tolist() == ["x", "y"]
    assert sorter.update(then["digits"][::-1]).names_[[25, 20]].tolist() == ["x", "y"]
    assert not {25, 20} & set(sorter.questions_)


def test_every_shipped_config_still_parses_and_keeps_its_name(made):
    folder = made / "tree/configs"
    paths = sorted(folder.rglob("*.yaml"))
    assert len(paths) == 31
    for path in paths:
        under = ["--config=kmeans_mnist"] if path.stem == "gpu" else []
        assert planned_config((*under, f"--config={path}"))
        assert find_config(path.relative_to(folder).with_suffix("").as_posix()).is_file()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_predicts_as_it_did(name, made):
    folder, then = made / "runs" / name, np.load(made / f"{name}.npz")
    before = contents_of(folder)
    now = uvl.load(folder).sort(made / str(then["images"]))
    assert len(set(then["confidence"])) > 1
    assert now.clusters.tolist() == then["clusters"].tolist()
    np.testing.assert_allclose(now.features, then["embeddings"], atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(now.confidence, then["confidence"], atol=1e-3)
    assert contents_of(folder) == before


def test_its_checkpoints_open_with_load_from_checkpoint(made):
    method = method_of(made / "runs/scae_mnist")
    loaded = type(method).load_from_checkpoint(made / "runs/scae_mnist/checkpoints/last.ckpt")
    images = torch.rand(3, 1, 28, 28)
    assert loaded.embed_all(images).equal(method.embed_all(images))


@pytest.mark.parametrize("name", ["best_shapenet", "image_folder"])
def test_a_checkpoint_is_scored_again_on_its_rendered_set_or_folder(name, made, tmp_path):
    folder = made / "runs" / name
    checkpoint = "--ckpt_path", folder / "checkpoints/last.ckpt", "--evaluate_only=true"
    train("--config", folder / "config.yaml", *checkpoint, "--run_dir", tmp_path)
    assert clusters_of(tmp_path) == clusters_of(folder)
    assert results_of(tmp_path)["accuracy"] == results_of(folder)["accuracy"]


def test_an_unfinished_run_continues_as_it_would_have(made, tmp_path):
    folder = shutil.copytree(made / "unfinished", tmp_path / "run")

    def checkpoint(run):
        return torch.load(run / "checkpoints/last.ckpt", weights_only=True)

    assert 0 < checkpoint(folder)["global_step"] < results_of(made / "continued")["steps"]
    train("--config", folder / "config.yaml", "--run_dir", folder, "--ckpt_path=last")
    now, then = checkpoint(folder), checkpoint(made / "continued")
    assert now["global_step"] == then["global_step"]
    torch.testing.assert_close(now["state_dict"], then["state_dict"], atol=1e-4, rtol=1e-4)
    assert clusters_of(folder) == clusters_of(made / "continued")


def test_the_answers_options_and_split_of_format_2_are_kept(tmp_path_factory, request, tmp_path):
    made = released.made_by("91bd21b", tmp_path_factory, request)
    then = rows_of(made / "sorted/clusters.csv")
    assert uvl.load(made / "sorted").names_.tolist() == [row["label"] for row in then]
    sorter = uvl.load(made / "sorted")
    sorter.save(tmp_path / "copy", **sorter.export_options_)
    catalogue = uvl.load(tmp_path / "copy")._fit.images
    catalogue.refuse_changed(range(len(catalogue.identities)))  # as a search by text does
    sort(made / "images", tmp_path / "again", "--from", tmp_path / "copy", "--cache", tmp_path)
    assert results_of(tmp_path / "again")["n_embedded"] == 1  # the slide, without its label
    images = shutil.copytree(made / "images", tmp_path / "images")
    write_scenes(images, [4, 4, 4], first=100)
    sort(images, tmp_path / "out", "--from", tmp_path / "again")
    before, after = sides_of(made / "sorted"), sides_of(tmp_path / "out")
    assert after.items() > before.items()
    assert list(after.values()).count("val") == 12
    assert len(list(tmp_path.glob("out/classes/val/*/*.png"))) == 12
    assert results_of(tmp_path / "out")["answers"] == 4
