"""`--grid KEY=A,B,C`, and the combinations of several."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence

import yaml

from studies.sweep.trials import refuse_repeats, short_key

MOST_CELLS = 10_000
Grid = Mapping[str, Sequence[str]]


def parse_grid(axes: Sequence[str]) -> Grid:
    parsed = [_parse_axis(axis) for axis in axes]
    refuse_repeats("--grid", (key for key, _ in parsed))
    if (count := math.prod(len(values) for _, values in parsed)) > MOST_CELLS:
        raise ValueError(f"the grid has {count:,} cells; the most is {MOST_CELLS:,}")
    return dict(parsed)


def cells(grid: Grid) -> list[dict[str, str]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _parse_axis(axis: str) -> tuple[str, list[str]]:
    """Values stay as they were typed, for `train.py` to read. YAML only finds where each ends."""
    key, _, values = axis.partition("=")
    listed = f"[{values}]"
    try:
        nodes = getattr(yaml.compose(listed, yaml.SafeLoader), "value", [])
    except yaml.YAMLError:
        nodes = []
    if not (re.fullmatch(r"[A-Za-z][\w.]*", key) and nodes and isinstance(nodes[0], yaml.Node)):
        raise ValueError(f"--grid takes KEY=A,B,C, such as model.momentum=0.9,0.99, not {axis}")
    texts = [
        node.value
        if isinstance(node, yaml.ScalarNode)
        else listed[node.start_mark.index : node.end_mark.index]
        for node in nodes
    ]
    refuse_repeats(f"--grid {key}", texts)
    return short_key(key), texts
