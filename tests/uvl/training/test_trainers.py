"""Lightning's flags do what they do elsewhere, and the run still ends in results."""

import pytest
import torch

from clustering.collapse import CollapseWarning
from lightning_modules.pixels import Pixels
from tests.helpers import results_of, train

STOP_EARLY = (
    "{class_path: EarlyStopping, init_args: "
    "{monitor: val_kmeans10/silhouette, mode: max, stopping_threshold: -1}}"
)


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
