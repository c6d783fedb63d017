"""Fetches files from the Hugging Face hub, unless they are in its cache already."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

PATIENCE = 4  # seconds for the hub to answer
BUSY = 429, 500, 502, 503, 504

T = TypeVar("T")


class Unreachable(ValueError):
    """The model is not in the cache, and the hub does not give it."""


def from_hub(repository: str, revision: str | None, load: Callable[[bool], T]) -> T:
    """Call `load` on the cache alone and, if it raises OSError there, on the hub.

    The hub's client retries while the hub is busy. It would also keep trying, for up to minutes,
    on a machine that is offline, so the hub must first answer one request at once.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    with suppress(OSError):
        return load(True)
    url = hf_hub_url(repository, "config.json", revision=revision)
    try:
        get_hf_file_metadata(url, timeout=PATIENCE)
    except Exception as error:  # each version of the client has its own kinds
        if (status := _http_status(error)) not in BUSY:
            raise Unreachable(_advice(repository, revision, status)) from error
    try:
        return load(False)
    except OSError as error:
        if (status := _http_status(error)) is None:
            raise
        raise Unreachable(_advice(repository, revision, status)) from error


def hub_file(repository: str, name: str, revision: str | None, cached: bool) -> Path:
    """The path of a repository's file, in a folder that is named after its commit."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name, revision=revision, local_files_only=cached))


def _http_status(error: BaseException | None) -> int | None:
    """The status of the answer that caused an error, or None if there was no answer."""
    while error is not None:
        if (response := getattr(error, "response", None)) is not None:
            return response.status_code
        error = error.__cause__
    return None


def _advice(repository: str, revision: str | None, status: int | None) -> str:
    if status is None:
        fault = "cannot be reached. Connect and try again"
    elif status in BUSY:
        fault = f"is busy (HTTP {status}). Try again in a few minutes"
    elif status == 403:
        fault = (
            "refuses it (HTTP 403). If it is gated, accept its terms and run `hf auth login`; if "
            "not, a proxy may be in the way"
        )
    else:
        fault = f"does not give it (HTTP {status}). Check its name, or run `hf auth login`"
    command = f"hf download {repository}" + (f" --revision {revision}" if revision else "")
    return (
        f"the pretrained network {repository} is not on this machine, and Hugging Face {fault}; "
        f"or run `{command}` elsewhere, and copy that machine's Hugging Face cache here; or train "
        "a network from scratch, with the config folder_scratch"
    )
