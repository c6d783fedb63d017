"""The page's addresses. Each reads the worker's state, or passes a request on to the session."""

import asyncio
import json
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from uvl.app import pictures, requests
from uvl.app.guard import LARGEST_REQUEST, guarded
from uvl.app.worker import Worker
from uvl.features.forecast import in_words as time_in_words
from uvl.messages import MISTAKES, describe, readable
from uvl.progress import current_progress
from uvl.report import browser
from uvl.report.page import ASSETS as SHARED

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = "connection", "choosing", "questions", "review", "export", "start"
LONGEST_WAIT, PROGRESS_WAIT = 15, 1  # in seconds
Json = dict[str, Any]


def application(
    token: str, worker: Callable[[], Worker | None], closed: threading.Event
) -> ASGIApp:
    """Serve under `/TOKEN/` whichever worker is the current one."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([ASSETS, SHARED]), autoescape=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}

    def page(_: Request) -> Response:
        if not (current := worker()):
            return HTMLResponse(templates.get_template("waiting.html").render())
        return HTMLResponse(templates.get_template("app.html").render(_page_values(current)))

    async def state(request: Request) -> Response:
        """Wait until a tab's state is outdated, and send the parts that it lacks."""
        seen = request.query_params
        end = time.monotonic() + (PROGRESS_WAIT if _is_early(worker()) else LONGEST_WAIT)
        while time.monotonic() < end and not closed.is_set():
            if (current := worker()) and _news(current, seen):
                break
            await asyncio.sleep(0.01)
        return Response(status_code=503) if closed.is_set() else _json(_state(worker(), seen))

    def posted(
        handle: Callable[[Worker, Any], Json], parse: Callable[[bytes], Any] = json.loads
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            current, seen = worker(), request.query_params
            if not current or seen.get("edition") != current.edition:
                return PlainTextResponse("the page is outdated; load it again", 409)
            try:
                result = await run_in_threadpool(handle, current, parse(await request.body()))
            except MISTAKES as mistake:
                return PlainTextResponse(readable(describe(mistake), 1000), 400)
            except (TypeError, LookupError, AttributeError, RecursionError):
                return PlainTextResponse("the request is not understood", 400)
            return _json(result | {"state": _state(current, seen)})

        return endpoint

    async def thumbnail(request: Request) -> Response:
        if not (current := worker()):
            return Response(status_code=404)
        return pictures.thumbnail(current.session.fit, request.path_params["identity"])

    def large(request: Request) -> Response:
        if not (current := worker()):
            return Response(status_code=404)
        session = current.session
        return pictures.large(session.fit, request.path_params["identity"], session.levels)

    scripts = [*browser.SCRIPTS, *(ASSETS / f"{name}.js" for name in SCRIPTS)]
    styles = SHARED / "page.css", SHARED / "browser.css", ASSETS / "app.css"
    routes = [
        ("", page, "GET"),
        ("app.js", _joined("text/javascript", *scripts), "GET"),
        ("waiting.js", _joined("text/javascript", ASSETS / "waiting.js"), "GET"),
        ("app.css", _joined("text/css", *styles), "GET"),
        ("state", state, "GET"),
        ("thumbnail/{identity}", thumbnail, "GET"),
        ("picture/{identity}", large, "GET"),
        ("step", posted(requests.step), "POST"),
        ("parts", posted(requests.parts), "POST"),
        ("search", posted(requests.search), "POST"),
        ("search-by-file", posted(requests.search_by_file, bytes), "POST"),
        ("export", posted(requests.export), "POST"),
    ]
    served = [Route(f"/{token}/{path}", call, methods=[method]) for path, call, method in routes]
    return guarded(Starlette(routes=served), token)


def _page_values(worker: Worker) -> Json:
    session = worker.session
    data = browser.folder_data(worker.outcome, session.cluster_words)
    data |= {"identities": session.fit.images.identities, "edition": worker.edition}
    data["largestRequest"] = LARGEST_REQUEST
    title = readable((session.fit.images.root or session.folder).name)
    return {
        "title": title,
        "folder": readable(session.folder.name),
        "author": session.author,
        "data": data | {"state": _state(worker, {})},
    }


def _is_early(worker: Worker | None) -> bool:
    return not worker or bool(worker.session.first_of)


def _news(worker: Worker, seen: Any) -> Json:
    is_same, parts = seen.get("edition") == worker.edition, worker.parts.copy()
    return {
        name: part for name, part in parts.items() if not is_same or seen.get(name) != str(part[0])
    }


def _state(worker: Worker | None, seen: Any) -> Json:
    state = {"edition": worker.edition, "parts": _news(worker, seen)} if worker else {}
    if not _is_early(worker):
        return state
    title, done, total, left = current_progress()
    text = f"{title}: {done:,} of {total:,} images." if total else f"{title}."
    text += f" About {time_in_words(left)} left." if left else ""
    if worker:
        part = f"{len(worker.session.fit.images.names):,} of {worker.session.first_of:,} images"
        text = f"This is a first result, of {part}. Your answers carry over. {text}"
    return state | {"progress": {"text": text, "share": done / total if total else None}}


def _joined(media_type: str, *files: Path) -> Callable[[Request], Response]:
    text = "\n".join(file.read_text("utf-8") for file in files)
    return lambda _: Response(text, media_type=media_type)


def _json(content: Json) -> Response:
    """Encode as ASCII, which also takes the undecodable bytes of a file's name."""
    return Response(json.dumps(content, separators=(",", ":")), media_type="application/json")
