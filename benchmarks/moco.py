"""python -m benchmarks.moco: MoCo's training speed, views included, against `lightly`'s.

Both train the same backbone and head on batches of 256, with a rotation, a scale, a shear and a
shift for each view. `lightly` gets its usual per-image transforms, in two loader workers.
"""

import copy
import logging
from collections.abc import Callable

import torch
from PIL import Image
from pytorch_lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.timing import compare
from datamodules.augmentation import Augmentation
from datamodules.images import Split
from datamodules.mnist import MNIST
from lightning_modules.moco import MoCo

BATCH, QUEUE, MOMENTUM, TEMPERATURE, EPOCHS = 256, 1024, 0.99, 0.5, 4
VIEWS = Augmentation(20, log_scale_x=(-0.3, 0.1), log_scale_y=(-0.3, 0.1), shear=0.3, shift=0.2)


class ViewPairs(Dataset[list[Tensor]]):
    def __init__(self, split: Split, transform: Callable[[Image.Image], list[Tensor]]) -> None:
        self.images, self.transform = split.images, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> list[Tensor]:
        return self.transform(Image.fromarray(self.images[index, 0]))


def new_model() -> MoCo:
    return MoCo(
        (1, 28, 28), momentum=MOMENTUM, queue_length=QUEUE, temperature=TEMPERATURE, views=VIEWS
    )


def our_training(data: MNIST) -> Callable[[], None]:
    def train() -> None:
        trainer = Trainer(accelerator="cpu", max_epochs=EPOCHS, limit_val_batches=0, barebones=True)
        trainer.fit(new_model(), datamodule=data)

    return train


def peer_training(data: MNIST) -> Callable[[], None]:
    from lightly.loss import NTXentLoss
    from lightly.models.utils import update_momentum
    from lightly.transforms.multi_view_transform import MultiViewTransform

    bilinear = transforms.InterpolationMode.BILINEAR
    warp = transforms.RandomAffine(20, (0.1, 0.1), (0.9, 1.35), 17, bilinear)
    pairs = MultiViewTransform([transforms.Compose([warp, transforms.ToTensor()])] * 2)
    images = ViewPairs(data.splits.train, pairs)
    loader = DataLoader(images, BATCH, True, num_workers=2, drop_last=True, persistent_workers=True)
    query_encoder = new_model().query_encoder
    key_encoder = copy.deepcopy(query_encoder).requires_grad_(False)
    criterion = NTXentLoss(TEMPERATURE, memory_bank_size=(QUEUE, 32))
    optimiser = torch.optim.AdamW(query_encoder.parameters())

    def train() -> None:
        for _ in range(EPOCHS):
            for first, second in loader:
                update_momentum(query_encoder, key_encoder, MOMENTUM)
                loss = criterion(query_encoder(first), key_encoder(second))
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()

    return train


def main() -> None:
    logging.disable(logging.INFO)  # Lightning announces each trainer
    data = MNIST(embedded=True, batch_size=BATCH)
    images = EPOCHS * (len(data.splits.train) // BATCH) * BATCH
    compare(
        f"MoCo on {images:,} images against lightly", our_training(data), peer_training(data), 3
    )


if __name__ == "__main__":
    main()
