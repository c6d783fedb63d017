"""An object encoder in place of the set transformer. A part keeps its place in the list, so one
matrix can read them all, and it is too plain to learn single images by heart."""

from torch import Tensor, nn

from lightning_modules.scae.layers import Codes
from lightning_modules.scae.settings import ObjectSettings

# Added to each input's variance, so that a part that never moves is not magnified into noise.
LEAST_VARIANCE = 1e-3


class LinearEncoder(nn.Module):
    def __init__(self, inputs: int, parts: int, objects: int, settings: ObjectSettings) -> None:
        super().__init__()
        self.objects, outputs = objects, settings.code_size
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.BatchNorm1d(parts * inputs, LEAST_VARIANCE, affine=False),
            nn.Linear(parts * inputs, outputs, bias=False),
            nn.BatchNorm1d(outputs, affine=False),
        )

    def forward(self, parts: Tensor, presence: Tensor) -> Codes:
        """One code for all objects. `parts`, (B, M, inputs), hold `presence` already."""
        return Codes(self.layers(parts).unsqueeze(1).expand(-1, self.objects, -1))
