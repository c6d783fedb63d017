"""Training under Lightning's flags, and on several devices: real processes joined by gloo."""

import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from clustering.collapse import CollapseWarning
from datamodules.augmentation import Augmentation
from lightning_modules.autoencoder import Autoencoder
from lightning_modules.byol import BYOL
from lightning_modules.iic import IIC
from lightning_modules.infogan import InfoGAN
from lightning_modules.moco import MoCo
from lightning_modules.neighbour_contrast import NeighbourContrast
from lightning_modules.pixels import Pixels
from lightning_modules.scae import SCAE
from lightning_modules.scae.settings import PartSettings
from lightning_modules.scan import SCAN
from lightning_modules.simclr import SimCLR
from tests.helpers import (
    NETWORK_CONFIGS,
    REPOSITORY,
    clusters_of,
    real_digits,
    results_of,
    rows_of,
    train,
)
from tests.interruptions import SHORT_RUNS, assert_same_run, signal_flag
from tests.processes import PATIENCE, as_slurm, as_torchrun, run, running, statuses
from uvl.training.checkpoints.saving import RankState

STOP_EARLY = (
    "{class_path: EarlyStopping, init_args: "
    "{monitor: val_kmeans10/silhouette, mode: max, stopping_threshold: -1}}"
)
SHAPE, JOINED = (1, 28, 28), 12


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ({"fast_dev_run": True}, 1),
        ({"max_steps": 3}, 3),
        ({"max_epochs": 0}, 0),
        ({"max_epochs": -1, "max_time": "00:00:00:00", "min_epochs": 1}, 10),
        ({"limit_train_batches": 0.5, "limit_val_batches": 1}, 10),
        ({"accumulate_grad_batches": 2, "gradient_clip_algorithm": "value"}, 10),
        ({"val_check_interval": 4, "num_sanity_val_steps": 2, "deterministic": False}, 20),
        ({"overfit_batches": 2, "profiler": "simple"}, 4),
        ({"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}, 20),
        ({"barebones": True, "log_every_n_steps": 0}, 20),
        ({"callbacks+": STOP_EARLY}, 10),
    ],
    ids=lambda flags: ",".join(flags) if isinstance(flags, dict) else "",
)
def test_flags_that_shape_the_loop(flags, steps, brief, tmp_path):
    words = (f"--trainer.{name}={value}" for name, value in flags.items())
    train("--config=scae_mnist", *brief, *words, "--run_dir", tmp_path)
    assert results_of(tmp_path)["steps"] == steps
    if not {"enable_checkpointing", "barebones"} & set(flags):
        assert torch.load(tmp_path / "checkpoints/last.ckpt")["global_step"] == steps


@pytest.mark.filterwarnings("ignore:Collapse")  # four steps leave batch norm's statistics unsettled
@pytest.mark.parametrize("method", ["scae", "scae_contrastive", "moco", "infogan", "autoencoder"])
@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_precision_with_clipping(method, precision, brief, tmp_path):
    flags = f"--trainer.precision={precision}", "--trainer.gradient_clip_val=1"
    shorter = "--trainer.limit_train_batches=2", "--trainer.logger=false"
    train(f"--config={method}_mnist", *brief, *flags, *shorter, "--run_dir", tmp_path)
    weights = torch.load(tmp_path / "checkpoints/last.ckpt")["state_dict"].values()
    stored = {"bf16-mixed": torch.float32, "bf16-true": torch.bfloat16, "64-true": torch.float64}
    assert stored[precision] in {weight.dtype for weight in weights}
    assert results_of(tmp_path)["steps"] == 4


