"""A further round shares its features and thumbnails with the earlier one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import uvl
from tests.folders import write_scenes
from tests.helpers import PIXELS, contents_of, sort

SHARED = "embeddings.npy", "thumbnails.bin", "thumbnails/0/7.jpeg", "seen.npz", "clusterer.npz"


@pytest.fixture
def first(tmp_path, monkeypatch):
    monkeypatch.setattr("uvl.report.browser.MOST_INLINE", 10)
    write_scenes(tmp_path / "images", [15, 15])
    sort(tmp_path / "images", tmp_path / "first", *PIXELS)
    return tmp_path / "first"


def again(first):
    sort(first.parent / "images", first.parent / "next", "--from", first)
    return first.parent / "next"


def test_an_unchanged_folder_copies_nothing_and_outlives_the_earlier_result(first):
    later = again(first)
    assert [name for name in SHARED if not (later / name).samefile(first / name)] == []
    shutil.rmtree(first)
    assert len(uvl.load(later).labels_) == 30


def test_a_changed_folder_leaves_the_earlier_result_as_it_was(first):
    before = contents_of(first)
    write_scenes(first.parent / "images", [1], first=99)
    assert len(np.load(again(first) / "embeddings.npy")) == 31
    assert contents_of(first) == before


def test_a_disk_without_links_gets_copies(first, monkeypatch):
    def refuse(*_):
        raise OSError("Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    later = again(first)
    assert all((later / name).read_bytes() == (first / name).read_bytes() for name in SHARED)
