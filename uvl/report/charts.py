"""Line charts as inline SVG, in the page's own colours."""

import io
import re
from collections.abc import Iterable

import numpy as np

MOST_DOTS = 40
PROLOGUE = re.compile(r'^.*?<svg .*?(viewBox=".*?").*?>', re.S)  # HTML needs only the view box
# Matplotlib knows no CSS variables, so it draws in stand-ins.
COLOURS = {"#0000ff": "var(--accent)", "#ff0000": "var(--wrong)", "#00ff00": "var(--rule)"}
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "axes.edgecolor": "#00ff00"}


def line_chart(pairs: Iterable[tuple[int, float]], unit: str, chosen: int | None = None) -> str:
    """Draw values over whole numbers of `unit`, and mark the one at `chosen`."""
    from matplotlib import style  # it is slow to load
    from matplotlib.figure import Figure

    x, y = np.array(sorted(pairs), float).reshape(-1, 2).T
    with style.context(["default", STYLE]):
        figure, file = Figure((4.6, 2.7), layout="tight"), io.StringIO()
        axes = figure.add_subplot(xlabel=unit)
        axes.plot(x, y, ".-" if len(x) <= MOST_DOTS else "-", color="#0000ff", gid="curve")
        axes.plot(x[x == chosen], y[x == chosen], "o", color="#ff0000", markersize=9)
        axes.locator_params("x", nbins=5, integer=True, min_n_ticks=1)
        axes.tick_params(length=0)
        axes.grid(axis="y", color="#00ff00")
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", transparent=True, metadata=no_metadata)
    svg = PROLOGUE.sub(r"<svg \1>", file.getvalue())
    for stand_in, variable in COLOURS.items():
        svg = svg.replace(stand_in, variable)
    return svg
