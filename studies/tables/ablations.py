"""The study's two ablations: Table 2 varies SCAE's capsules, and Table 3 MoCo's queue."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from studies.formats import Row, markdown_table
from studies.sweep.outcomes import Outcome, Runs, shown, spread
from studies.sweep.plots import Points, ranges_figure
from studies.sweep.report import Report
from studies.sweep.trials import as_flags
from studies.tables import published
from studies.tables.published import CAPSULES, DATASETS, MOST_COMPONENTS, QUEUE_LENGTHS, TABLE_3
from studies.tables.table import Entry, Table
from uvl.training.run_files.metrics_file import read_curves

SCAE_NOTE = "The study's figures are matched, at 10 clusters. Its runs on chairs did not converge."
# What the tuned MoCo must give up to test the study's claims. The paper's config has none of it.
AS_IN_THE_STUDY = {
    # A batch's own keys would outnumber a short queue, and they are consistent at any momentum.
    "model.batch_negatives": "false",
    # Neighbours come from the query encoder, and so would teach it around the key encoder.
    "model.neighbours.pool": "null",
    # It decides how many steps old the queue's keys are.
    "data.batch_size": str(published.BATCH_SIZE),
    "evaluation.assignment": "majority",
    "evaluation.headline.clusters": str(MOST_COMPONENTS),
    "evaluation.headline.restarts": "1",
    "evaluation.final_only": "[]",
}
LAST_SHARE = 0.1  # of the logged losses


@dataclass(kw_only=True)
class Table2(Table):
    """SCAE's accuracy at the study's three sizes."""

    name = "table2"
    datasets: Sequence[str]
    pure: bool

    def list_entries(self) -> list[Entry]:
        if self.paper and self.pure:
            raise ValueError("--paper and --pure choose different configs; give one of them")
        return [
            Entry("scae", dataset, accuracy, {"model.parts": parts, "model.objects": objects})
            for dataset in dict.fromkeys(self.datasets)
            for (parts, objects), accuracy in zip(CAPSULES, published.TABLE_2[dataset], strict=True)
        ]

    def config(self, entry: Entry) -> str:
        return f"scae_pure_{entry.dataset}" if self.pure else super().config(entry)

    def lay_out(self, runs: Runs) -> Report:
        blocks = ["# Table 2: SCAE's capsules"]
        places = [f"{parts}, {objects}" for parts, objects in CAPSULES]
        panels: dict[str, Points] = {}
        for dataset in dict.fromkeys(self.datasets):
            entries = [entry for entry in self.entries if entry.dataset == dataset]
            blocks += f"## {DATASETS[dataset]}", markdown_table([_row(entry) for entry in entries])
            points = panels[DATASETS[dataset]] = {}
            for place, entry in zip(places, entries, strict=True):
                points[entry.runs.titles, place] = entry.runs.spread("accuracy")
                points["the study", place] = spread([entry.accuracy])
        figure = ranges_figure(panels, places, "parts, objects", "test accuracy")
        return Report(blocks, [SCAE_NOTE], {"table2": figure})


def _row(entry: Entry) -> Row:
    steps = entry.runs.spread("steps")
    return {
        **{key.removeprefix("model."): count for key, count in entry.settings.items()},
        "the study": entry.published,
        "ours": shown(entry.runs.spread("accuracy")),
        "measure, clusters": entry.runs.measures,
        "steps": f"{steps.median:,.0f}" if steps else "",
        **entry.runs.costs,
    }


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
        panels: dict[str, Points] = {"Ours": {}, "The study": {}}
        for entry, accuracy in zip(self.entries, ours, strict=True):
            momentum, length = entry.settings.values()
            point = f"momentum {momentum}", str(length)
            panels["Ours"][point], panels["The study"][point] = accuracy, spread([entry.accuracy])
        figure = ranges_figure(panels, [*map(str, QUEUE_LENGTHS)], "queue length", "test accuracy")
        return Report(blocks, notes, {"table3": figure})


def _final_loss(run: Outcome) -> float | None:
    """Return a run's last losses' mean. Even random features cluster well, so accuracy misleads."""
    losses = [loss for _, loss in read_curves(run.trial.folder.metrics).get("train/loss", [])]
    return statistics.mean(losses[-math.ceil(LAST_SHARE * len(losses)) :]) if losses else None


def _grid(cells: Sequence[str]) -> str:
    """Lay out the cells with a row for each momentum. A further row is that of chance."""
    header = "momentum", *(f"queue {length}" for length in QUEUE_LENGTHS)
    lines = zip([*TABLE_3, "chance"], np.reshape(cells, (-1, len(QUEUE_LENGTHS))), strict=False)
    return markdown_table([dict(zip(header, [name, *line], strict=True)) for name, line in lines])
