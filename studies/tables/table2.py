"""Table 2: SCAE's numbers of part and object capsules."""

from studies.sweep import markdown
from studies.sweep.execution import Execution
from studies.sweep.plots import ranges_figure
from studies.sweep.spread import (
    measures,
    median_time,
    seeds_finished,
    shown,
    spread,
    spread_of,
    titles,
)
from studies.tables.choices import Choices, Entry
from studies.tables.filling import Filled, all_outcomes, fill
from studies.tables.page import as_published, publish
from studies.tables.published import CAPSULES, DATASETS, TABLE_2

HEADER = "parts", "objects", "the study", "ours", "measure, clusters", "steps", "time", "seeds"
NOTE = "The study's figures are matched, at 10 clusters. Its runs on chairs did not converge."


def run(choices: Choices, execution: Execution) -> None:
    datasets = [dataset for dataset in DATASETS if dataset in choices.datasets]
    entries = [
        Entry("scae", dataset, accuracy, {"model.parts": parts, "model.objects": objects})
        for dataset in datasets
        for (parts, objects), accuracy in zip(CAPSULES, TABLE_2[dataset], strict=True)
    ]
    table = fill(entries, choices, execution)
    if execution.dry_run:
        return
    blocks, panels = ["# Table 2: SCAE's capsules"], {}
    for dataset in datasets:
        rows = [filled for filled in table if filled.entry.dataset == dataset]
        blocks += f"## {DATASETS[dataset]}", markdown.table(HEADER, map(_row, rows))
        ours = titles(all_outcomes(rows)) or "ours"
        panels[DATASETS[dataset]] = {
            ours: [spread_of(row.outcomes, "accuracy") for row in rows],
            "the study": [spread([row.entry.accuracy]) for row in rows],
        }
    places = [f"{parts}, {objects}" for parts, objects in CAPSULES]
    figure = ranges_figure(panels, places, "parts, objects", "test accuracy")
    publish("table2", table, choices, blocks, [NOTE], {"table2": figure})


def _row(filled: Filled) -> list[str]:
    runs, steps = filled.outcomes, spread_of(filled.outcomes, "steps")
    return [
        *map(str, filled.entry.settings.values()),
        as_published(filled.entry.accuracy),
        shown(spread_of(runs, "accuracy")),
        measures(runs),
        f"{steps.median:,.0f}" if steps else "",
        median_time(runs),
        seeds_finished(runs),
    ]
