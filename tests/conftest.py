import os

import huggingface_hub.constants
import pytest
import torch

from render.settings import Settings
from tests.helpers import real_digits, skip_figures, skip_report, write_mnist
from uvl.cli.process import keep_freed_memory, quick_imports

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # nor may the peers call home
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests' process is set up as the commands' are."""
    keep_freed_memory()
    with quick_imports():
        return (yield)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def quick_figures(request, monkeypatch):
    if not request.node.get_closest_marker("real_figures"):
        skip_figures(monkeypatch)
    if not request.node.get_closest_marker("real_report"):
        skip_report(monkeypatch)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "cache")
    huggingface_hub.constants.HF_ASSETS_CACHE = tmp_path_factory.getbasetemp() / "assets"


@pytest.fixture(scope="session")
def small_root(tmp_path_factory):
    """400 training and 100 test digits, in MNIST's files."""
    train, test = real_digits()
    folder = tmp_path_factory.mktemp("digits")
    return write_mnist(folder, train.take(slice(400)), test.take(slice(100)))


@pytest.fixture(scope="session")
def chairs_root(tmp_path_factory):
    """1,200 training and 200 test views of the built-in chairs."""
    from render.dataset import load_meshes, render_dataset  # the GPU tests need no trimesh

    folder = tmp_path_factory.mktemp("chairs")
    render_dataset(load_meshes(), folder, Settings(views=140, size=32), workers=1)
    return folder


@pytest.fixture(scope="session")
def brief(small_root):
    """Flags that make any MNIST config take a second or two."""
    return [
        f"--data.root={small_root}",
        "--data.val_size=80",
        "--data.batch_size=32",
        "--trainer.accelerator=cpu",
        "--trainer.max_epochs=2",
        "--trainer.check_val_every_n_epoch=1",
        "--trainer.log_every_n_steps=5",
    ]
