"""Momentum Contrast (He et al. 2020): a view must find its partner's key among many others."""

import copy
from collections.abc import Sequence

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from clustering.neighbours.pairing import Neighbours
from clustering.ranges import NotNegative, Positive, Share
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from lightning_modules.backbones import Backbone, backbone_name, build_backbone
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation
from lightning_modules.shared.contrast import projection_head
from lightning_modules.shared.modes import evaluation_mode


class MoCo(Method):
    same_each_epoch = True
    queue: Tensor

    def __init__(
        self,
        image_shape: Sequence[int],
        backbone: Backbone = "small_cnn",
        channels: Positive[tuple[int, ...]] = (16, 32, 64),
        features: Positive[int] = 128,
        projection: Positive[int | None] = 32,
        momentum: Share = 0.99,
        queue_length: NotNegative[int] = 1024,
        batch_negatives: bool = True,
        temperature: Positive[float] = 0.5,
        views: Augmentation = Augmentation(rotation=20, shift_pixels=4),
        neighbours: Neighbours = Neighbours(),
        optimisation: Optimisation = Optimisation(),
    ) -> None:
        """MoCo. Its features are those of the query encoder's backbone.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            backbone: One of ours, of torchvision or of timm; a name of weights; or a module.
            channels: Channels of each of `small_cnn`'s convolutions.
            features: The size of the backbone's output.
            projection: The output size of a two-layer head for the loss; with none, no head.
            momentum: The share of its weights that the key encoder keeps at each step.
            queue_length: Past keys kept as negatives.
            batch_negatives: Take the batch's other keys as negatives too.
            temperature: InfoNCE's temperature.
        """
        super().__init__()
        if not queue_length and not batch_negatives:
            raise ValueError("model.queue_length 0 leaves no negatives; set model.batch_negatives")
        self.backbone = backbone_name(backbone)
        self.momentum, self.temperature = momentum, temperature
        self.batch_negatives, self.views, self.optimisation = batch_negatives, views, optimisation
        self.neighbours = neighbours

        layers = [build_backbone(backbone, image_shape, features, channels)]
        if projection is not None:
            layers += projection_head(features, features, projection)
        self.query_encoder = nn.Sequential(*layers)
        self.key_encoder = copy.deepcopy(self.query_encoder).requires_grad_(False)
        first_keys = torch.randn(queue_length, projection or features)
        self.register_buffer("queue", F.normalize(first_keys))

    def embed(self, images: Tensor) -> Tensor:
        return self.query_encoder[0](images)

    def keys(self, images: Tensor) -> Tensor:
        """Encode the whole batch's keys, so that batch norm cannot give away their queries."""
        if self.ranks > 1:
            return self._shuffled_keys(images)
        with evaluation_mode(self.key_encoder):  # one device has no others to shuffle with
            return F.normalize(self.key_encoder(images))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        views = augment(self.to_unit(batch.images), self.views)
        self._start_statistics(views)
        queries = F.normalize(self.query_encoder(views))
        keys = self.keys(augment(self.to_unit(batch.partners), self.views))
        logits, targets = self.contrast(queries, keys)
        self._end_step(keys, (logits.argmax(1) == targets).float().mean())
        return {"info_nce": F.cross_entropy(logits, targets)}

    def contrast(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the logits of He et al.'s eq. 1, and the column of each query's positive."""
        queries, first = queries / self.temperature, self.global_rank * len(queries)
        places = torch.arange(first, first + len(queries), device=self.device)
        if self.batch_negatives:
            return queries @ torch.cat([keys, self.queue]).T, places
        positives = (queries * keys[places]).sum(1, keepdim=True)
        return torch.cat([positives, queries @ self.queue.T], dim=1), torch.zeros_like(places)

    def on_after_backward(self) -> None:
        """Put the new keys first in the queue, so that it needs no pointer and any length works."""
        # In place, for a CUDA graph; and only now, since the backward pass reads the old queue.
        self.queue.copy_(torch.cat([self._new_keys.to(self.queue), self.queue])[: len(self.queue)])

    def on_before_zero_grad(self, optimizer: Optimizer) -> None:
        """Move the key encoder towards the query encoder, once for each step (eq. 2)."""
        trailing, leading = self.key_encoder.state_dict(), self.query_encoder.state_dict()
        names = [name for name, tensor in trailing.items() if tensor.is_floating_point()]
        ours, theirs = ([state[name] for name in names] for state in (trailing, leading))
        torch._foreach_lerp_(ours, theirs, 1 - self.momentum)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return self.optimisation.configure(self.query_encoder.parameters(), self.trainer)

    def details(self) -> dict[str, object]:
        return {"backbone": self.backbone, "neighbours": self.neighbours.used}

    def _shuffled_keys(self, images: Tensor) -> Tensor:
        """Encode keys with shuffling batch norm: each device takes a random share of images."""
        everyone = self.whole_batch(images)
        orders = self.whole_batch(torch.randperm(len(everyone), device=self.device))
        order = orders[: len(everyone)]  # rank 0's
        share = everyone[order.chunk(self.ranks)[self.global_rank]]
        return self.whole_batch(F.normalize(self.key_encoder(share)))[order.argsort()]

    @torch.compiler.disable
    def _start_statistics(self, views: Tensor) -> None:
        """Set batch norm's statistics from the first batch, or the first keys would be alike."""
        if not self.loss_log.deferred and self.global_step == 0:  # no CUDA graph holds that step
            _take_statistics(self.query_encoder, views)
            self.key_encoder.load_state_dict(self.query_encoder.state_dict())

    @torch.compiler.disable
    def _end_step(self, keys: Tensor, accuracy: Tensor) -> None:
        self._new_keys = keys
        self.plot("contrastive_accuracy", accuracy)


@torch.no_grad()
def _take_statistics(network: nn.Module, images: Tensor) -> None:
    """Reset batch norm's statistics as `update_bn` does, but for layers in evaluation mode."""
    norms = (
        layer for layer in network.modules() if isinstance(layer, _BatchNorm) and layer.training
    )
    momenta = {norm: norm.momentum for norm in norms}
    if not momenta:
        return
    for norm in momenta:
        norm.reset_running_stats()
        norm.momentum = None
    network(images)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
