"""Every shipped config keeps the rules of Apple's MPS. No Mac has run this."""

import re

import numpy as np
import pytest
import torch
import yaml
from torch.nn import functional as F
from torchvision.models import AlexNet

from datamodules.images import ImageDataModule, Split
from lightning_modules.backbones.loaded import Loaded
from tests.folders import photograph
from tests.helpers import CONFIGS, clusters_of, results_of, train
from tests.pretend_mps import NotOnMPS, pretend_mps
from uvl.store.model import read_model
from uvl.training.configs.files import read_config
from uvl.training.devices.choice import prediction_device
from uvl.training.isolation import isolated

WHOLE_CONFIGS = [
    path for path in sorted(CONFIGS.rglob("*.yaml")) if "model" in yaml.safe_load(path.read_text())
]
HEIGHTS = {"alexnet": 65, "Pixels": 5}  # the first needs it, and PCA of more pixels is slow
TWO_STEPS = [
    "--trainer.max_steps=2", "--trainer.max_epochs=1", "--trainer.limit_train_batches=2",
    "--trainer.check_val_every_n_epoch=1", "--trainer.enable_progress_bar=false",
]  # fmt: skip


class Photographs(ImageDataModule):
    """Colour images of a size that nothing divides."""

    name = "photographs"

    def __init__(self, height: int = 23):
        super().__init__(batch_size=3, val_size=3)
        self.size = height + 14, height

    def load(self):
        images = np.stack([photograph(seed, self.size) for seed in range(21)]).transpose(0, 3, 1, 2)
        split = Split(images.copy(), np.arange(21) % 3)
        return split.take(slice(17)), split.take(slice(17, None))


def shrunk(path, folder):
    """Write the config with few clusters, short walks, and no part that begins late."""
    text = re.sub(r"clusters: (\d+)", lambda m: f"clusters: {len(m[1])}", read_config(path))
    text = re.sub(r"(after_epochs|kmeans_epoch): \d+", r"\1: 0", text)
    text = re.sub(r"(ground_steps|encoder_steps): \d+", r"\1: 2", text)
    config = yaml.safe_load(re.sub(r"walk: \d+", "walk: 2", text))
    height = next((side for word, side in HEIGHTS.items() if word in text), 23)
    config["data"] = {
        "class_path": "tests.uvl.training.devices.test_mps.Photographs",
        "init_args": {"height": height},
    }
    (folder / path.name).write_text(yaml.safe_dump(config))
    return folder / path.name


@pytest.fixture
def small_backbones(monkeypatch):
    """Replace DINOv2 and AlexNet by small networks, so that nothing is downloaded or slow."""

    def dinov2(*_, **__):
        from transformers import Dinov2Config, Dinov2Model

        config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
        return Loaded(Dinov2Model(config), "dinov2")

    def alexnet(num_classes):
        with torch.device("meta"):
            network = AlexNet()
        network.features.to_empty(device="cpu")
        for layer in network.features:
            getattr(layer, "reset_parameters", lambda: None)()
        network.classifier = torch.nn.Linear(256 * 6 * 6, num_classes)
        return network

    monkeypatch.setattr("lightning_modules.pretrained.load_network", dinov2)
    monkeypatch.setattr("torchvision.models.AlexNet", alexnet)


@pytest.mark.parametrize(
    "broken",
    [
        lambda x: (x + 1).double(),
        lambda x: torch.zeros(2, dtype=torch.float64).to(x.device),
        lambda x: F.adaptive_avg_pool2d(x[None], 4),
        lambda x: F.adaptive_max_pool2d(x[None], 4),
        lambda x: x.cpu() + x,
        lambda x: x.numpy(),
    ],
)
def test_the_pretence_refuses_what_mps_does(broken):
    with pretend_mps():
        broken(torch.ones(6, 6, device="mps").cpu())
        with pytest.raises(NotOnMPS):
            broken(torch.ones(6, 6).to("mps"))


@pytest.mark.filterwarnings("ignore:Collapse")
@pytest.mark.usefixtures("small_backbones")
@pytest.mark.parametrize("config", WHOLE_CONFIGS, ids=lambda path: str(path.relative_to(CONFIGS)))
def test_a_config_runs(config, tmp_path, monkeypatch):
    monkeypatch.setattr("clustering.neighbours.descriptors.SAMPLE_PATCHES", 1000)
    with pretend_mps() as operators:
        train("--config", shrunk(config, tmp_path), *TWO_STEPS, "--run_dir", tmp_path / "run")
    assert results_of(tmp_path / "run")["hardware"]["accelerator"] == "mps"
    assert operators.on_device > 0


def test_a_gmm_gives_the_cpus_clusters_and_predicts(tmp_path):
    flags = "--config", shrunk(CONFIGS / "gmm_mnist.yaml", tmp_path), "--run_dir"
    train(*flags, tmp_path / "cpu", "--trainer.accelerator=cpu")
    with pretend_mps():
        train(*flags, tmp_path / "mps")
        run = read_model(tmp_path / "mps", "mps")
        features = run.network.method.embed_all(Photographs(HEIGHTS["Pixels"]).splits.test.images)
        assert features.device.type == "mps"
        predicted = run.clusterer.predict(features).tolist()
    assert predicted == clusters_of(tmp_path / "mps") == clusters_of(tmp_path / "cpu")


def test_the_callers_generator_on_mps_is_put_back(monkeypatch):
    generator = torch.Generator().manual_seed(7)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    monkeypatch.setattr(torch.mps, "get_rng_state", generator.get_state)
    monkeypatch.setattr(torch.mps, "set_rng_state", generator.set_state)
    with isolated(3):
        assert generator.initial_seed() == 3
    assert generator.initial_seed() == 7


def test_prediction_takes_a_macs_gpu_unless_told_otherwise():
    with pretend_mps():
        assert (prediction_device(None), prediction_device("cpu")) == ("mps", "cpu")
