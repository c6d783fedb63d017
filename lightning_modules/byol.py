"""Bootstrap Your Own Latent (Grill et al. 2020): predict a slow copy's view of the same image."""

import copy
import math
from collections.abc import Sequence

from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.ranges import Positive, Share
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from lightning_modules.backbones import Backbone, backbone_name, build_backbone
from lightning_modules.method import Method
from lightning_modules.optimisation import Optimisation, trail
from lightning_modules.shared.contrast import projection_head


class BYOL(Method):
    same_each_epoch = True

    def __init__(
        self,
        image_shape: Sequence[int],
        backbone: Backbone = "pooled_cnn",
        channels: Positive[tuple[int, ...]] = (24, 48, 64, 96),
        features: Positive[int] = 128,
        hidden: Positive[int] = 4096,
        projection: Positive[int] = 256,
        momentum: Share = 0.996,
        augmentation: Augmentation = Augmentation(),
        second_augmentation: Augmentation | None = None,
        optimisation: Optimisation = Optimisation(),
    ) -> None:
        """BYOL. Its features are those of the online network's backbone.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            backbone: One of ours, of torchvision or of timm; a name of weights; or a module.
            channels: Channels of each convolution of `pooled_cnn` or `small_cnn`.
            features: The size of the backbone's output.
            hidden: The hidden width of the projector and of the predictor.
            projection: The size of their outputs.
            momentum: The share of its weights that the target network keeps at the first step.
                It rises to 1 along a cosine.
            second_augmentation: The augmentation of each pair's second image, if it differs.
        """
        super().__init__()
        self.backbone, self.momentum = backbone_name(backbone), momentum
        self.augmentation, self.optimisation = augmentation, optimisation
        self.second_augmentation = second_augmentation
        self.updated_at = 0
        self.online = nn.Sequential(
            build_backbone(backbone, image_shape, features, channels),
            projection_head(features, hidden, projection),
        )
        self.predictor = projection_head(projection, hidden, projection)
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    def embed(self, images: Tensor) -> Tensor:
        return self.online[0](images)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images = self.to_unit(batch.images)
        first = augment(images, self.augmentation)
        second = augment(images, self.second_augmentation or self.augmentation)
        forward = prediction_error(self.predictor(self.online(first)), self.target(second))
        backward = prediction_error(self.predictor(self.online(second)), self.target(first))
        return {"prediction": forward + backward}

    def on_train_start(self) -> None:
        self.updated_at = self.global_step

    def on_train_batch_end(self, outputs: object, batch: Batch, batch_idx: int) -> None:
        """Move the target towards the online network after each optimiser step (eq. 1)."""
        if self.global_step == self.updated_at:  # gradients are being accumulated
            return
        self.updated_at = self.global_step
        steps = self.trainer.estimated_stepping_batches
        trail(self.target, self.online, target_momentum(self.momentum, self.global_step - 1, steps))

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        learned = [*self.online.parameters(), *self.predictor.parameters()]
        return self.optimisation.configure(learned, self.trainer)

    def details(self) -> dict[str, object]:
        return {"backbone": self.backbone}


def prediction_error(predictions: Tensor, targets: Tensor) -> Tensor:
    """Compute the mean squared distance between the two, scaled to length 1 (eq. 2)."""
    return (2 - 2 * F.cosine_similarity(predictions.float(), targets.float())).mean()


def target_momentum(first: float, step: int, steps: float) -> float:
    """Return the momentum at a step, which rises from `first` to 1. An endless run keeps it."""
    progress = min(step / steps, 1) if steps > 0 else 0
    return 1 - (1 - first) * (math.cos(math.pi * progress) + 1) / 2
