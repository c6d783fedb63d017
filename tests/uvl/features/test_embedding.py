"""What the feature cache reuses and what it does not, and embedding on a GPU that is full."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import uvl
from datamodules import sources
from lightning_modules.method import Method
from lightning_modules.pixels import Pixels
from tests.folders import scene, write_scenes, write_tiny_siglip

SCENES = [scene(kind, seed, 32) for kind in range(3) for seed in range(15)]
PIXELS = {"config": "paper/kmeans_mnist", "overrides": {"data.size": 8}}


def embedded(images, **settings):
    """The features, and for how many images the network ran."""
    sorter = uvl.Sorter(3, progress=False, **settings)
    features = sorter.fit_transform(images)
    return features, sorter._model.record["n_embedded"]


def test_deleting_the_dimmest_photograph_embeds_and_prepares_nothing(tmp_path, monkeypatch):
    dim = SCENES[0].point(lambda level: level // 3)
    before, _ = embedded([*SCENES, dim], cache=tmp_path, **PIXELS)
    monkeypatch.setattr(sources.Items, "read", None)
    after, count = embedded(SCENES, cache=tmp_path, **PIXELS)
    assert count == 0
    np.testing.assert_array_equal(after, before[:-1])


def test_new_levels_embed_only_the_images_whose_pixels_they_change(tmp_path):
    def deep(seed, gain):
        return Image.fromarray(np.asarray(scene(0, seed, 32).convert("L"), np.uint16) * gain)

    images = [*SCENES, deep(50, 20), deep(51, 20)]
    embedded(images, cache=tmp_path, **PIXELS)
    features, count = embedded([*images, deep(52, 40)], cache=tmp_path, **PIXELS)
    assert count == 3
    np.testing.assert_array_equal(features, embedded([*images, deep(52, 40)], **PIXELS)[0])


def test_each_precision_has_its_own_rows_and_nothing_else_of_a_model_counts(tmp_path):
    def count(model, integers):
        settings = {"backbone": str(model), "overrides": {"model.integers": integers}}
        return embedded(SCENES, cache=tmp_path / "cache", **settings)[1]

    model = write_tiny_siglip(tmp_path / "model", patch_size=8)
    assert count(model, integers=False) == count(model, integers=True) == len(SCENES)
    assert count(model.rename(tmp_path / "moved"), integers=False) == 0


class Activated(nn.Module):
    """Its activation shows neither in its weights nor in its `repr`."""

    def __init__(self, activation):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.activation = nn.Conv2d(3, 8, 3), activation

    def forward(self, images):
        return self.activation(self.layer(images))


def test_another_architecture_with_the_same_weights_is_embedded_anew(tmp_path):
    settings = {"config": "folder_pretrained", "overrides": {"data.size": 16}, "cache": tmp_path}
    counts = [
        embedded(SCENES, backbone=Activated(activation), **settings)[1]
        for activation in (torch.relu, torch.tanh, torch.relu)
    ]
    assert counts == [len(SCENES), len(SCENES), 0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda row, other: bytes(len(row)),
        lambda row, other: row[:40] + bytes(40) + row[80:],
        lambda row, other: row[:-4],
        lambda row, other: row[:-1] + bytes([row[-1] ^ 1]),
        lambda row, other: other,
        lambda row, other: None,
    ],
    ids=["zeros", "some zeros", "truncated", "one bit", "another row", "null"],
)
def test_a_damaged_row_is_computed_again(damage, tmp_path):
    whole, _ = embedded(SCENES, cache=tmp_path, **PIXELS)
    [file] = tmp_path.rglob("*.sqlite")
    with closing(sqlite3.connect(file)) as database, database:
        rows = database.execute("SELECT * FROM features").fetchall()
        (key, row), (_, other) = sorted(rows, key=lambda entry: len(entry[1]))[-2:]
        database.execute("REPLACE INTO features VALUES (?, ?)", [key, damage(row, other)])
    features, count = embedded(SCENES, cache=tmp_path, **PIXELS)
    assert count == 1
    np.testing.assert_array_equal(features, whole)


@pytest.mark.parametrize("kept", [0, 4096], ids=["its heading", "its pages"])
def test_a_damaged_file_does_not_end_the_sort(kept, tmp_path):
    whole, _ = embedded(SCENES, cache=tmp_path, **PIXELS)
    [file] = tmp_path.rglob("*.sqlite")
    file.write_bytes(file.read_bytes()[:kept].ljust(file.stat().st_size, b"?"))
    with pytest.warns(UserWarning, match="cannot be used.*delete it"):
        np.testing.assert_array_equal(embedded(SCENES, cache=tmp_path, **PIXELS)[0], whole)


def test_a_read_only_cache_gives_what_it_holds(tmp_path, monkeypatch):
    embedded(SCENES[5:], cache=tmp_path, **PIXELS)
    connect = sqlite3.connect

    def read_only(path, **options):  # no file's rights would stop root
        return connect(path and f"{path.as_uri()}?mode=ro", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    with pytest.warns(UserWarning, match="readonly"):
        assert embedded(SCENES, cache=tmp_path, **PIXELS)[1] == 5


@pytest.fixture
def gpu(monkeypatch):
    """A pretended GPU whose features are 1 too high, and which has `room` for so many images.

    Once it has embedded `lasts` images, another program takes all of its memory.
    """
    state = {"room": np.inf, "lasts": np.inf}

    def to(method, device):
        if device != "cpu" and state["room"] < 0:
            raise RuntimeError("CUDA error: out of memory")
        method.moved = device != "cpu"

    def embed_all(method, images):
        if method.moved and len(images) > min(state["room"], state["lasts"]):
            raise torch.OutOfMemoryError
        state["lasts"] -= len(images)
        return torch.tensor(images).flatten(1) / 255 + method.moved

    def device(method):
        return torch.device("meta" if getattr(method, "moved", False) else "cpu")

    for name, replacement in ("to", to), ("embed_all", embed_all), ("device", property(device)):
        monkeypatch.setattr(Pixels, name, replacement)
    for module in "embedding", "running":
        monkeypatch.setattr(f"uvl.features.{module}.images_at_once", lambda *_: 16)
    return state


def test_a_crowded_gpu_gets_smaller_batches(gpu):
    gpu["room"] = 3
    on_cpu, on_gpu = (embedded(SCENES, device=name, **PIXELS)[0] for name in ("cpu", "cuda:0"))
    np.testing.assert_array_equal(on_gpu, on_cpu + 1)


@pytest.mark.parametrize(
    "state", [{"room": -1}, {"room": 0}, {"lasts": 40}], ids=["weights", "one image", "later"]
)
def test_a_full_gpu_leaves_all_to_the_cpu_and_no_cache_mixes_the_two(state, gpu, tmp_path):
    sorter = uvl.Sorter(3, device="cuda:0", cache=tmp_path, **PIXELS)
    gpu |= state
    with pytest.warns(UserWarning, match="GPU's memory is full"):
        features = sorter.fit_transform(SCENES)
    assert sorter._model.record["hardware"]["accelerator"] == "cpu"
    np.testing.assert_array_equal(features, embedded(SCENES, device="cpu", **PIXELS)[0])
    gpu |= {"room": np.inf, "lasts": np.inf}
    later, _ = embedded(SCENES, device="cuda:0", cache=tmp_path, **PIXELS)
    np.testing.assert_array_equal(later, features + 1)


def test_prediction_goes_on_on_the_cpu(gpu):
    sorter = uvl.Sorter(3, device="cuda:0", **PIXELS).fit(SCENES)
    gpu["lasts"] = 16
    with pytest.warns(UserWarning, match="GPU's memory is full"):
        on_gpu = sorter.transform(SCENES).min(1) >= 1
    assert on_gpu.tolist() == [True] * 16 + [False] * 29


class Signed(Method):
    """Its last feature is the number of the process, for any image but noise."""

    def __init__(self, image_shape):
        super().__init__()

    def embed(self, images):
        smooth = images.diff(dim=3).abs().mean((1, 2, 3)) < 0.25
        return torch.cat([images.flatten(1), smooth[:, None] * os.getpid()], 1)


def test_each_rank_takes_its_share_in_a_slurm_job_of_one_task(tmp_path, monkeypatch):
    job = {"NTASKS": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0", "JOB_NAME": "sort"}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    write_scenes(tmp_path / "images", [20, 20])
    (tmp_path / "signed.yaml").write_text(f"model: {{class_path: {__name__}.Signed}}")
    settings = {"config": tmp_path / "signed.yaml", "overrides": {"data.size": 16}}
    features, _ = embedded(tmp_path / "images", devices=2, **settings)
    processes, shares = np.unique(features[:, -1], return_counts=True)
    assert shares.tolist() == [20, 20]
    assert os.getpid() not in processes
