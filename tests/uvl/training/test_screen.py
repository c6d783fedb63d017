"""What a run says of its devices."""

from types import SimpleNamespace

import torch

from uvl.training.screen import describe_start


def test_the_whole_batch_counts_devices_and_accumulation():
    strategy = SimpleNamespace(root_device=torch.device("cpu"))
    trainer = SimpleNamespace(world_size=4, accumulate_grad_batches=2, strategy=strategy)
    assert describe_start(trainer, 64, trains=True) == (
        "Training on 4 devices (CPU), with a whole batch of 512 images."
    )
