"""Puts the report's page together."""

import base64
import functools
import hashlib
from pathlib import Path
from typing import Any

import jinja2

from uvl.messages import counted, readable
from uvl.report.charts import line_chart
from uvl.report.confusion import compare
from uvl.report.overview import cluster_map, galleries
from uvl.report.sorting import Sorting
from uvl.report.thumbnails import Thumbnail, animation, thumbnails
from uvl.report.workbench import Workbench, workbench_data

ASSETS = Path(__file__).parent / "assets"
GALLERY_BYTES = 1_400_000
MAP_BYTES = 1_600_000
MOST_SKIPPED = 200
MOST_UNFAMILIAR = 60
FIRST_COLOURS = (
    "#3f7fdb", "#f08a24", "#2fa866", "#e0494f", "#9467d8",
    "#1fb5c4", "#e873b8", "#a5b324", "#a5714f", "#8794a6",
)  # fmt: skip


def write_report(sorting: Sorting, path: Path) -> None:
    """Write a sorting as one HTML file, which needs no network."""
    comparison, unfamiliar = compare(sorting), list(sorting.unfamiliar[:MOST_UNFAMILIAR])
    shown = [] if sorting.workbench else galleries(sorting)
    tiles = [image for gallery in shown for image in gallery.typical + gallery.doubtful]
    tiles += (comparison["mistakes"] if comparison else []) + unfamiliar
    pictures = thumbnails(sorting.picture, tiles, GALLERY_BYTES)
    if sorting.workbench:
        own = _workbench(sorting, sorting.workbench, path.parent)
    else:
        own = _map(sorting, pictures)
    page = _template().render(
        sorting=sorting,
        empty_clusters=[n for n, images in enumerate(sorting.members()) if not len(images)],
        galleries=shown,
        animations=list(map(animation, sorting.animations)),
        comparison=comparison,
        unfamiliar=unfamiliar,
        pictures=pictures,
        line_chart=line_chart,
        skipped=sorting.skipped[:MOST_SKIPPED],
        **own,
    )
    path.write_text(page, encoding="utf-8", newline="\n")


def _map(sorting: Sorting, tiled: dict[int, Thumbnail]) -> dict[str, Any]:
    """Return the template's values for the map, which reuses the pictures that have a tile."""
    plane = cluster_map(sorting)
    pictures = thumbnails(sorting.picture, plane["dots"].keys() - tiled.keys(), MAP_BYTES)
    dots = [
        {"image": image, "name": readable(sorting.names[image])}
        | {"confidence": f"{sorting.confidence[image]:.2f}"}
        | ({} if image in tiled else pictures[image]._asdict())
        for image in plane["dots"]
    ]
    return {"map": plane, "dots": dots} | _assets(["page.css"], ["page.js"])


def _workbench(sorting: Sorting, workbench: Workbench, beside: Path) -> dict[str, Any]:
    """Return the template's values for the part in which one browses and answers."""
    data = workbench_data(workbench, beside) | {
        "clusters": sorting.clusters.tolist(),
        "colours": list(map(_colour, range(sorting.cluster_count))),
        "confidence": sorting.confidence.astype(float).round(3).tolist(),
        "typicality": sorting.typicality.argsort(kind="stable").argsort().tolist(),  # as ranks
    }
    parts = "state", "saving", "browse", "shelves", "findings", "questions", "map"
    scripts = [f"workbench-{part}.js" for part in parts]
    return {"workbench_data": data} | _assets(["page.css", "workbench.css"], scripts)


def _assets(styles: list[str], scripts: list[str]) -> dict[str, str]:
    style, script = (
        "\n".join((ASSETS / name).read_text("utf-8") for name in names)
        for names in (styles, scripts)
    )
    # The page's security policy lets only the script with this hash run.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return {"style": style, "script": script, "script_hash": script_hash}


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {"readable": readable, "counted": counted, "colour": _colour}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _colour(cluster: int) -> str:
    if cluster < len(FIRST_COLOURS):
        return FIRST_COLOURS[cluster]
    return f"hsl({cluster * 137.5 % 360:.0f} 62% {(42, 56, 68)[cluster % 3]}%)"  # the golden angle
