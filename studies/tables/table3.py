"""Table 3: MoCo's momentum against the length of its queue, on MNIST."""

import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from studies.sweep import markdown
from studies.sweep.execution import Execution
from studies.sweep.outcomes import Outcome
from studies.sweep.plots import side_by_side
from studies.sweep.spread import measures, shown, spread, spread_of, titles
from studies.tables.choices import Choices, Entry
from studies.tables.filling import Filled, all_outcomes, fill
from studies.tables.page import as_published, publish
from studies.tables.published import BATCH_SIZE, MOST_COMPONENTS, QUEUE_LENGTHS, TABLE_3
from uvl.training.runs.metrics_file import read_curves

# What the tuned config must give up to test the study's claims. The paper's config has none of it.
AS_IN_THE_STUDY = {
    # A batch's own keys would outnumber a short queue, and they are consistent at any momentum.
    "model.batch_negatives": "false",
    # Neighbours come from the query encoder, and so would teach it around the key encoder.
    "model.neighbours.pool": "null",
    # It decides how many steps old the queue's keys are.
    "data.batch_size": str(BATCH_SIZE),
    "evaluation.assignment": "majority",
    "evaluation.headline.clusters": str(MOST_COMPONENTS),
    "evaluation.headline.restarts": "1",
    "evaluation.final_only": "[]",
}
LAST_SHARE = 0.1  # of the logged losses


def run(choices: Choices, execution: Execution) -> None:
    presets = {} if choices.paper else AS_IN_THE_STUDY
    entries = [
        Entry("moco", "mnist", accuracy, _settings(momentum, length), presets)
        for momentum, accuracies in TABLE_3.items()
        for length, accuracy in zip(QUEUE_LENGTHS, accuracies, strict=True)
    ]
    table = fill(entries, choices, execution)
    if execution.dry_run:
        return
    chance = ["chance", *(f"{math.log(1 + length):.4f}" for length in QUEUE_LENGTHS)]
    blocks = [
        "# Table 3: MoCo's momentum and queue",
        f"## Ours: {measures(all_outcomes(table)) or 'no run is finished'}",
        _grid(table, lambda cell: shown(spread_of(cell.outcomes, "accuracy"))),
        f"## The study: majority, {MOST_COMPONENTS}",
        _grid(table, lambda cell: as_published(cell.entry.accuracy) or "no convergence"),
        "## Our loss at the end of training",
        _grid(table, lambda cell: shown(spread(map(_final_loss, cell.finished))), chance),
    ]
    notes = ["Chance is the loss of a guess between the positive and the queue's keys."]
    if presets:
        listed = ", ".join(f"{key}={value}" for key, value in presets.items())
        notes.append(f"To test the study's claims, the table sets {listed}.")
    if steps := spread_of(all_outcomes(table), "steps"):
        notes.append(
            f"The median run has {steps.median:,.0f} steps, and the study's had 100 epochs. "
            "The key encoder lags by about 1 / (1 - momentum) steps, so short runs handicap a "
            "high momentum."
        )
    publish("table3", table, choices, blocks, notes, {"table3": _figure(table)})


def _settings(momentum: float, length: int) -> dict[str, float]:
    return {"model.momentum": momentum, "model.queue_length": length}


def _final_loss(run: Outcome) -> float | None:
    """Even random features cluster well, so accuracy alone cannot show whether a run converged."""
    losses = [loss for _, loss in read_curves(run.trial.folder.metrics).get("train/loss", [])]
    return statistics.mean(losses[-math.ceil(LAST_SHARE * len(losses)) :]) if losses else None


def _grid(table: Sequence[Filled], show: Callable[[Filled], str], *footer: Sequence[str]) -> str:
    cells = iter(table)
    rows = [[str(momentum), *(show(next(cells)) for _ in QUEUE_LENGTHS)] for momentum in TABLE_3]
    header = ["momentum", *(f"queue {length}" for length in QUEUE_LENGTHS)]
    return markdown.table(header, [*rows, *footer])


def _figure(table: Sequence[Filled]) -> Figure:
    """Each side has its own colour scale, since the claims are about where the best cell lies."""
    medians = (spread_of(cell.outcomes, "accuracy") for cell in table)
    sides = {
        f"Ours: {titles(all_outcomes(table))}": [each.median if each else None for each in medians],
        "The study (blank: no convergence)": [cell.entry.accuracy for cell in table],
    }
    figure, all_axes = side_by_side(list(sides))
    for axes, accuracies in zip(all_axes, sides.values(), strict=True):
        sheet = np.array(accuracies, float).reshape(len(TABLE_3), -1)
        axes.imshow(sheet, "Blues", alpha=0.6)
        for (row, column), accuracy in np.ndenumerate(sheet):
            if not np.isnan(accuracy):
                axes.text(column, row, f"{accuracy:.4f}", ha="center", va="center")
        axes.set_xticks(range(len(QUEUE_LENGTHS)), map(str, QUEUE_LENGTHS))
        axes.set_yticks(range(len(TABLE_3)), map(str, TABLE_3))
        axes.set(xlabel="queue length", ylabel="momentum")
        axes.grid(False)
    return figure
