"""The half of a SigLIP model that reads text."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_modules.backbones.from_transformers import load_text_half
from lightning_modules.backbones.integers import IntegerProducts, integers_are_fast
from lightning_modules.backbones.pretrained import naming_faults
from lightning_modules.shared.modes import half_precision_if_fast

TEXTS_AT_ONCE = 16


class TextTower:
    def __init__(self, name: str, revision: str | None = None) -> None:
        with naming_faults(name, "the word model"):
            self.network, self.tokeniser = load_text_half(name, revision)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """It was trained on texts that are padded to its full length, and errs on any other."""
        length, cpu = self.network.config.max_position_embeddings, torch.device("cpu")
        valid = [each.encode(errors="replace").decode() for each in texts]
        options: dict[str, Any] = {
            "padding": "max_length",
            "max_length": length,
            "truncation": True,
        }
        tokens = self.tokeniser(valid, return_tensors="pt", **options).input_ids
        precision = IntegerProducts() if integers_are_fast(cpu) else half_precision_if_fast(cpu)
        with torch.no_grad(), precision:
            vectors = [self.network(each).pooler_output for each in tokens.split(TEXTS_AT_ONCE)]
        return F.normalize(torch.cat(vectors).float())
