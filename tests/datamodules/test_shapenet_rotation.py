"""Loading rendered views, and every method's configs on them."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from datamodules.shapenet_rotation import ShapeNetRotation
from lightning_modules.autoencoder import Autoencoder
from render.folder import DatasetFolder
from tests.folders import write_tiny_dinov2
from tests.helpers import CONFIGS, clusters_of, contents_of, results_of, train

SHAPENET_CONFIGS = sorted(
    path.relative_to(CONFIGS).with_suffix("").as_posix()
    for path in CONFIGS.rglob("*_shapenet.yaml")
)


@pytest.fixture
def copy(chairs_root, tmp_path):
    return DatasetFolder(shutil.copytree(chairs_root, tmp_path / "copy"))


def briefly(config, root, folder, *flags):
    train(
        f"--config={config}", f"--data.root={root}", f"--run_dir={folder}", "--data.val_size=20",
        "--data.train_size=140", "--data.batch_size=8", "--trainer.max_steps=2",
        "--trainer.accelerator=cpu", "--trainer.logger=false", "--trainer.limit_val_batches=0",
        "--trainer.enable_checkpointing=false", *flags,
    )  # fmt: skip


def is_mapped(array):
    return isinstance(array, np.memmap) and not array.flags.owndata


def test_the_splits_are_maps_of_the_stored_views(chairs_root):
    splits, folder = ShapeNetRotation(chairs_root).splits, DatasetFolder(chairs_root)
    assert [len(split) for split in splits] == [1100, 100, 200]
    assert all(is_mapped(split.images) for split in splits)
    for kind in "images", "labels":
        joined = np.concatenate([getattr(split, kind) for split in (splits.val, splits.train)])
        assert np.array_equal(joined.squeeze(), folder.map("train", kind))


def test_resized_and_inverted_views_are_maps_too_and_the_folder_is_only_read(chairs_root):
    before = contents_of(chairs_root)
    images = ShapeNetRotation(chairs_root, size=12, invert=True).splits.test.images
    stored = DatasetFolder(chairs_root).map("test", "images")
    expected = [Image.fromarray(view).resize((12, 12), Image.BILINEAR) for view in stored]
    np.testing.assert_allclose(255.0 - images[:, 0], np.stack(expected), atol=1)
    assert is_mapped(images)
    assert contents_of(chairs_root) == before


def test_a_missing_folder_gives_the_render_command(tmp_path):
    root = tmp_path / "my chairs"
    with pytest.raises(SystemExit, match=f"python -m render --out '{root}'$"):
        train("--config=moco_shapenet", "--data.root", root, "--run_dir", tmp_path / "run")
    assert not contents_of(tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: f.manifest.rename(f.plan), "half rendered"),
        (lambda f: f.manifest.write_text("{"), "is damaged"),
        (
            lambda f: f.manifest.write_text(f.manifest.read_text().replace('n": 1', 'n": 2')),
            "newer",
        ),
        (lambda f: f.array("test", "images").write_bytes(b""), "cut short"),
        (
            lambda f: shutil.copy(f.array("train", "labels"), f.array("test", "labels")),
            "do not fit",
        ),
    ],
)
def test_a_folder_that_is_not_whole_is_refused(copy, damage, message):
    damage(copy)
    with pytest.raises((OSError, ValueError), match=message):
        ShapeNetRotation(copy.path).load()


def test_only_shapenets_meshes_are_called_shapenet(copy):
    assert ShapeNetRotation(copy.path).name == "rendered built-in chairs"
    copy.manifest.write_text(json.dumps(json.loads(copy.manifest.read_text()) | {"shapenet": True}))
    assert ShapeNetRotation(copy.path).name == "shapenet-rotation"


@pytest.mark.filterwarnings("ignore:Collapse")
@pytest.mark.parametrize("config", SHAPENET_CONFIGS)
def test_each_config_runs_and_names_its_meshes(config, chairs_root, tmp_path):
    size = {"paper/moco_shapenet": 64, "paper/autoencoder_shapenet": 32}.get(config, 24)
    own = {"infogan": [], "volumes": ["--model.side=12", "--model.final_directions=20"]}
    fewer = own.get(config.split("/")[-1].split("_")[0], ["--evaluation.headline.clusters=12"])
    fewer += ["--model.encoder_steps=2"] * ("_encoder" in config)
    if config == "pretrained_shapenet":
        fewer.append(f"--model.backbone={write_tiny_dinov2(tmp_path / 'tiny')}")
    briefly(config, chairs_root, tmp_path / "run", f"--data.size={size}", *fewer)
    results = results_of(tmp_path / "run")
    method = results["method"].replace("neighbour-contrast", "best")
    name = config.split("/")[-1].replace("_pure", "").replace("_encoder", "")
    assert (f"{method}_shapenet", results["n_test"]) == (name, 200)
    assert results["dataset_details"]["origin"] == "built-in chairs"
    assert results["dataset_details"]["meshes"][1]["name"] == "club"


@pytest.mark.parametrize("config", ["moco_shapenet", "best_shapenet"])
def test_neither_rotations_nor_labels_decide_the_clusters(config, chairs_root, copy, tmp_path):
    for split in "train", "test":
        copy.array(split, "rotations").unlink()
        np.save(copy.array(split, "labels"), np.array(copy.map(split, "labels")[::-1]))
    for name, root in ("whole", chairs_root), ("blind", copy.path):
        briefly(config, root, tmp_path / name, "--data.size=24")
    assert clusters_of(tmp_path / "whole") == clusters_of(tmp_path / "blind")


def test_the_studys_autoencoder_has_200_features():
    model = Autoencoder((1, 64, 64), "pooled", channels=(16, 8))
    code = model.embed(torch.rand(2, 1, 64, 64))
    assert code.shape == (2, 200)
    assert model.decoder[:-1](code).shape == (2, 1, 64, 64)
