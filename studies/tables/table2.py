"""Table 2: SCAE's numbers of part and object capsules."""

from collections.abc import Sequence
from dataclasses import dataclass

from studies.formats import Row, markdown_table
from studies.sweep.outcomes import Runs, shown, spread
from studies.sweep.plots import Points, ranges_figure
from studies.sweep.report import Report
from studies.tables.published import CAPSULES, DATASETS, TABLE_2
from studies.tables.table import Entry, Table

NOTE = "The study's figures are matched, at 10 clusters. Its runs on chairs did not converge."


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
            for (parts, objects), accuracy in zip(CAPSULES, TABLE_2[dataset], strict=True)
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
        return Report(blocks, [NOTE], {"table2": figure})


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
