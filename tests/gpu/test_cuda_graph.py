"""A replayed graph must train as Lightning's own steps do."""

import pytest
import torch

from experiment.saving import Stopped
from tests.gpu.runs import NEEDS_GPU, prepared
from tests.helpers import rows_of
from tests.interruptions import SHORT_RUNS

pytestmark = NEEDS_GPU

PAPER = {f"paper/{name}": [f"--config=paper/{name}_mnist"] for name in SHORT_RUNS}
CONFIGS = SHORT_RUNS | PAPER
STEPS = 16
TWO_SHORT_EPOCHS = (
    f"--trainer.max_steps={STEPS}",
    f"--trainer.limit_train_batches={STEPS // 2}",
    "--trainer.limit_val_batches=0",
    "--trainer.log_every_n_steps=1",
    # On a GPU sums have no fixed order, and Adam magnifies the rounding in a gradient near 0.
    "--trainer.precision=64-true",
)


def trained(config, folder, *flags):
    run = prepared(CONFIGS[config], folder, *TWO_SHORT_EPOCHS, *flags)
    fit(run)
    return run


def fit(run):
    try:
        run.trainer.fit(run.method, datamodule=run.data, ckpt_path=run.ckpt_path)
    finally:
        run.folder.release()


def curves(run):
    rows = rows_of(run.folder.metrics)
    return [{name: float(value) for name, value in row.items()} for row in rows]


def assert_same_training(run, reference):
    ours, theirs = run.method.state_dict(), reference.method.state_dict()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
    assert len(curves(run)) == STEPS
    torch.testing.assert_close(curves(run), curves(reference), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("config", CONFIGS)
def test_a_graph_gives_the_same_weights_and_curves(config, tmp_path):
    graphed = trained(config, tmp_path / "graphed", "--cuda_graph=true")
    assert graphed.trainer.fit_loop.epoch_loop.automatic_optimization.graph is not None
    assert_same_training(graphed, trained(config, tmp_path / "plain"))


@pytest.mark.parametrize("config", ["moco", "paper/scae"])
def test_a_stopped_graph_resumes(config, tmp_path):
    flags = "--cuda_graph=true", "--ckpt_path=last"
    run = prepared(CONFIGS[config], tmp_path / "broken", *TWO_SHORT_EPOCHS, *flags)

    def stop_in_the_second_epoch(*_):
        if run.trainer.global_step == STEPS - 3:
            run.trainer.checkpoint_callback.signal = 15

    run.method.on_train_batch_end = stop_in_the_second_epoch
    with pytest.raises(Stopped):
        fit(run)
    resumed = trained(config, tmp_path / "broken", *flags)
    assert_same_training(resumed, trained(config, tmp_path / "unbroken", *flags))


def test_a_replay_that_diverges_is_named(tmp_path):
    run = prepared(PAPER["paper/autoencoder"], tmp_path, *TWO_SHORT_EPOCHS, "--cuda_graph=true")

    def spoil(*_):
        if run.trainer.global_step == 6:
            next(run.method.parameters()).data.fill_(torch.nan)

    run.method.on_train_batch_end = spoil
    with pytest.raises(FloatingPointError, match="at step 6 the loss term reconstruction"):
        fit(run)
