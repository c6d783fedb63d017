"""The features of a frozen network that others trained. It learns nothing from your images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.backbones import Backbone, backbone_name
from lightning_modules.foreign_backbones import TIMM as TIMM
from lightning_modules.foreign_backbones import TORCHVISION, adapt, torchvision_body
from lightning_modules.method import Method

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Pretrained(Method):
    mean: Tensor
    std: Tensor

    def __init__(
        self, image_shape: Sequence[int], backbone: Backbone = "facebook/dinov2-small"
    ) -> None:
        """A frozen, pretrained backbone. It needs the extra `pretrained`.

        Args:
            image_shape: Channels, height and width; the data set gives them.
            backbone: A DINOv2 model's name on Hugging Face or its folder, or a timm model's
                name, such as `resnet18.a1_in1k`, or `torchvision/NAME`, or a module of your own
                that takes pixels in [0, 1].
        """
        super().__init__()
        self.plain = isinstance(backbone, nn.Module) or backbone.startswith(TORCHVISION)
        if isinstance(backbone, nn.Module):
            self.backbone = backbone_name(backbone)
            self._freeze(adapt(backbone, image_shape)[0], {"mean": [0.0], "std": [1.0]})
            return
        self.backbone, folder = backbone, Path(backbone).expanduser()
        self.from_timm = not folder.is_dir() and "/" not in backbone.removeprefix(TIMM)
        inputs: dict[str, Any]
        try:
            if self.plain:
                network, inputs = _torchvision(backbone, image_shape), {}
            else:
                network, inputs = _timm(backbone) if self.from_timm else _dinov2(backbone, folder)
        except ImportError as error:
            raise ValueError(
                f"a pretrained backbone needs {error.name}: "
                "pip install 'unsupervised-visual-learning[pretrained]'"
            ) from error
        except Exception as error:  # the two libraries and the hub's client raise many kinds
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(f"model.backbone {backbone} could not be loaded: {cause}") from error
        self._freeze(network, inputs)

    def _freeze(self, network: nn.Module, inputs: dict[str, Any]) -> None:
        self.network = network.requires_grad_(False).eval()
        self.size = inputs["input_size"][1:] if inputs.get("fixed_input_size") else None
        for name, usual in ("mean", IMAGENET_MEAN), ("std", IMAGENET_STD):
            self.register_buffer(name, torch.tensor(inputs.get(name, usual)).view(-1, 1, 1))

    def embed(self, images: Tensor) -> Tensor:
        if self.size:
            images = F.interpolate(images, self.size, mode="bilinear", antialias=True)
        outputs = self.network((images - self.mean) / self.std)  # grey becomes three channels
        if self.plain:
            return outputs.mean((2, 3))
        return outputs if self.from_timm else outputs.pooler_output

    def details(self) -> dict[str, object]:
        return {"pretrained": True, "backbone": self.backbone}


def _torchvision(name: str, image_shape: Sequence[int]) -> nn.Module:
    body = torchvision_body(name.removeprefix(TORCHVISION), weights="DEFAULT")
    return adapt(body, (3, *image_shape[1:]))[0]


def _timm(name: str) -> tuple[nn.Module, dict[str, Any]]:
    """The network, and what it expects of its inputs."""
    import timm

    network = timm.create_model(name.removeprefix(TIMM), pretrained=True, num_classes=0)
    return network, network.pretrained_cfg


def _dinov2(name: str, folder: Path) -> tuple[nn.Module, dict[str, Any]]:
    from transformers import AutoConfig, AutoModel

    source = str(folder) if folder.is_dir() else name
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if not config.model_type.startswith("dinov2"):
        raise ValueError(f"it is a {config.model_type} model; give a DINOv2 one, or a timm name")
    return AutoModel.from_pretrained(source, config=config, trust_remote_code=False), {}
