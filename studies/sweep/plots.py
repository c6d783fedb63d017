"""Plots medians with their ranges, as lines over a few named places."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from studies.sweep.outcomes import Spread
from uvl.messages import readable

MOST_IN_A_LEGEND, TITLE_WIDTH = 20, 52
Points = dict[tuple[str, str], Spread | None]  # by the line's label and the place


def ranges_figure(
    panels: Mapping[str, Points], places: Sequence[str], x: str, y: str, scale: Sequence[float] = ()
) -> Figure:
    """Draw a panel for each title, with a line for each label.

    The places are evenly spaced, unless `scale` gives each one's value on the axis.
    """
    ticks = dict(zip(scale or range(len(places)), places, strict=True))
    figure, all_axes = side_by_side(list(panels))
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(places)) > 40 else {}
    # A label has one colour in all panels, since they share a legend.
    labels = list(dict.fromkeys(label for points in panels.values() for label, _ in points))
    for axes, points in zip(all_axes, panels.values(), strict=True):
        for number, label in enumerate(labels):
            line = {n: point for n, at in ticks.items() if (point := points.get((label, at)))}
            if line:
                draw_ranges(axes, line, label=_plain(label), marker="o", c=f"C{number}")
        axes.set_xticks(list(ticks), map(_plain, places), **slant)
        axes.set(xlabel=_plain(x), ylabel=y, xlim=None if scale else (-0.5, len(places) - 0.5))
    return add_legend(figure)


def side_by_side(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(1 + 5 * len(titles), 5), layout="constrained")
    all_axes = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axes, title in zip(all_axes, titles, strict=True):
        axes.set_title(textwrap.fill(_plain(title), TITLE_WIDTH))
        axes.grid(alpha=0.3)
    return figure, all_axes


def draw_ranges(axes: Axes, line: Mapping[Any, Spread], **style: Any) -> None:
    """Draw a median with its range at each x."""
    median, low, high, _ = np.transpose(list(line.values()))
    axes.errorbar(list(line), median, [median - low, high - median], **style)


def add_legend(figure: Figure) -> Figure:
    """Give the figure one legend for all its panels, below them."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if 0 < len(entries) <= MOST_IN_A_LEGEND:
        columns = max(1, int(8 * figure.get_figwidth()) // (6 + max(map(len, entries))))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
    return figure


def _plain(text: str) -> str:
    return readable(text, longest=110).replace("$", r"\$")  # Matplotlib would read a formula
