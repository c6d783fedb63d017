"""Where work goes that not every accelerator can do. Apple's MPS has no float64, for one."""

from torch import Tensor


def on_cuda_or_host(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_cuda else tensor.cpu()
