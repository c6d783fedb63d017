"""The labeller as one ONNX file, from pixels to the classes' probabilities."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.diffusion import VOTERS
from uvl.labelling.voting import NeighbourClassifier


class Labeller(nn.Module):
    """An encoder, and `NeighbourClassifier` in PyTorch."""

    def __init__(self, encoder: nn.Module, namer: NeighbourClassifier) -> None:
        super().__init__()
        self.encoder, self.lifts = encoder, namer.space.lifts.tolist()
        arrays = vars(namer.space) | {"points": namer.points, "votes": namer.probabilities}
        self.arrays = nn.ParameterDict({k: torch.tensor(v).float() for k, v in arrays.items()})
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> Tensor:
        def on_sphere(rows: Tensor, lift: float) -> Tensor:
            return F.normalize(F.pad(rows, [0, 1], value=lift))

        own, points = self.arrays, self.arrays["points"]
        centred = on_sphere(self.encoder(images).float() - own["mean"], self.lifts[0])
        places = on_sphere((centred @ own["axes"] - own["offset"]) @ own["slow"], self.lifts[1])
        voters = (places @ points.T).topk(min(VOTERS, len(points))).indices
        weights = 1 / ((points[voters] - places[:, None]).square().sum(2, keepdim=True) + 1e-9)
        return (weights * own["votes"][voters]).sum(1) / weights.sum(1)


def require_onnx() -> None:
    if not find_spec("onnxscript"):
        raise ValueError(
            "an ONNX file needs more: pip install 'unsupervised-visual-learning[onnx]'"
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter tells of operators that we never use, and of shapes that it then works out."""
    usual = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(usual)


def write_onnx(path: Path, encoder: nn.Module, namer: NeighbourClassifier, side: int) -> None:
    """It takes bytes, (B, 3, H, W). The names of the classes are in its metadata, as JSON."""
    example = torch.randint(256, (2, 3, side + 9, side + 17), dtype=torch.uint8)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    with _quietly():
        program = torch.onnx.export(
            Labeller(encoder, namer).cpu(),
            (example,),
            input_names=["images"],
            output_names=["probabilities"],
            dynamic_shapes=[free],
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["classes"] = json.dumps(namer.names)
    for node in program.model.graph.all_nodes():  # their stack traces name this machine's files
        node.metadata_props.clear()
    program.save(path, external_data=False)
