"""Writes the labeller as one ONNX file, from pixels to classes."""

import json
import logging
import warnings
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clustering.diffusion import VOTERS
from datamodules.preparation import Preparation
from datamodules.preparation.levels import EIGHT_BIT
from uvl.labelling.voting import NeighbourClassifier
from uvl.records import NO_CLASS


class Labeller(nn.Module):
    """An encoder, followed by the vote of the nearest labelled points, in PyTorch."""

    def __init__(self, encoder: nn.Module, classifier: NeighbourClassifier) -> None:
        super().__init__()
        self.encoder, self.lifts = encoder, classifier.space.lifts.tolist()
        votes = np.c_[classifier.probabilities, classifier.numbers == NO_CLASS]
        arrays = vars(classifier.space) | {"points": classifier.points, "votes": votes}
        self.arrays = nn.ParameterDict({k: torch.tensor(v).float() for k, v in arrays.items()})
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's probabilities, (B, classes), and its class's number or -1, (B,)."""

        def on_sphere(rows: Tensor, lift: float) -> Tensor:
            return F.normalize(F.pad(rows, [0, 1], value=lift))

        own, points = self.arrays, self.arrays["points"]
        centred = on_sphere(self.encoder(images).float() - own["mean"], self.lifts[0])
        places = on_sphere((centred @ own["axes"] - own["offset"]) @ own["slow"], self.lifts[1])
        voters = (places @ points.T).topk(min(VOTERS, len(points))).indices
        weights = 1 / ((points[voters] - places[:, None]).square().sum(2, keepdim=True) + 1e-9)
        votes = (weights * own["votes"][voters]).sum(1) / weights.sum(1)  # the last is for no class
        best = votes.argmax(1)
        return votes[:, :-1], torch.where(best == votes.shape[1] - 1, NO_CLASS, best)


def require_onnx() -> None:
    if not find_spec("onnxscript"):
        raise ValueError(
            "an ONNX file needs more: pip install 'unsupervised-visual-learning[onnx]'"
        )


def write_onnx(
    path: Path, encoder: nn.Module, preparation: Preparation, classifier: NeighbourClassifier
) -> None:
    """Write a graph that takes bytes, (B, 3, H, W).

    Its metadata holds, as JSON, the names of the classes, and for each deep type of values those
    that become the bytes 0 and 255.
    """
    _, height, width = preparation.shape
    example = torch.randint(256, (2, 3, height + 9, width + 17), dtype=torch.uint8)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    # The exporter tells of operators that we never use, and of shapes that it solves.
    with warnings.catch_warnings(action="ignore"), ExitStack() as afterwards:
        afterwards.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        program = torch.onnx.export(
            Labeller(encoder, classifier).cpu(),
            (example,),
            input_names=["images"],
            output_names=["probabilities", "class"],
            dynamic_shapes=[free],
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["classes"] = json.dumps(classifier.names)
    deep = (levels for levels in preparation.levels or () if levels.type != EIGHT_BIT)
    ranges = {levels.type: {"black": levels.black, "white": levels.white} for levels in deep}
    program.model.metadata_props["levels"] = json.dumps(ranges)
    for node in program.model.graph.all_nodes():  # their stack traces name this machine's files
        node.metadata_props.clear()
    program.save(path, external_data=False)
