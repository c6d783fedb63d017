"""Images of over 8 bits look like their 8-bit copies, in training and in prediction."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps

from datamodules.files.decoding import open_picture
from datamodules.image_folder import ImageFolder
from datamodules.preparation import Preparation
from datamodules.preparation.picture import Picture
from datamodules.preparation.survey import PreparationSettings
from datamodules.preparation.tensors import TensorPreparation
from datamodules.sources import source_of
from tests.datamodules.pictures import greys, prepared
from tests.folders import difference, photograph, read_images, triangle
from uvl.training.command import Command
from uvl.training.run_files.folder import RunFolder

AUTO = PreparationSettings(16, "auto", "auto", "auto")
# Every other one is dim.
SCENES = [np.asarray(photograph(seed)) // (1, 3)[seed % 2] for seed in range(12)]
DEPTHS = {
    "8 bits": lambda values: values,
    "10 bits": lambda values: values.astype(np.uint16) * 4,
    "12 bits": lambda values: values.astype(np.uint16) * 16,
    "16 bits": lambda values: values.astype(np.uint16) * 257,
    "dim, with an offset": lambda values: values.astype(np.uint16) + 1000,
    "signed": lambda values: values.astype(np.int16) * 8 - 1000,
    "unit floats": lambda values: values.astype(np.float32) / 255,
    "small floats": lambda values: values * 1e-6,
}
# Trained on the first, a run cannot tell the second from dim images of its own depth.
MAY_BE_DIM = {
    ("12 bits", "10 bits"),
    ("12 bits", "dim, with an offset"),
    ("10 bits", "dim, with an offset"),
}


def pictures(depth):
    return [Picture.of(DEPTHS[depth](scene)) for scene in SCENES]


def pixels(preparation, some):
    return np.stack([preparation.pixels(picture) for picture in some])


def stored(preparation):
    return Preparation.of(json.loads(json.dumps(asdict(preparation))))


@pytest.mark.parametrize("depth", DEPTHS)
def test_a_folder_gives_the_same_pixels_at_any_depth_and_predicts_any_other(depth):
    expected = pixels(Preparation((3, 16, 16)), pictures("8 bits"))
    trained = stored(AUTO.preparation_of(pictures(depth)))
    assert difference(pixels(trained, pictures(depth)), expected) < 1
    for other in (pictures(kind) for kind in DEPTHS if (depth, kind) not in MAY_BE_DIM):
        assert difference(pixels(trained.suited_to(other), other), expected) < 1


@pytest.mark.parametrize("depth", DEPTHS)
def test_dim_images_that_are_predicted_alone_stay_dim(depth):
    trained, dim = AUTO.preparation_of(pictures(depth)), pictures(depth)[1::2]
    assert trained.suited_to(dim[:1]) == trained.suited_to(dim * 3) == trained
    assert pixels(trained, dim).max() < 90


@pytest.mark.parametrize(("first", "second"), [("8 bits", "12 bits"), ("12 bits", "8 bits")])
def test_a_folder_that_is_dim_throughout_is_predicted_at_another_depth(first, second):
    seen, new = ([Picture.of(DEPTHS[kind](x // 3)) for x in SCENES] for kind in (first, second))
    trained = AUTO.preparation_of(seen)
    assert difference(pixels(trained.suited_to(new), new), pixels(trained, seen)) < 1


def test_one_odd_file_does_not_darken_a_folder():
    odd = Picture.of(DEPTHS["16 bits"](SCENES[0]))
    assert AUTO.preparation_of([odd, *pictures("10 bits")]).levels[0][1:3] == (0, 1023)


FLAWS = {
    "one no-data value": (np.int16, np.s_[0, 0], -32768),
    "a sea of no data": (np.int16, np.s_[52:], -9999),
    "the least float": (np.float32, np.s_[52:], np.finfo(np.float32).min),
    "no number": (np.float32, np.s_[52:], np.nan),
    "the highest value": (np.uint16, np.s_[52:], 65535),
    "hot pixels": (np.uint16, np.s_[53::4, ::7], 40000),
    "a hot cluster": (np.uint16, np.s_[55:57, 5:7], 4000),
    "a hot row": (np.float32, np.s_[55], 1e6),
    "a dead pixel": (np.uint16, np.s_[55, 5], 0),
}


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("flaw", FLAWS)
def test_no_data_and_hot_pixels_do_not_set_the_range(flaw, noise):
    kind, place, value = FLAWS[flaw]
    values = 1000 + 60.0 * triangle() + np.random.default_rng(0).normal(0, noise, (60, 90))
    values[place] = value
    shown = np.asarray(Picture.of(values.astype(kind)).shown(64))
    assert difference(shown[:52], triangle()[:52] * 255) <= 16 * noise


def test_a_fine_line_is_no_hot_pixel():
    values = np.random.default_rng(0).normal(100, 2, (200, 200))
    values[50, 20:40] = 400
    shown = np.asarray(Picture.of(values).shown(200))
    assert (shown[50, 20:40].min(), shown[:50].max() < 20) == (255, True)


def test_a_geotiff_names_its_no_data_value(tmp_path):
    values = 7000 + 500 * triangle().astype(np.uint16)
    values[52:] = 0
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "0")])
    assert difference(open_picture(tmp_path / "a.tif", 64), triangle() * 255) == 0


def test_files_are_predicted_and_pictured_as_they_were_trained_on(tmp_path, capsys):
    for index, scene in enumerate(SCENES):
        tifffile.imwrite(tmp_path / f"{index}.tif", DEPTHS["12 bits"](scene))
    data = ImageFolder(str(tmp_path), size=16)
    names, images = data.decoded.names, data.decoded.images
    assert np.array_equal(list(read_images(tmp_path, names, stored(data.preparation))), images)
    assert difference(data.test_picture(names.index("1.tif"), 64), SCENES[1]) < 1
    assert not capsys.readouterr().err
    shallow = AUTO.preparation_of(pictures("8 bits"))
    assert difference(list(read_images(tmp_path, names, shallow)), images) < 1
    assert "0 is taken for black and 4095 for white" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "expected"),
    [(np.uint16([1028, 4112]), [4, 16]), (np.float32([0.2, 0.4]), [51, 102])],
)
def test_a_run_that_stored_no_levels_scales_by_type(values, expected, tmp_path):
    Image.fromarray(values[None]).save(tmp_path / "a.tif")
    old = Preparation.of({"shape": [1, 1, 2], "content": "photographs", "whole": []})
    assert stored(old) == old
    assert [read.ravel().tolist() for read in read_images(tmp_path, ["a.tif"], old)] == [expected]


@pytest.mark.parametrize(
    ("stored", "flags", "levels", "edition"),
    [
        ({"ImageFolder": {}}, [], "type", 1),
        ({"ImageFolder": {}}, ["--data.levels=data"], "data", 1),
        ({}, [], "data", 2),
        ({"ImageFolder": {}, "levels": "data"}, [], "data", 1),
        ({"ImageFolder": {}, "levels": "data"}, ["--data.edition=2"], "data", 2),
        ({"ImageFolder": {}, "levels": "type", "edition": 2}, [], "type", 2),
    ],
    ids=["unmarked", "with a flag", "of other data", "with levels", "moved on", "with both"],
)
def test_a_checkpoint_keeps_its_rules_for_pixels_unless_they_are_given(
    stored, flags, levels, edition, tmp_path, monkeypatch
):
    monkeypatch.setattr(Command, "instantiate_classes", lambda _: None)
    run = RunFolder(tmp_path)
    run.checkpoint.parent.mkdir()
    run.config.write_text("data: {class_path: datamodules.mnist.MNIST}")
    torch.save({"format_version": 1, "method": "moco", **stored}, run.checkpoint)
    command = Command(["--config=image_folder", f"--ckpt_path={run.checkpoint}", *flags])
    assert command.config["data.init_args.levels"] == levels
    assert command.config["data.init_args.edition"] == edition


RANGES = {
    "tiny": (0, 1e-9),
    "huge": (0, 1e30),
    "beyond the usual marks of gaps": (0, 1e33),
    "negative": (-5e4, 300.0),
    "just above one": (1, 1e-6),
    "far from zero": (1e9, 1e-3),
}


@pytest.mark.parametrize("form", ["files", "arrays", "tensors"])
@pytest.mark.parametrize("name", RANGES)
def test_floats_keep_their_differences_whatever_their_range(name, form, tmp_path):
    offset, width = RANGES[name]
    scenes = np.stack([ImageOps.autocontrast(grey) for grey in greys(4)])
    values = offset + width * (scenes / 255)
    for place, scene in enumerate(values):
        tifffile.imwrite(tmp_path / f"{place}.tif", scene)
    images = {"files": tmp_path, "arrays": values, "tensors": torch.tensor(values)}[form]
    assert difference(prepared(images), prepared(scenes)) < 1
    assert difference(Picture.of(offset + width * triangle()).shown(64), triangle() * 255) == 0


def test_floats_of_unlike_ranges_share_a_folder_and_an_encoder():
    scene = np.asarray(ImageOps.autocontrast(greys(1)[0])) / 255
    values = np.stack([1e9 + scene] * 9 + [scene * 1e-9, scene - 300])
    settings = replace(AUTO, size=32)
    preparation, pixels = source_of(values).survey(settings), prepared(values)
    assert difference(pixels[-2:], pixels[:2]) < 1
    assert (
        difference(255 * TensorPreparation(preparation)(torch.tensor(values)[:, None]), pixels) < 1
    )
