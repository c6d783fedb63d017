"""Two short runs that must end with the same weights and curves, up to rounding."""

import torch
from pytorch_lightning import Callback

from tests.helpers import rows_of

STEPS = 16
TWO_SHORT_EPOCHS = (
    f"--trainer.max_steps={STEPS}",
    f"--trainer.limit_train_batches={STEPS // 2}",
    "--trainer.limit_val_batches=0",
    "--trainer.log_every_n_steps=1",
    # On a GPU sums have no fixed order, and Adam magnifies the rounding in a gradient near 0.
    "--trainer.precision=64-true",
    "--model.optimisation.epsilon=1e-4",
)


class RoundedRates(Callback):
    """Rounds the learning rates to float32, as a graph does. Training magnifies even that."""

    def on_train_batch_start(self, trainer, *_):
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = torch.tensor(group["lr"], dtype=torch.float32).item()


def fit(run):
    run.trainer.callbacks.append(RoundedRates())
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
