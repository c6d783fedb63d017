"""A picture's file for the browser. It is found by its identity, and never by a path."""

import io
from contextlib import suppress

from starlette.responses import Response

from datamodules.files.decoding import MOST_PIXELS, Unreadable, decode
from datamodules.files.listing import stamp_of
from datamodules.preparation.levels import Levels
from datamodules.preparation.picture import shrunk
from uvl.records import Fit
from uvl.report.browser import kind_of, preview_of

LARGE_SIDE = 1024
CACHED = {"Cache-Control": "private, max-age=86400, immutable"}


def thumbnail(fit: Fit, identity: str) -> Response:
    if (row := fit.images.places.get(identity)) is None:
        return Response(status_code=404)
    content = preview_of(fit, fit.images.firsts[row]).thumbnail
    return Response(content, headers=CACHED, media_type=f"image/{kind_of(content)}")


def large(fit: Fit, identity: str, levels: tuple[Levels, ...] | None) -> Response:
    """Decode the picture anew, so that any format shows, or else give its thumbnail."""
    images, row = fit.images, fit.images.places.get(identity)
    if row is None or not images.paths:
        return thumbnail(fit, identity)
    file = images.file(image := images.firsts[row])
    is_unchanged = images.stamps[image : image + 1] == [stamp_of(file)]
    with suppress(Unreadable):
        picture = decode(file, LARGE_SIDE if is_unchanged else MOST_PIXELS)
        if is_unchanged or picture.identity == identity:
            shown, content = shrunk(picture.shown(LARGE_SIDE, levels), LARGE_SIDE), io.BytesIO()
            kind = "png" if max(shown.size) <= 128 else "jpeg"
            shown.save(content, kind, quality=90, icc_profile=None)
            return Response(content.getvalue(), headers=CACHED, media_type=f"image/{kind}")
    return thumbnail(fit, identity)
