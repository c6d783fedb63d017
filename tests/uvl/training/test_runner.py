"""The plain function that runs a method, what it gives loggers, and methods with no trainer."""

import logging
import os
import random
import re
import warnings
from collections.abc import Callable

import numpy as np
import pytest
import torch
import yaml
from pytorch_lightning.trainer.connectors.data_connector import _get_distributed_sampler
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from torch import nn
from torch.utils.data import DataLoader

from clustering.kmeans import KMeans
from clustering.neighbours.pairing import Neighbours
from datamodules.batches.split import Batch
from datamodules.mnist import MNIST
from lightning_modules.autoencoder import Autoencoder
from lightning_modules.backbones.foreign import adapt
from lightning_modules.infogan import InfoGAN
from lightning_modules.moco import MoCo
from lightning_modules.neighbour_contrast import NeighbourContrast
from lightning_modules.pixels import Pixels
from lightning_modules.scae import SCAE
from lightning_modules.simclr import SimCLR
from tests.helpers import (
    REPOSITORY,
    Digits,
    clusters_of,
    digit_batch,
    fit,
    method_of,
    results_of,
    train,
)
from uvl.callbacks import EvaluationSettings
from uvl.training.isolation import isolated
from uvl.training.runner import run_method, train_method
from uvl.training.settings import RunSettings

SHAPE = 1, 28, 28


SHORT = {"max_steps": 3, "accelerator": "cpu", "enable_progress_bar": False}


def small_moco(**settings):
    torch.manual_seed(0)
    return MoCo(SHAPE, channels=(4,), features=8, **settings)


def few_digits():
    return Digits(batch_size=16, val_size=20, train_size=64)


