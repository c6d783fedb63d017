"""Keeps a run inside someone else's program from changing that program's settings."""

import logging
import os
import random
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np
import torch

from uvl.training.global_state import kept_global_state

# True in a thread that works beside a program. To restore the process's state would disturb that.
IN_BACKGROUND = ContextVar("in_background", default=False)
CHATTY_LOGGERS = "pytorch_lightning.utilities.rank_zero", "pytorch_lightning.accelerators.cuda"
# Advice of Lightning's that does not hold here, or that a user cannot act on.
NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    ".*recommended to use `self.log.*sync_dist=True",
    ".*LeafSpec",
    ".*functional.all_gather is deprecated",
    ".*your dataloader is not resumable",
    "Sparse invariant checks",
    "LightningCLI's args parameter",
)


def silence_lightning() -> None:
    for name in CHATTY_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


@contextmanager
def isolated(seed: int | None = None) -> Iterator[None]:
    """Quieten Lightning and set any `seed`, then give the caller its own state back.

    That is its random state, environment, logging and warning filters. CUDA is not started.
    """
    if IN_BACKGROUND.get():
        yield
        return
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with kept_global_state(), ExitStack() as restore:
        restore.callback(np.random.set_state, np.random.get_state())
        if not gpus:  # the seed that a GPU would have started from
            restore.callback(torch.cuda.manual_seed_all, torch.initial_seed())
        if torch.backends.mps.is_available():
            restore.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        restore.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
        for logger in map(logging.getLogger, CHATTY_LOGGERS):
            restore.callback(logger.setLevel, logger.level)
        silence_lightning()
        if seed is not None:
            for set_seed in random.seed, np.random.seed, torch.manual_seed:
                set_seed(seed)
            os.environ["PL_GLOBAL_SEED"] = str(seed)  # for Lightning's distributed sampler
        yield


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Treat numbers below 1e-38 as zero, in this thread and in those that start meanwhile.

    Weight decay drives unused weights that low, and there a CPU computes many times slower.
    """
    flushed_before = bool(torch.tensor(1e-30) * 1e-10 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed_before)
