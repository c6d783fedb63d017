"""What the page may ask of the session. Each function takes a request's content, and answers."""

import tempfile
from pathlib import Path
from typing import Any

from uvl.app.steps import Deeds, caveat, checked_images, in_words
from uvl.app.worker import Worker
from uvl.labelling.log import REDO, UNDO
from uvl.pipeline.analysis import parts_of
from uvl.records import ExportOptions

FOUND = 200
EXPORT_FACTS = "Exports", "Estimate", "Disputed", "Leaks"
Json = dict[str, Any]


def step(worker: Worker, request: Json) -> Json:
    """Take a step, or undo or redo one. Returns it in words, with the images that it is about."""
    session, deed = worker.session, request.pop("do")
    with worker.lock:
        if worker.stopped:
            raise ValueError("the page is closing")
        classes = {name for name, _ in worker.parts["said"][1]["classes"]}
        if deed in (UNDO, REDO):
            step = session.turn(deed)
        elif deed.startswith("_"):
            raise LookupError(deed)
        elif entries := getattr(Deeds(session, worker.labels.left_out), deed)(**request):
            step = session.take(entries)
        else:
            return {"message": "That changes nothing.", "images": []}
        worker.stepped()
        new = [name for name, _ in worker.parts["said"][1]["classes"] if name not in classes]
    verb = {UNDO: "Undid", REDO: "Redid"}.get(deed, "Saved")
    message = f"{verb} {in_words(step)}."
    if new and deed in ("answer", "name"):
        message += f" “{new[0]}” is a new class."
    message += "" if deed in (UNDO, REDO) else caveat(session, step, worker.labels.left_out)
    known = session.fit.images
    rows = {
        known.places[entry.identity] for entry in step.entries if entry.identity in known.places
    }
    return {"message": message, "images": known.firsts[list(rows)].tolist(), "action": step.action}


def parts(worker: Worker, request: Json) -> Json:
    images = checked_images(request["images"], len(worker.session.fit.images.names))
    return {"parts": parts_of(worker.outcome, images)}


def search(worker: Worker, request: Json) -> Json:
    if not isinstance(query := request["query"], str):
        [query] = checked_images([query], len(worker.session.fit.images.names))
    found, matches = worker.session.search(query, FOUND)
    return {"found": list(found.items()), "matches": matches}


def search_by_file(worker: Worker, content: bytes) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "the image")).write_bytes(content)
        try:
            found, matches = worker.session.search(file, FOUND)
        except ValueError as fault:
            raise ValueError(str(fault).replace(str(file), "that file")) from fault
    return {"found": list(found.items()), "matches": matches}


def export(worker: Worker, request: Json) -> Json:
    session = worker.session
    facts = session.renew(ExportOptions(**vars(session.fit.options) | request))
    with worker.lock:
        worker.stepped()
    return {"facts": [(name, facts[name]) for name in EXPORT_FACTS if name in facts]}
