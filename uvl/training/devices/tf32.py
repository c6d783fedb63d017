"""Allows TF32 in training steps alone, since EM and K-means need all of float32's digits."""

from typing import Any

import torch
from pytorch_lightning import Callback


class TF32(Callback):
    """Allows TF32 from the start of each training step to its end."""

    def __init__(self) -> None:
        self.usual = torch.backends.cuda.matmul.allow_tf32

    def on_train_batch_start(self, *_: Any) -> None:
        torch.backends.cuda.matmul.allow_tf32 = True

    def on_train_batch_end(self, *_: Any) -> None:
        torch.backends.cuda.matmul.allow_tf32 = self.usual

    def on_exception(self, *_: Any) -> None:
        self.on_train_batch_end()
