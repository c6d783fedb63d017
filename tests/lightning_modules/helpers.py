"""What the tests of several methods share."""

import torch
from pytorch_lightning import Callback

from tests.helpers import Digits, fit

SHAPE, SMALL = (1, 28, 28), {"channels": (4, 8), "features": 16}


def close(ours, expected):
    torch.testing.assert_close(
        ours.detach(), torch.as_tensor(expected).detach(), atol=1e-5, rtol=1e-4
    )


class AfterEachStep(Callback):
    def __init__(self, look):
        self.look, self.seen = look, []

    def on_train_batch_end(self, trainer, method, outputs, batch, _):
        self.seen.append(self.look(trainer, batch))


def watched(method, look, steps, **settings):
    watch = AfterEachStep(look)
    fit(method, Digits(batch_size=8, train_size=64), max_steps=steps, callbacks=[watch], **settings)
    return watch.seen
