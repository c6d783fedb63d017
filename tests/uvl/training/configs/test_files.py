"""Reading, layering and comparing config files."""

import random
from importlib import import_module

import pytest
import yaml

from tests.helpers import CONFIGS
from uvl.training.configs.files import changed_settings, find_config, read_config


@pytest.mark.parametrize("seed", range(20))
def test_any_settings_survive_any_way_of_saving(seed, tmp_path):
    draw = random.Random(seed)

    def settings(depth):
        leaves = [draw.randint(-9, 99), draw.random(), None, True, "007", "données: #1", [1, 2.5]]
        return {
            f"key{i}": settings(depth - 1) if depth and draw.random() < 0.5 else draw.choice(leaves)
            for i in range(draw.randint(1, 4))
        }

    written, path = settings(3), tmp_path / "saved.yaml"
    text = yaml.safe_dump(written, indent=draw.choice([2, 4]), allow_unicode=True)
    encoding, newline = draw.choice(["utf-8", "utf-8-sig", "utf-16"]), draw.choice(["\n", "\r\n"])
    path.write_text(text, encoding, newline=newline)
    assert yaml.safe_load(read_config(path)) == written


NAMES = sorted(path.relative_to(CONFIGS).as_posix() for path in CONFIGS.rglob("*.yaml"))


def test_no_shipped_config_is_a_copy_of_another():
    meanings = [yaml.safe_dump(yaml.safe_load(read_config(CONFIGS / name))) for name in NAMES]
    assert len(set(meanings)) == len(NAMES)
    assert find_config("scae_pure_mnist") == find_config("scae_mnist")


@pytest.mark.parametrize(
    ("added", "changed"),
    [
        ("momentum: 0.99, channels: [16, 32, 64], views: {rotation: 20}", []),
        ("content: photographs", []),
        ("momentum: 0.5", ["model.momentum"]),
        ("views: {rotation: 0}", ["model.views.rotation"]),
    ],
)
def test_an_argument_that_a_config_did_not_list_had_its_default(added, changed):
    config = "model: {{class_path: lightning_modules.moco.MoCo, init_args: {{{}}}}}".format
    import_module("lightning_modules.moco")  # comparing imports no class itself
    assert changed_settings(config(""), config(added)) == changed


def test_a_config_extends_a_shipped_one_and_then_stands_alone(tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text(
        "extends: folder_scratch\nmodel: {init_args: {channels: [8], views: {shear: 0}}}"
    )
    expected = yaml.safe_load((CONFIGS / "image_folder.yaml").read_text())
    expected["evaluation"]["headline"]["class_path"] = "clustering.diffusion.Diffusion"
    expected["model"]["init_args"] |= {"channels": [8], "temperature": 0.3}
    expected["model"]["init_args"]["views"]["shear"] = 0
    assert yaml.safe_load(read_config(mine)) == expected

    mine.write_text("extends: scea_mnist")
    with pytest.raises(FileNotFoundError, match="Did you mean scae_mnist"):
        read_config(mine)


def test_an_extending_config_may_change_a_class_and_leave_out_init_args(tmp_path):
    kmeans = {"class_path": "clustering.kmeans.KMeans", "init_args": {"clusters": 3}}
    own = {"extends": "gmm_mnist", "model": {"deskew": False}, "evaluation": {"headline": kmeans}}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(own))
    config = yaml.safe_load(read_config(tmp_path / "mine.yaml"))
    assert config["evaluation"]["headline"] == kmeans
    assert config["model"]["init_args"]["deskew"] is False
    assert config["model"]["class_path"].endswith("Pixels")
