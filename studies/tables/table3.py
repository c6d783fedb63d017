"""Table 3: MoCo's momentum against the length of its queue, on MNIST."""

import math
import statistics
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from studies.formats import markdown_table
from studies.sweep.outcomes import Outcome, Runs, shown, spread
from studies.sweep.plots import side_by_side
from studies.sweep.report import Report
from studies.sweep.trials import as_flags
from studies.tables.published import BATCH_SIZE, MOST_COMPONENTS, QUEUE_LENGTHS, TABLE_3
from studies.tables.table import Entry, Table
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


class Table3(Table):
    """MoCo's accuracy and final loss in each cell of the study's grid."""

    name = "table3"

    def list_entries(self) -> list[Entry]:
        return [
            Entry("moco", "mnist", accuracy, {"model.momentum": momentum, "model.queue_length": n})
            for momentum, accuracies in TABLE_3.items()
            for n, accuracy in zip(QUEUE_LENGTHS, accuracies, strict=True)
        ]

    def presets(self, entry: Entry) -> list[str]:
        return super().presets(entry) + as_flags({} if self.paper else AS_IN_THE_STUDY)

    def lay_out(self, runs: Runs) -> Report:
        ours = [entry.runs.spread("accuracy") for entry in self.entries]
        losses = [shown(spread(map(_final_loss, entry.runs.finished))) for entry in self.entries]
        blocks = [
            "# Table 3: MoCo's momentum and queue",
            f"## Ours: {runs.measures or 'no run is finished'}",
            _grid([shown(accuracy) for accuracy in ours]),
            f"## The study: majority, {MOST_COMPONENTS}",
            _grid([entry.published or "no convergence" for entry in self.entries]),
            "## Our loss at the end of training",
            _grid(losses + [f"{math.log(1 + length):.4f}" for length in QUEUE_LENGTHS]),
        ]
        notes = ["Chance is the loss of a guess between the positive and the queue's keys."]
        if not self.paper:
            listed = " ".join(as_flags(AS_IN_THE_STUDY))
            notes.append(f"To test the study's claims, the table sets {listed}.")
        if steps := runs.spread("steps"):
            notes.append(
                f"The median run has {steps.median:,.0f} steps, and the study's had 100 epochs. "
                "The key encoder lags by about 1 / (1 - momentum) steps, so short runs handicap a "
                "high momentum."
            )
        sides = {
            f"Ours: {runs.titles}": [accuracy.median if accuracy else None for accuracy in ours],
            "The study (blank: no convergence)": [entry.accuracy for entry in self.entries],
        }
        return Report(blocks, notes, {"table3": _heat_maps(sides)})


def _final_loss(run: Outcome) -> float | None:
    """Return a run's last losses' mean. Even random features cluster well, so accuracy misleads."""
    losses = [loss for _, loss in read_curves(run.trial.folder.metrics).get("train/loss", [])]
    return statistics.mean(losses[-math.ceil(LAST_SHARE * len(losses)) :]) if losses else None


def _grid(cells: Sequence[str]) -> str:
    """Lay out the cells with a row for each momentum. A further row is that of chance."""
    header = "momentum", *(f"queue {length}" for length in QUEUE_LENGTHS)
    lines = zip([*TABLE_3, "chance"], np.reshape(cells, (-1, len(QUEUE_LENGTHS))), strict=False)
    return markdown_table([dict(zip(header, [name, *line], strict=True)) for name, line in lines])


def _heat_maps(sides: dict[str, list[float | None]]) -> Figure:
    """Draw each side on its own colour scale, since the claims are about where the best cell is."""
    figure, all_axes = side_by_side(list(sides))
    for axes, accuracies in zip(all_axes, sides.values(), strict=True):
        sheet = np.array(accuracies, float).reshape(len(TABLE_3), -1)
        axes.imshow(sheet, "Blues", alpha=0.6)
        for row, column in np.argwhere(~np.isnan(sheet)):
            axes.text(column, row, f"{sheet[row, column]:.4f}", ha="center", va="center")
        axes.set_xticks(range(len(QUEUE_LENGTHS)), map(str, QUEUE_LENGTHS))
        axes.set_yticks(range(len(TABLE_3)), map(str, TABLE_3))
        axes.set(xlabel="queue length", ylabel="momentum")
        axes.grid(False)
    return figure
