"""Batches, their sizes, and the neighbours and the sample that a method asks for."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.utilities import move_data_to_device
from torch import nn

from clustering.neighbours.pairing import Neighbours
from datamodules.batches.sizes import images_at_once
from datamodules.batches.split import Batch
from lightning_modules.pixels import Pixels
from tests.helpers import (
    Digits,
    digit_batch,
    fit,
)
from uvl.training.runner import run_method
from uvl.training.settings import RunSettings

SHAPE = 1, 28, 28


SHORT = {"max_steps": 3, "accelerator": "cpu", "enable_progress_bar": False}


def few_digits():
    return Digits(batch_size=16, val_size=20, train_size=64)


def test_a_pools_partners_are_the_nearest_by_the_methods_features():
    batches = []

    class Recording(Pixels):
        neighbours = Neighbours(pool=64, after_epochs=1)

        def losses(self, batch):
            batches.append(batch)
            return {"nothing": self.weight.sum()}

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    method, data = Recording(SHAPE), few_digits()
    method.weight = nn.Parameter(torch.zeros(1))
    fit(method, data, max_epochs=2)
    images = torch.from_numpy(data.splits.train.images)
    unit = nn.functional.normalize(images.flatten(1).float())
    nearest = (unit @ unit.T).fill_diagonal_(-1).argmax(1)
    assert len(batches) == 8
    assert all(batch.partners.equal(batch.images) for batch in batches[:4])
    assert all(batch.partners.equal(images[nearest[batch.indices]]) for batch in batches[4:])


def test_large_images_are_embedded_many_at_once_in_bounded_memory():
    sizes = {side: images_at_once(side, side, torch.device("cpu")) for side in (28, 224, 1024)}
    assert sizes == {28: 256, 224: 32, 1024: 2}
    assert images_at_once(224, 224, torch.device("cuda")) == 128


def test_a_paired_batch_unpacks_as_a_plain_one_and_moves_whole():
    plain = digit_batch(2)
    images, indices = batch = Batch(*plain, plain.images.flip(0))
    assert images is plain.images is batch[0]
    assert indices is plain.indices is batch[-1]
    assert move_data_to_device(batch, "meta").partners.is_meta


class Watcher(Pixels):
    """A method that learns nothing, and keeps what each step was given."""

    def __init__(self, neighbours=Neighbours(pool=64, after_epochs=0)):
        super().__init__(SHAPE)
        self.neighbours, self.weight, self.seen = neighbours, nn.Parameter(torch.zeros(1)), []

    def losses(self, batch):
        self.seen.append((batch, getattr(self, "sample", None)))
        return {"nothing": self.weight.sum()}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.parametrize("hook", ["on_before_batch_transfer", "on_after_batch_transfer"])
def test_data_that_overrides_its_hooks_keeps_its_pairs_and_sample(hook):
    hooks = {"setup": lambda self, stage: None, hook: lambda self, batch, _: Batch(*batch)}
    method, data = Watcher(), type("Own", (Digits,), hooks)(batch_size=16, train_size=32)
    method.sample_size = 5
    fit(method, data, max_steps=1)
    ((batch, sample),) = method.seen
    assert (batch.partners != batch.images).flatten(1).any(1).all()
    assert np.array_equal(sample, data.splits.train.images[:5])
    assert method.sample is None


def test_batches_that_cannot_be_paired_are_refused():
    trainer = Trainer(accelerator="cpu", barebones=True, max_steps=1)
    with pytest.raises(TypeError, match="asks for neighbours, but its batch has none"):
        trainer.fit(Watcher(), [digit_batch(4)])


def test_a_methods_own_members_may_have_the_names_that_ask_for_data():
    method, layer = Watcher(nn.Identity()), nn.Identity()
    method.sample = layer
    method.register_buffer("sample_size", torch.ones(2))
    run_method(method, few_digits(), RunSettings(trainer=SHORT))
    assert method.sample is layer
    assert isinstance(method.neighbours, nn.Identity)


def test_resident_images_give_the_same_batches():
    split = Digits().splits.val
    stored = split.take(slice(5, 50)).__getitems__([3, 1, 4])
    split.keep_on(torch.device("cpu"))
    split.images = 0 * split.images
    torch.testing.assert_close(
        split.take(slice(5, 50)).__getitems__([3, 1, 4]).tensors, stored.tensors
    )
