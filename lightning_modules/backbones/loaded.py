"""What every loader of networks gives: a record of the network, or an error that names it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from lightning_modules.backbones.hub import Unreachable

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass
class Loaded:
    """A network as its library gives it, with what it expects of its inputs."""

    network: nn.Module
    family: str  # of a transformers model; or `timm`; or `maps` for one that gives feature maps
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD
    size: Sequence[int] | None = None  # of its images, if it takes no other
    resampling: str = "bilinear"
    source: dict[str, str] | None = None  # a hub's repository and revision

    def identity(self) -> dict[str, str]:
        """The network's repository and commit, or a digest of its weights without their names."""
        if self.source:
            return self.source
        tensors = filter(Tensor.is_floating_point, self.network.state_dict().values())
        digests = (hashlib.sha256(tensor.cpu().float().numpy().tobytes()) for tensor in tensors)
        return {"digest": hashlib.sha256(b"".join(sorted(d.digest() for d in digests))).hexdigest()}


def class_features(family: str, outputs: Any) -> Tensor:
    """The features by which each family's makers compare images."""
    if family == "maps":
        return outputs.mean((2, 3))
    if family == "vit":  # a classifier's pooler is untrained
        return outputs.last_hidden_state[:, 0]
    if family == "clip":
        return outputs.image_embeds
    return outputs if family == "timm" else outputs.pooler_output


@contextmanager
def naming_faults(name: str, role: str = "model.backbone") -> Iterator[None]:
    """Turn any failure to load the network `name` into a ValueError of one line."""
    try:
        yield
    except ImportError as error:
        raise ValueError(
            f"a pretrained backbone needs {error.name}: "
            "pip install 'unsupervised-visual-learning[pretrained]'"
        ) from error
    except Unreachable:
        raise
    except Exception as error:  # the libraries and the hub's client raise many kinds
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"{role} {name} could not be loaded: {cause}") from error