def test_without_a_folder_it_writes_nothing_and_leaves_the_caller_alone(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    method, data = small_moco(), few_digits()
    logger = logging.getLogger("pytorch_lightning.utilities.rank_zero")
    monkeypatch.setattr(logger, "level", logging.INFO)

    def state():
        streams = (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
        )
        return streams, logger.level, list(warnings.filters), float(torch.tensor(1e-30) * 1e-10)

    run_method(small_moco(), data, RunSettings(trainer=SHORT))  # lazy imports add their filters
    before = state()
    result = run_method(method, data, RunSettings(trainer=SHORT))
    assert state() == before
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr().out == ""
    assert (result.record["steps"], result.method.training) == (3, True)
    clusters = result.clusterer.predict(method.embed_all(data.splits.test.images))
    named = result.test.classes[clusters].numpy()
    assert result.accuracy == pytest.approx((named == data.splits.test.labels).mean())


def test_the_seed_decides_the_training():
    weights = []
    for seed, earlier_draws in (1, 0), (1, 5), (2, 0):
        method = small_moco()
        torch.rand(earlier_draws)
        run_method(method, few_digits(), RunSettings(trainer=SHORT, seed=seed))
        weights.append(method.queue[0].tolist())
    assert weights[0] == weights[1] != weights[2]


def test_a_run_made_in_python_saves_a_config_that_the_command_runs(small_root, tmp_path):
    data = MNIST(str(small_root), val_size=50)
    evaluation = EvaluationSettings(KMeans(4, pca=5))
    settings = RunSettings(evaluation, SHORT, seed=3, run_dir=tmp_path / "python")
    run_method(Pixels(data.image_shape, deskew=True), data, settings)
    assert not evaluation.headline.fitted
    train("--config", tmp_path / "python/config.yaml", "--run_dir", tmp_path / "command")
    assert clusters_of(tmp_path / "command") == clusters_of(tmp_path / "python")
    assert results_of(tmp_path / "command")["method_title"] == "K-means + deskewing"


def test_a_saved_result_with_a_backbone_of_ones_own_opens_again(tmp_path):
    def network():
        return nn.Sequential(nn.Conv2d(3, 6, 5, 4), nn.ReLU())

    given, data = network(), few_digits()
    untrained = given[0].weight.clone()
    result = run_method(small_moco(backbone=given), data, RunSettings(trainer=SHORT))
    assert given[0].weight.equal(untrained)
    result.save(tmp_path)
    with pytest.raises(ValueError, match="pass one of the same architecture"):
        method_of(tmp_path)
    loaded = method_of(tmp_path, backbone=network())
    torch.testing.assert_close(loaded.embed_all(data.splits.test.images), result.test.features)
    with pytest.raises(FileExistsError, match="finished run"):
        result.save(tmp_path)


@pytest.mark.parametrize(
    "build",
    [
        lambda **pairs: small_moco(**pairs),
        lambda **pairs: NeighbourContrast(SHAPE, channels=(4,), **pairs),
        lambda **pairs: InfoGAN(SHAPE, channels=(4,), hidden=8, view_agreement=True, **pairs),
        lambda **pairs: SCAE(SHAPE, 3, 4, view_agreement=True, fused=False, **pairs),
    ],
    ids=["moco", "neighbour-contrast", "infogan", "scae"],
)
def test_losses_need_no_trainer_and_read_the_batchs_partners(build):
    method, batch = build(neighbours=Neighbours(pool=100, after_epochs=0)), digit_batch(8)

    def loss(partners):
        torch.manual_seed(0)
        given = batch if partners is None else Batch(*batch, partners)
        return sum(method.losses(given).values()).item()

    assert loss(None) == loss(batch.images) != loss(batch.images.roll(1, 0))


def test_one_file_uses_lightnings_private_members():
    private = r"(trainer|_loop|module|method)\._[a-z]|self\._trainer|pytorch_lightning\S* import _"
    sources = (path for path in REPOSITORY.glob("[a-z]*/**/*.py") if "tests" not in path.parts)
    assert [p.name for p in sources if re.search(private, p.read_text())] == [
        "lightning_internals.py"
    ]


METHODS = {
    "moco": lambda shape, backbone: MoCo(shape, backbone, features=8),
    "contrast": lambda shape, backbone: NeighbourContrast(shape, hidden=8, backbone=backbone),
    "autoencoder": lambda shape, backbone: Autoencoder(shape, hidden=(8,), backbone=backbone),
    "infogan": lambda shape, backbone: InfoGAN(shape, channels=(4,), hidden=8, backbone=backbone),
    "scae": lambda shape, backbone: SCAE(shape, 3, 4, fused=False, backbone=backbone),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "backbone",
    [
        "narrow_two_layer",
        "squeezenet1_1",
        "timm/test_vit",
        nn.Sequential(nn.Flatten(), nn.Linear(784, 5)),
    ],
    ids=["ours", "torchvision", "timm", "module"],
)
def test_any_method_trains_any_backbone(method, backbone):
    model = METHODS[method](SHAPE, backbone)
    sum(model.losses(digit_batch(4)).values()).backward()
    unreached = [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None]
    assert not unreached
    features = model.embed_all(digit_batch(3).images)
    assert features.ndim == 2
    assert features.isfinite().all()
    assert model.details()["backbone"] == (backbone if isinstance(backbone, str) else "Sequential")


@pytest.mark.filterwarnings("ignore:Found 2 module")
def test_a_frozen_layer_stays_frozen_and_the_others_train_in_a_second_fit():
    backbone = nn.Sequential(nn.Conv2d(1, 2, 5, 4), nn.BatchNorm2d(2).eval(), nn.BatchNorm2d(2))
    backbone[1].running_mean.fill_(0.5)
    method = small_moco(backbone=backbone)
    _, frozen, free = method.query_encoder[0][0].network
    run_method(method, few_digits(), RunSettings(trainer=SHORT))
    batches = int(free.num_batches_tracked)
    fit(method, few_digits(), max_steps=2)
    assert frozen.running_mean.tolist() == [0.5, 0.5]
    assert (batches, int(free.num_batches_tracked)) == (4, 3)  # the first step measures them too


def test_a_backbone_must_give_one_output_for_each_image():
    class RowsOf784(nn.Module):
        def forward(self, images):
            return images.reshape(-1, 784)

    assert adapt(RowsOf784(), SHAPE)[1] == (784, 1, 1)
    with pytest.raises(ValueError, match=r"8 outputs for 2 images.*data\.size"):
        adapt(RowsOf784(), (1, 56, 56))


@pytest.mark.parametrize("callers", [None, "7"])
def test_the_seed_reaches_the_distributed_sampler(callers, monkeypatch):
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)
    if callers:
        monkeypatch.setenv("PL_GLOBAL_SEED", callers)
    with isolated(3):
        sampler = _get_distributed_sampler(DataLoader(range(4)), True, 0, num_replicas=2, rank=0)
    assert (sampler.seed, os.environ.get("PL_GLOBAL_SEED")) == (3, callers)


