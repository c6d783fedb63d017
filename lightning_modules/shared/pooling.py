"""Max pooling to a given size, on any device."""

from torch import Tensor, nn

from clustering.arrays import on_cuda_or_host


class MaxPoolTo(nn.AdaptiveMaxPool2d):
    """Pools to a square. Apple's MPS takes only sides that divide, so the CPU takes the others."""

    output_size: int

    def forward(self, maps: Tensor) -> Tensor:
        divides = all(side % self.output_size == 0 for side in maps.shape[-2:])
        return super().forward(maps if divides else on_cuda_or_host(maps)).to(maps.device)
