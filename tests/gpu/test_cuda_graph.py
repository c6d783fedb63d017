"""A replayed graph must train as Lightning's own steps do."""

import pytest
import torch

from tests.gpu.comparison import STEPS, TWO_SHORT_EPOCHS, assert_same_training, fit
from tests.gpu.runs import NEEDS_GPU, prepared
from tests.interruptions import SHORT_RUNS
from uvl.training.checkpoints.saving import Stopped

pytestmark = NEEDS_GPU

IN_THE_STUDY = "scae", "moco", "infogan", "autoencoder"
PAPER = {f"paper/{name}": [f"--config=paper/{name}_mnist"] for name in IN_THE_STUDY}
CONFIGS = SHORT_RUNS | PAPER


def trained(config, folder, *flags):
    run = prepared(CONFIGS[config], folder, *TWO_SHORT_EPOCHS, *flags)
    fit(run)
    return run


@pytest.mark.parametrize("config", CONFIGS)
def test_a_graph_gives_the_same_weights_and_curves(config, tmp_path):
    graphed = trained(config, tmp_path / "graphed", "--cuda_graph=true")
    assert graphed.trainer.fit_loop.epoch_loop.automatic_optimization.graph is not None
    assert_same_training(graphed, trained(config, tmp_path / "plain", "--cuda_graph=false"))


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
