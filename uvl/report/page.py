"""Puts the report's page together."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from uvl.messages import counted, readable
from uvl.report.browser import SCRIPTS, Browser, colour, report_data
from uvl.report.charts import line_chart
from uvl.report.confusion import compare
from uvl.report.overview import cluster_map, galleries
from uvl.report.sorting import Sorting
from uvl.report.thumbnails import Thumbnail, animation, thumbnails

ASSETS = Path(__file__).parent / "assets"
GALLERY_BYTES = 1_400_000
MAP_BYTES = 1_600_000
MOST_SKIPPED = 200
MOST_UNFAMILIAR = 60


def write_report(sorting: Sorting, path: Path) -> None:
    """Write a sorting as one HTML file, which needs no network."""
    comparison, unfamiliar = compare(sorting), list(sorting.unfamiliar[:MOST_UNFAMILIAR])
    shown = [] if sorting.browser else galleries(sorting)
    tiles = [image for gallery in shown for image in gallery.typical + gallery.doubtful]
    tiles += (comparison["mistakes"] if comparison else []) + unfamiliar
    pictures = thumbnails(sorting.picture, tiles, GALLERY_BYTES)
    renderings = thumbnails(sorting.rendering, tiles, GALLERY_BYTES) if sorting.rendering else {}
    browser = sorting.browser
    own = _browser(browser, path.parent) if browser else _map(sorting, pictures)
    page = _template().render(
        sorting=sorting,
        empty_clusters=[n for n, images in enumerate(sorting.members()) if not len(images)],
        galleries=shown,
        animations=list(map(animation, sorting.animations)),
        comparison=comparison,
        unfamiliar=unfamiliar,
        pictures=pictures,
        renderings=renderings,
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


def _browser(browser: Browser, beside: Path) -> dict[str, Any]:
    """Return the template's values for the part in which one browses every image."""
    assets = _assets(["page.css", "browser.css"], [*SCRIPTS, "browser-report.js"])
    return {"data": report_data(browser, beside)} | assets


def _assets(styles: Sequence[str], scripts: Sequence[str | Path]) -> dict[str, str]:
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
    environment.filters |= {"readable": readable, "counted": counted, "colour": colour}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")
