"""The hub's answers, from an imitation of it on this machine."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from transformers import Dinov2Config, Dinov2Model

from lightning_modules.backbones.hub import Unreachable
from lightning_modules.pretrained import Pretrained
from tests.folders import write_tiny_siglip
from uvl.features.network import NetworkSettings
from uvl.words.model import WordModel, _tower

NAME, OLD, NEW = "owner/model", "a" * 40, "b" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub that answers with each of `faults`, or hangs up for None, and then serves files."""
    state = SimpleNamespace(faults=[], main=OLD, pauses=[], headers={})
    for commit in OLD, NEW:
        config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
        config.image_size = 28
        Dinov2Model(config).save_pretrained(tmp_path / commit)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            *_, revision, name = self.path.split("/")
            commit = state.main if revision == "main" else revision
            file = tmp_path / commit / name
            status = state.faults.pop(0) if state.faults else 200 if file.is_file() else 404
            if status is None:
                return
            body = file.read_bytes() if status == 200 else b""
            self.send_response(status)
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}
            headers |= {"X-Error-Code": "EntryNotFound"} if status == 404 else state.headers
            for key, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        clock = SimpleNamespace(**vars(time) | {"sleep": state.pauses.append})
        monkeypatch.setattr("huggingface_hub.utils._http.time", clock)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        server.shutdown()


def load(**settings):
    return Pretrained((3, 28, 28), NAME, **settings)


def test_a_busy_hub_is_asked_again_and_then_the_cache_serves(hub):
    hub.faults, hub.headers = [429, 503] * 3, {"Retry-After": 20}
    assert load().pretrained_identity == {"repository": NAME, "revision": OLD}
    assert min(hub.pauses) >= 20
    hub.faults = [403]
    assert load().pretrained_identity["revision"] == OLD
    assert hub.faults == [403]


@pytest.mark.parametrize(
    ("status", "advice", "waits"),
    [(403, "hf auth login", False), (429, "in a few minutes", True), (503, "is busy", True)],
)
def test_a_hub_that_keeps_refusing_ends_in_advice(status, advice, waits, hub):
    hub.faults = [status] * 99
    with pytest.raises(ValueError, match=f"{NAME} is not on this machine.*{advice}"):
        load()
    assert bool(hub.pauses) == waits


def test_a_hub_that_does_not_answer_is_given_up_at_once_which_its_client_would_not_do(hub):
    hub.faults = [None] * 99
    with pytest.raises(Unreachable, match="cannot be reached"):
        load()
    assert not hub.pauses
    with pytest.raises(OSError, match="check your connection"):
        hf_hub_download(NAME, "config.json")
    assert sum(hub.pauses) > 20


@pytest.mark.parametrize("last", ["model.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_an_interrupted_download_of_the_word_model_is_completed(last, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("uvl.words.model._remembered", {})
    _tower.cache_clear()
    folder, hub.main = write_tiny_siglip(tmp_path / ("c" * 40)), "c" * 40
    for file in folder.iterdir():
        if file.name != last:
            hf_hub_download(NAME, file.name)
    models = (
        WordModel(name, None, NetworkSettings(caches=tmp_path / "words"))
        for name in (NAME, str(folder))
    )
    np.testing.assert_array_equal(*(model.of_names(["ant"]) for model in models))


def test_a_revision_gives_its_own_weights_after_the_repository_has_moved_on(hub):
    hub.main = NEW
    latest, pinned = load(), load(revision=OLD)
    assert [method.pretrained_identity["revision"] for method in (latest, pinned)] == [NEW, OLD]
    assert not latest.network.embeddings.cls_token.equal(pinned.network.embeddings.cls_token)