class Shaped(Pixels):
    def __init__(
        self,
        image_shape: tuple[int, ...],
        squash: Callable = abs,
        offset=None,
        spare=lambda: None,
        power: int = 1,
    ):
        super().__init__(image_shape)
        self.squash, self.offset = squash, offset

    def embed(self, images):
        return self.squash(images[:, 0, 14] + self.offset)


def test_arguments_that_yaml_cannot_hold_are_named_or_asked_for(tmp_path):
    data, offset = few_digits(), torch.arange(28.0)
    result = run_method(Shaped(SHAPE, nn.functional.softsign, offset), data)
    result.save(tmp_path)
    assert yaml.safe_load(result.config)["model"]["init_args"] == {
        "squash": "torch.nn.functional.softsign",
        "offset": "<your object>",
        "power": 1,
    }
    with pytest.raises(ValueError, match=r"model\.offset.*pass objects="):
        method_of(tmp_path)
    with pytest.raises(SystemExit, match=r"model\.offset was an object in Python"):
        train("--config", tmp_path / "config.yaml")
    loaded = method_of(tmp_path, offset=offset)
    assert loaded.embed_all(data.splits.test.images).equal(result.test.features)


def test_a_checkpoint_of_ones_own_trainer_loads_with_its_module_given_again(tmp_path):
    network, path = nn.Conv2d(1, 4, 5), tmp_path / "own.ckpt"
    method = SimCLR((1, 28, 28), network, temperature=0.3)
    fit(method, Digits(batch_size=4), max_steps=1).save_checkpoint(path)
    with pytest.raises(ValueError, match="pass backbone="):
        SimCLR.load_from_checkpoint(path)
    with pytest.raises(ValueError, match="holds SimCLR, not MoCo"):
        MoCo.load_from_checkpoint(path)
    with path.open("rb") as file:
        loaded = SimCLR.load_from_checkpoint(file, backbone=network)
    torch.testing.assert_close(loaded.state_dict(), method.state_dict())
    assert (loaded.temperature, loaded.augmentation) == (0.3, method.augmentation)
    assert SimCLR.load_from_checkpoint(path, backbone=network, temperature=2).temperature == 2


def test_training_alone_gives_the_weights_of_a_whole_run_and_clusters_nothing(monkeypatch):
    whole, alone = small_moco(), small_moco()
    run_method(whole, few_digits(), RunSettings(trainer=SHORT))
    monkeypatch.delattr("uvl.training.runner.Evaluator")
    with isolated(0):
        assert train_method(alone, few_digits(), RunSettings(trainer=SHORT, clusters=999)) == 3
    torch.testing.assert_close(alone.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_tensorboard_has_the_learning_rate_and_the_settings(brief, tmp_path):
    train(
        "--config=autoencoder_mnist",
        *brief,
        "--evaluation.headline.clusters=10",
        f"--run_dir={tmp_path}",
    )
    events = EventAccumulator(str(tmp_path)).Reload()
    rates = [event.value for event in events.Scalars("learning_rate/group_0")]
    assert rates[0] > rates[-1] > 0
    content = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert (
        HParamsPluginData.FromString(content)
        .session_start_info.hparams["data.batch_size"]
        .number_value
        == 32
    )
    assert len(events.Scalars("test/cluster_accuracy")) == 1


def test_mlflows_file_store_gets_the_hyperparameters_and_the_scores(brief, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    from mlflow import MlflowClient

    store = (tmp_path / "mlruns").as_uri()
    logger = "--trainer.logger=MLFlowLogger", f"--trainer.logger.tracking_uri={store}"
    train(
        "--config=simclr_mnist",
        *brief,
        *logger,
        "--model.temperature=0.3",
        "--run_dir",
        tmp_path / "run",
    )
    client = MlflowClient(store)
    (run,) = client.search_runs([client.get_experiment_by_name("lightning_logs").experiment_id])
    assert run.data.params["model.temperature"] == "0.3"
    assert run.data.params["model.augmentation.rotation"].startswith("12")
    assert not [name for name in run.data.params if "logger" in name]
    accuracy = results_of(tmp_path / "run")["accuracy"]
    assert run.data.metrics["test/cluster_accuracy"] == pytest.approx(accuracy)
    assert run.info.status == "FINISHED"
