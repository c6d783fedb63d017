"""What only a GPU can check. `make gpu-check` runs these."""

from unittest.mock import Mock

import pytest
import torch
from pytorch_lightning import Callback

from clustering.gmm import GMM
from tests.gpu.runs import NEEDS_GPU, prepared
from tests.helpers import assert_it_learns
from tests.interruptions import SHORT_RUNS

pytestmark = NEEDS_GPU


class NoWaiting(Callback):
    """Fails a step that waits for the GPU, but for an epoch's first, which may search or check."""

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        torch.cuda.set_sync_debug_mode("error" if batch_idx > 5 else "default")

    def on_train_batch_end(self, *_):
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("method", [name for name in SHORT_RUNS if name != "scae"])
@pytest.mark.parametrize(
    "flags",
    [
        "--trainer.precision=32-true",
        "--config=gpu --trainer.precision=bf16-mixed",
        "--trainer.precision=16-mixed",
    ],
)
def test_it_learns(method, flags, tmp_path):
    rarely = "--trainer.check_val_every_n_epoch=6"
    run = prepared(SHORT_RUNS[method], tmp_path, *flags.split(), "--trainer.max_epochs=12", rarely)
    validate = run.evaluation.validate = Mock(wraps=run.evaluation.validate)
    assert_it_learns(run)
    _, features = validate.call_args.args
    assert features.is_cuda


@pytest.mark.parametrize("method", SHORT_RUNS)
def test_the_images_stay_on_the_gpu_and_no_step_waits(method, tmp_path):
    one_stage = ["--model.stages.parts=0", "--model.stages.objects=0"] if method == "scae" else []
    flags = "--trainer.max_epochs=2", "--cuda_graph=false", *one_stage
    run = prepared(SHORT_RUNS[method], tmp_path, *flags)
    run.trainer.callbacks.insert(0, NoWaiting())
    try:
        run.execute(started=0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(split.pixels.is_cuda for split in run.data.splits)


def test_it_learns_in_the_compilers_own_graphs(tmp_path):
    flags = "--compile=reduce-overhead", "--trainer.max_epochs=6"
    run = prepared(SHORT_RUNS["moco"], tmp_path, *flags, "--trainer.check_val_every_n_epoch=6")
    assert_it_learns(run)


def test_the_gmm_agrees_with_the_cpus():
    features = torch.randn(3000, 8) + 3 * torch.randn(5, 8).repeat(600, 1)
    on_cpu, on_gpu = GMM(5), GMM(5)
    on_cpu.fit(features, seed=0)
    on_gpu.fit(features.cuda(), seed=0)
    assert on_gpu.fitted["means"].is_cuda
    torch.testing.assert_close(on_gpu.fitted, on_cpu.fitted, atol=1e-3, rtol=0, check_device=False)
