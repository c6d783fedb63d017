"""At each validation, gathers the features of all ranks, has them scored, and logs the scores."""

from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from clustering.protocol import agreement
from datamodules.images import Batch

from .evaluator import Evaluator
from .pictures import draw_pictures


class Validation(Callback):
    """Clusters the validation features of all ranks, and logs the scores and pictures."""

    state_key = "ClusterEvaluation"  # its name in checkpoints

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._last_clusters: dict[str, Tensor] = {}
        self._batches: list[tuple[Tensor, Tensor]] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Batch, *_: Any
    ) -> None:
        if not trainer.sanity_checking:
            self._batches.append((batch.indices, outputs))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        self.evaluator.method.loss_log.check()
        indices, features = self._gather(trainer)
        metrics = self._validate(trainer, indices, features) if trainer.is_global_zero else {}
        # Every rank must log every metric, or one that monitors it waits for ever.
        for name, value in trainer.strategy.broadcast(metrics).items():
            pl_module.log(name, value, prog_bar=name == "val/cluster_accuracy")

    def state_dict(self) -> dict[str, Any]:
        return {"last_clusters": self._last_clusters}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._last_clusters = state_dict["last_clusters"]

    def _gather(self, trainer: Trainer) -> tuple[np.ndarray, Tensor]:
        """Return all ranks' places and features, without the distributed sampler's repeats."""
        ranks, self._batches = [self._batches] * trainer.world_size, []
        if trainer.world_size > 1:
            own = [(indices.cpu(), features.cpu()) for indices, features in ranks[0]]
            torch.distributed.all_gather_object(ranks, own)
        batches = [batch for rank in ranks for batch in rank]
        indices, features = (torch.cat(column) for column in zip(*batches, strict=True))
        unique, places = np.unique(indices.cpu().numpy(), return_index=True)
        return unique, features[places].to(self.evaluator.method.device)

    def _validate(
        self, trainer: Trainer, indices: np.ndarray, features: Tensor
    ) -> dict[str, float]:
        evaluation = self.evaluator.validate(indices, features)
        for named, now in zip(evaluation.fitted, evaluation.scored, strict=True):
            before = self._last_clusters.get(named.clusterer.name)
            if before is not None and len(before) == len(now.clusters):
                now.scores["agreement_with_last"] = agreement(now.clusters, before)
            self._last_clusters[named.clusterer.name] = now.clusters
        # At the step of its curves, or a run that continues from here would purge them.
        draw_pictures(trainer, self.evaluator, evaluation, "val", max(0, trainer.global_step - 1))
        return evaluation.metrics("val")
