"""The poses that a method may find for images, and their table."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

ROTATIONS = "shapes/rotations.csv"  # in a run's folder
ENTRIES = [f"r{row}{column}" for row in range(3) for column in range(3)]
COLUMNS = ["cluster", *ENTRIES, "confidence", "explained"]
LEAST_EXPLAINED = 0.7


class Poses(NamedTuple):
    """The object that each of N images shows, and from where."""

    clusters: Tensor  # (N,)
    rotations: Tensor  # (N, 3, 3), from the object's axes to a camera that looks along -z, +y up
    confidence: Tensor  # (N,), the model's probability that the rotation is within 20 degrees
    explained: Tensor  # (N,), the share of the image's detail that the rendering has

    @property
    def warning(self) -> str | None:
        """Say so if the objects explain these images too poorly for their poses to mean much."""
        if (usual := float(self.explained.median())) >= LEAST_EXPLAINED:
            return None
        return (
            f"the learned shapes explain only {usual:.0%} of these images' detail, so clusters and "
            "poses mean little. The shapes need one rigid object in the middle of each image, many "
            "views of each object, and as many clusters as objects. To sort other images, use "
            "`python -m uvl`"
        )

    @property
    def facts(self) -> dict[str, str]:
        """The lines for the top of a report."""
        explained = f"the shapes explain {self.explained.median():.0%} of a usual image's detail"
        return (
            {"Warning": self.warning}
            if self.warning
            else {"Poses": f"{explained}; see rotations.csv"}
        )

    def rows(self, names: Iterable[object]) -> Iterator[list[object]]:
        """Yield each image's name with its `COLUMNS`."""
        numbers = torch.cat(
            [self.rotations.flatten(1), self.confidence[:, None], self.explained[:, None]], 1
        )
        rounded = numbers.double().round(decimals=4).tolist()
        for name, cluster, values in zip(names, self.clusters.tolist(), rounded, strict=True):
            yield [name, cluster, *values]
