"""A pretrained network whose self-supervised training goes on, on images unlike the web's."""

from collections.abc import Sequence

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from clustering.ranges import Positive
from datamodules.augmentation import Augmentation, augment
from datamodules.images import Batch
from lightning_modules.optimisation import Optimisation
from lightning_modules.pretrained import Pretrained
from lightning_modules.shared.contrast import paired_info_nce
from lightning_modules.shared.modes import half_precision_if_fast


class Adapted(Pretrained):
    same_each_epoch = True

    def __init__(
        self,
        image_shape: Sequence[int],
        backbone: str = "facebook/dinov2-small",
        blocks: Positive[int] = 3,
        temperature: Positive[float] = 0.3,
        views: Augmentation = Augmentation(),
        optimisation: Optimisation = Optimisation(learning_rate=1e-4),
        revision: str | None = None,
    ) -> None:
        """A pretrained transformer whose last blocks learn, by InfoNCE on its own features.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            backbone: A transformer, as `Pretrained` names it.
            blocks: How many of its last blocks learn.
            temperature: InfoNCE's temperature.
            revision: A commit, branch or tag of its repository on Hugging Face.
        """
        super().__init__(image_shape, backbone, True, half_precision=True, revision=revision)
        stacks = [part for part in self.network.modules() if isinstance(part, nn.ModuleList)]
        if not stacks:
            raise ValueError(f"model.backbone {backbone} has no stack of blocks; give a ViT")
        max(stacks, key=len)[-blocks:].requires_grad_()
        self.temperature, self.views, self.optimisation = temperature, views, optimisation

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        views = augment(self.to_unit(torch.cat([batch.images, batch.images])), self.views)
        with half_precision_if_fast(views.device):
            features = self._features(views)
        features = self.whole_batch(features.float(), views=2)
        # What all of a domain's images share would make every pair look alike.
        return {"info_nce": paired_info_nce(features - features.mean(0), self.temperature)}

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        learned = [weight for weight in self.parameters() if weight.requires_grad]
        return self.optimisation.configure(learned, self.trainer)
