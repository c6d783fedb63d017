"""Finding, reading and splitting MNIST's files."""

import functools
import gzip
import hashlib
import http.server
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from torchvision import datasets

from datamodules import published
from datamodules.images import Split
from datamodules.mnist import FILES, MNIST
from datamodules.published import FIRST_LABELS, read_idx
from datamodules.torchvision_data import TorchvisionData
from tests.helpers import contents_of, idx_bytes, real_digits, write_mnist


@pytest.fixture
def digits():
    train, test = real_digits()
    return train.take(slice(60)), test.take(slice(20))


@pytest.mark.parametrize("folder", ["MNIST/raw", "."])
@pytest.mark.parametrize("packed", [False, True])
def test_every_layout_gives_the_same_digits_and_is_left_alone(tmp_path, digits, folder, packed):
    write_mnist(tmp_path / folder, *digits, packed=packed)
    before = contents_of(tmp_path)
    for loaded, written in zip(MNIST(tmp_path).load(), digits, strict=True):
        np.testing.assert_array_equal(loaded.images, written.images)
        np.testing.assert_array_equal(loaded.labels, written.labels)
    assert contents_of(tmp_path) == before


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("packed", [False, True])
def test_any_idx_file_reads_back_and_any_cut_is_refused(tmp_path, seed, packed):
    random = np.random.default_rng(seed)
    array = random.integers(256, size=random.integers(1, 9, size=3))
    path = tmp_path / ("images.gz" if packed else "images")
    content = gzip.compress(idx_bytes(array)) if packed else idx_bytes(array)
    path.write_bytes(content)
    np.testing.assert_array_equal(read_idx(path, 3), array)
    for length in 0, *random.integers(len(content), size=10), len(content) - 1:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"images.* (truncated|not an IDX file)"):
            read_idx(path, 3)


def test_a_header_past_the_limit_is_refused(tmp_path):
    (tmp_path / "huge").write_bytes(b"\0\0\x08\x03" + b"\xff" * 12)
    with pytest.raises(ValueError, match="2 GiB"):
        read_idx(tmp_path / "huge", 3)


@pytest.mark.parametrize("pair", [(0, 1), (1, 3), (0, 2)])
def test_swapped_files_are_named(tmp_path, digits, pair):
    write_mnist(tmp_path, *digits)
    first, second = (tmp_path / FILES[place] for place in pair)
    kept = first.read_bytes()
    second.replace(first)
    second.write_bytes(kept)
    with pytest.raises(ValueError, match=f"{first.name}.*swapped"):
        MNIST(tmp_path).load()


def test_a_missing_file_is_named(tmp_path, digits):
    (write_mnist(tmp_path, *digits) / FILES[3]).unlink()
    with pytest.raises(FileNotFoundError, match=f"lacks {FILES[3]}"):
        MNIST(tmp_path).load()


class SlowLink(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        if "train-images" in self.path:  # for longer than a host may take to answer
            output.write(source.read(100))
            time.sleep(1.3)
        super().copyfile(source, output)


@pytest.mark.parametrize("held", FIRST_LABELS)
@pytest.mark.parametrize("named", FIRST_LABELS)
@pytest.mark.parametrize("kind", [MNIST, TorchvisionData])
def test_the_sets_that_share_these_file_names_are_told_apart(kind, named, held, digits, tmp_path):
    train, test = digits
    write_mnist(tmp_path, Split(train.images, np.resize(FIRST_LABELS[held], len(train))), test)
    data = kind(root=tmp_path, name=named, download=False)
    if named == held:
        assert len(data.load()[0]) == len(train)
    else:
        with pytest.raises(ValueError, match=f"are those of {held}, not of {named}"):
            data.load()


def test_it_downloads_what_is_absent_over_a_slow_link(tmp_path, digits, monkeypatch):
    served = write_mnist(tmp_path / "mirror", *digits, packed=True)
    sums = [(path.name, hashlib.md5(path.read_bytes()).hexdigest()) for path in served.iterdir()]
    handler = functools.partial(SlowLink, directory=served)
    monkeypatch.setattr(published, "ANSWER_SECONDS", 1)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(datasets.MNIST, "resources", sums)
        train, _ = MNIST(tmp_path / "data").load()
        server.shutdown()
    np.testing.assert_array_equal(train.images, digits[0].images)
    assert len(MNIST(tmp_path / "data", download=False).load()[0]) == 60


def test_a_silent_mirror_ends_in_advice_and_leaves_nothing(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        mirror = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        monkeypatch.setattr(datasets.MNIST, "mirrors", [mirror])
        monkeypatch.setattr(published, "ANSWER_SECONDS", 0.1)
        with pytest.raises(FileNotFoundError, match=f"Put {FILES[0]}.*MNIST.raw.*embedded"):
            MNIST(tmp_path).load()
    assert not list(tmp_path.iterdir())


def test_the_validation_split_is_disjoint_and_blind_to_labels(tmp_path, digits):
    train, test = digits
    relabelled = Split(train.images, train.labels[::-1])
    first, second = (
        MNIST(write_mnist(tmp_path / name, split, test), val_size=15).splits
        for name, split in (("first", train), ("second", relabelled))
    )
    np.testing.assert_array_equal(first.val.images, second.val.images)
    assert len(first.val) == 15
    together = [image.tobytes() for split in first[:2] for image in split.images]
    assert sorted(together) == sorted(image.tobytes() for image in train.images)


def test_downloads_at_the_same_time_all_succeed(tmp_path, digits, monkeypatch):
    all_started = threading.Barrier(3)

    def fetch(staging, download):
        write_mnist(Path(staging, "MNIST/raw"), *digits)
        all_started.wait(60)

    monkeypatch.setattr(datasets, "MNIST", fetch)
    monkeypatch.setattr(socket, "setdefaulttimeout", lambda _: None)  # threads would share it
    with ThreadPoolExecutor(3) as pool:
        for train, _ in pool.map(lambda _: MNIST(tmp_path).load(), range(3)):
            np.testing.assert_array_equal(train.images, digits[0].images)
    assert [path.name for path in tmp_path.iterdir()] == ["MNIST"]
