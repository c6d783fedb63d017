"""Short runs on one GPU."""

import pytest
import torch

from uvl.training.command import Command

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def prepared(config, folder, *flags):
    shared = "--data.embedded=true", "--data.batch_size=64", "--trainer.accelerator=cuda"
    quiet = "--trainer.devices=1", "--trainer.enable_progress_bar=false"
    return Command([*config, *shared, *quiet, f"--run_dir={folder}", *flags]).prepare()
