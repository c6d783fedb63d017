"""A stored config finds the classes that have moved since."""

import pkgutil

import yaml

from uvl.training.command import Command
from uvl.training.configs.files import read_config
from uvl.training.devices.choice import TF32
from uvl.training.migration import MOVED, current_class_path


def test_a_stored_config_finds_the_classes_that_moved(tmp_path):
    (config := tmp_path / "config.yaml").write_text(yaml.safe_dump({"paths": list(MOVED)}))
    classes = [pkgutil.resolve_name(path) for path in yaml.safe_load(read_config(config))["paths"]]
    assert [kind.__name__ for kind in classes] == [
        path.rpartition(".")[2].replace("Serving", "PairMiner") for path in MOVED
    ]

    config.write_text("trainer: {callbacks: [{class_path: callbacks.tf32.TF32}]}")
    settings = Command(["--config=kmeans_mnist", "--data=Digits", f"--config={config}"]).settings
    assert [type(callback) for callback in settings.trainer["callbacks"]] == [TF32]


def test_a_projects_own_class_of_a_moved_name_stays_its_own(tmp_path, monkeypatch):
    (tmp_path / "callbacks").mkdir()
    (tmp_path / "callbacks/progress.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert current_class_path("callbacks.progress.Progress") == "callbacks.progress.Progress"