def test_validating_less_often_changes_no_weight(brief, tmp_path):
    for name, every in ("often", 1), ("seldom", 2):
        flag = f"--trainer.check_val_every_n_epoch={every}"
        train("--config=scae_mnist", *brief, flag, "--run_dir", tmp_path / name)
    weights = (torch.load(path)["state_dict"] for path in tmp_path.glob("*/checkpoints/last.ckpt"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_collapsed_features_are_warned_of(brief, tmp_path, monkeypatch):
    monkeypatch.setattr(Pixels, "embed", lambda self, images: torch.ones(len(images), 4))
    with pytest.warns(CollapseWarning, match="same features"):
        train("--config=kmeans_mnist", *brief, "--run_dir", tmp_path)


class FixedInfoGAN(InfoGAN):
    def draw_codes(self, batch):
        values = torch.randn(JOINED, 64, generator=torch.Generator().manual_seed(0)).double()
        return batch.indices % 10, *values[batch.indices].split([2, 62], dim=1)


def without_randomness():
    """Return methods with no random draws, and no batch norm, which is each device's own."""
    torch.manual_seed(0)
    parts, still = PartSettings(channels=(8, 8, 8, 8)), Augmentation()
    methods = [
        SCAE(SHAPE, 4, 5, presence_noise=0, part_capsules=parts, view_agreement=True),
        MoCo(SHAPE, views=still),
        MoCo(SHAPE, views=still, batch_negatives=False),
        FixedInfoGAN(SHAPE, channels=(4, 8), hidden=16, view_agreement=True),
        Autoencoder(SHAPE),
        contrast := NeighbourContrast(SHAPE),
        simclr := SimCLR(SHAPE),
        BYOL(SHAPE, hidden=8, projection=4),
        iic := IIC(SHAPE),
        clustering := SCAN(SHAPE, self_labelling_share=0),
        self_labelling := SCAN(SHAPE, confidence_threshold=0),
    ]
    for last in contrast.encoder[-1], simclr.projector[-1]:
        nn.init.zeros_(last.bias)  # it would drown the features, and leave rounding
    for method in iic, clustering, self_labelling:
        nn.init.normal_(method.heads.linear.weight, std=100)  # so that images differ in cluster
        method.neighbours = None
    for module in [layer for method in methods for layer in method.modules()]:
        for name, child in module.named_children():
            if isinstance(child, nn.BatchNorm1d | nn.BatchNorm2d):
                setattr(module, name, nn.Identity())
    return methods


def one_step(method, ranks, *callbacks):
    digits = real_digits()[0].take(slice(JOINED))
    trainer = Trainer(
        accelerator="cpu", devices=ranks, max_steps=1, precision="64-true", barebones=True,
        limit_val_batches=0, callbacks=list(callbacks),
        strategy="ddp_find_unused_parameters_true" if ranks > 1 else "auto",  # as in a run
    )  # fmt: skip
    trainer.fit(method, DataLoader(digits, JOINED // ranks, collate_fn=lambda batch: batch))


def save_gradients(path, ranks):
    found = []

    class Recorder(Callback):
        def on_before_optimizer_step(self, trainer, method, optimizer):
            learned = method.named_parameters()
            found.append(
                {name: weight.grad.clone() for name, weight in learned if weight.grad is not None}
            )
            if isinstance(method, MoCo):  # ranks hold the batch in another order
                found.append({"queue": method.queue.sort(0).values})

    for method in without_randomness():
        one_step(method, ranks, Recorder())
    torch.save(found, path / f"{ranks}-{os.environ.get('RANK', 0)}")


def test_two_ranks_give_the_gradients_of_one_on_the_joined_batch(tmp_path):
    save_gradients(tmp_path, 1)
    run([tmp_path, 2], as_torchrun(2), save_gradients)
    for rank in "2-0", "2-1":
        for ours, joined in zip(*(torch.load(tmp_path / n) for n in (rank, "1-0")), strict=True):
            # The contrastive and clustering terms are float32, whatever the weights are.
            largest = max(float(gradient.abs().max()) for gradient in joined.values())
            torch.testing.assert_close(ours, joined, rtol=1e-4, atol=1e-5 * largest)


def check_shuffled_keys():
    class Checked(MoCo):
        def keys(self, images):
            seen = []
            self.key_encoder.register_forward_hook(lambda _, given, out: seen.extend([*given, out]))
            keys, (share, encoded) = super().keys(images), seen
            everyone, draws = self.whole_batch(images), self.whole_batch(torch.rand(1))
            places = torch.cdist(share.flatten(1), everyone.flatten(1)).argmin(1)
            assert sorted(self.whole_batch(places).tolist()) == list(range(JOINED))
            assert (places // len(images)).unique().tolist() == [0, 1]  # images of both ranks
            assert keys[places].equal(F.normalize(encoded))
            assert draws[0] != draws[1]
            return keys

    torch.manual_seed(0)
    method = Checked(SHAPE)
    one_step(method, 2, RankState())
    assert method.global_step == 1


def test_ranks_draw_their_own_views_and_moco_shuffles_images_between_them():
    run([], as_torchrun(2), check_shuffled_keys)


def validated(folder):
    row = next(row for row in rows_of(folder / "metrics.csv") if row["val/cluster_accuracy"])
    return sum(float(row[f"val_sizes/cluster_{cluster}"]) for cluster in range(10))


def test_three_ranks_count_each_image_once_and_resume_exactly(brief, tmp_path):
    flags = [*SHORT_RUNS["moco"], *brief, "--data.val_size=79", "--data.train_size=293"]
    flags += ["--trainer.devices=3", "--trainer.log_every_n_steps=1", "--ckpt_path=last"]
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    run([*flags, "--run_dir", unbroken], as_torchrun(3))
    assert (validated(unbroken), len(clusters_of(unbroken))) == (79, 100)
    with running([*flags, "--run_dir", broken, signal_flag("SIGTERM", 3)], as_torchrun(3)) as ranks:
        assert statuses(ranks) == [128 + signal.SIGTERM] * 3
    run([*flags, "--run_dir", broken], as_torchrun(3))
    assert_same_run(broken, unbroken)


@pytest.mark.parametrize("config", [*NETWORK_CONFIGS, "kmeans_mnist"])
def test_two_nodes_share_one_run_folder(config, brief, tmp_path):
    flags = "--trainer.num_nodes=2", "--trainer.devices=1", f"--trainer.default_root_dir={tmp_path}"
    short = SHORT_RUNS.get(config.removesuffix("_mnist"), [f"--config={config}"])
    run([*short, *brief, *flags, "--data.val_size=79"], as_slurm(2))
    (folder,) = tmp_path.iterdir()
    assert (results_of(folder)["hardware"]["devices"], validated(folder)) == (2, 79)
    assert results_of(folder)["steps"] == (0 if config == "kmeans_mnist" else 10)
    assert len(list(folder.glob("events.*"))) <= 2  # training's, and the test scores'


def test_when_a_node_dies_the_other_fails(brief, tmp_path):
    flags = "--trainer.num_nodes=2", "--trainer.devices=1", signal_flag("SIGKILL", 2)
    with running(
        ["--config=moco_mnist", *brief, *flags, "--run_dir", tmp_path], as_slurm(2)
    ) as job:
        assert statuses(job) == [1, -signal.SIGKILL]


def test_the_devices_flag_starts_ranks_that_end_with_the_first(brief, tmp_path):
    flags = "--trainer.devices=2", "--trainer.max_epochs=-1", f"--run_dir={tmp_path}"
    words = [sys.executable, "train.py", "--config=autoencoder_mnist", *brief, *flags]
    with subprocess.Popen(words, cwd=REPOSITORY, stdout=subprocess.PIPE) as first:
        try:
            while not (tmp_path / "checkpoints/last.ckpt").exists():
                assert first.poll() is None
                time.sleep(0.05)
        finally:
            first.kill()
        first.communicate(timeout=PATIENCE)  # the pipe closes only once every rank is gone
    checkpoint = torch.load(tmp_path / "checkpoints/last.ckpt")
    assert len(checkpoint["callbacks"]["RankState"]["ranks"]) == 2
