"""With no flag, a GPU takes the fast path, and leaves it where it would be wrong."""

import pytest
import torch

from tests.gpu.runs import NEEDS_GPU, prepared
from tests.interruptions import SHORT_RUNS

pytestmark = NEEDS_GPU

CONFIGS = {"paper/scae": ["--config=paper/scae_mnist"]} | SHORT_RUNS
FEW_STEPS = "--trainer.max_steps=40", "--trainer.limit_val_batches=0"


def steps_after(run):
    with run.advising():
        run.train()
    assert run.trainer.global_step == 40
    return run.trainer.fit_loop.epoch_loop.automatic_optimization


@pytest.mark.filterwarnings("error:Training without")
def test_a_long_run_is_compiled(monkeypatch, tmp_path):
    monkeypatch.setattr("uvl.training.devices.checked_steps.STEPS_THAT_REPAY_COMPILING", 40)
    run = prepared(CONFIGS["paper/scae"], tmp_path, *FEW_STEPS)
    assert steps_after(run).graph is not None
    assert "losses" in vars(run.method)
    assert run.method.gpu_kernels


@pytest.mark.filterwarnings("error:Training without")
@pytest.mark.parametrize("config", CONFIGS)
def test_the_fast_path_passes_its_check(config, tmp_path):
    run = prepared(CONFIGS[config], tmp_path, *FEW_STEPS)
    assert steps_after(run).graph is not None
    assert run.method.gpu_kernels == ("scae" in config)


def test_a_wrong_kernel_is_left(monkeypatch, tmp_path):
    from lightning_modules.scae import gpu_kernel

    right = gpu_kernel.triton_log_likelihood
    monkeypatch.setattr(gpu_kernel, "triton_log_likelihood", lambda *given: 2 * right(*given))
    run = prepared(CONFIGS["paper/scae"], tmp_path, *FEW_STEPS)
    with pytest.warns(UserWarning, match="without the GPU kernel: it gave .* image_likelihood"):
        assert steps_after(run).graph is not None
    assert not run.method.gpu_kernels


@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        (lambda method, batch: method.global_step, "reads global_step"),
        (lambda method, batch: batch.images.max().item() / 255, "read values back"),
    ],
)
def test_losses_that_no_graph_can_hold_train_without_one(weight, cause, monkeypatch, tmp_path):
    run = prepared(CONFIGS["autoencoder"], tmp_path, *FEW_STEPS)
    usual = type(run.method).losses

    def losses(method, batch):
        return {name: weight(method, batch) * term for name, term in usual(method, batch).items()}

    monkeypatch.setattr(type(run.method), "losses", losses)
    with pytest.warns(UserWarning, match=f"without a CUDA graph: .*{cause}"):
        assert steps_after(run).graph is None
    assert torch.rand(2, device="cuda").isfinite().all()
