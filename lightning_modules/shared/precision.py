"""Mixed precision is for the networks. Likelihoods and similarities need float32."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """Turns autocast off on the device that holds `like`."""
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)
