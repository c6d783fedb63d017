"""Lets only this machine's own page reach the server, and with no oversized request."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOCAL_NAMES = "127.0.0.1", "localhost"  # at any port, since SSH may forward from another
LARGEST_REQUEST = 2**25
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; script-src 'self'; "
    "connect-src 'self'; style-src 'self'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}


def guarded(application: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        await (_refusal(scope, token) or application)(scope, receive, send_with_headers)

    return guard


def _refusal(scope: Scope, token: str) -> PlainTextResponse | None:
    headers = Headers(scope=scope)
    host, length = headers.get("host", ""), headers.get("content-length", "")
    if host.partition(":")[0] not in LOCAL_NAMES:
        return PlainTextResponse("This page answers only as 127.0.0.1 or localhost.", 403)
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return PlainTextResponse("This page takes no requests from another.", 403)
    given = scope["path"][1:].partition("/")[0]
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        return PlainTextResponse("Open the whole address that the command has printed.", 403)
    if scope["method"] == "POST" and (not length.isdecimal() or "transfer-encoding" in headers):
        return PlainTextResponse("The request must give its length.", 411)
    if length.isdecimal() and int(length) > LARGEST_REQUEST:
        return PlainTextResponse(f"the request is larger than {LARGEST_REQUEST >> 20} MiB", 413)
    return None
