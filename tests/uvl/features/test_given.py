"""A user's own features reach the images that they belong to."""

import os
from pathlib import Path

import numpy as np
import pytest

import uvl
from tests.folders import scene

# As strings, "a-b/" and "a b/" come before "a/". As Paths they come after it.
NAMES = [f"{folder}/{number}.png" for folder in ("a", "a b", "a-b") for number in range(4)]
ROWS = np.random.default_rng(0).normal(size=(len(NAMES), 5)).astype(np.float32)


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(NAMES):
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        scene(0, seed).save(Path("images", name))
    return Path("images")


@pytest.mark.parametrize("start", ["", "images/", "./images/", "{}/images/"])
def test_rows_follow_their_paths(images, start):
    paths = [start.format(os.getcwd()) + name for name in NAMES]  # noqa: PTH109
    np.savez("own.npz", paths=paths, embeddings=ROWS)
    sorter = uvl.Sorter(2)
    features = sorter.fit_transform(images, embeddings="own.npz")
    order = [NAMES.index(path.relative_to(images).as_posix()) for path in sorter.paths_]
    assert np.array_equal(features, ROWS[order])


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        (ROWS, "one order as strings and in another as Paths"),
        ({"paths": NAMES[1:], "embeddings": ROWS[1:]}, "no row for 1 of the images, such as 'a/0"),
        ({"paths": NAMES[1:], "embeddings": ROWS}, "11 paths, but 12 rows"),
        ({"paths": [NAMES[1], *NAMES[1:]], "embeddings": ROWS}, "'a/1.png' twice"),
        ({"arr_0": ROWS}, "must hold `paths` and `embeddings`"),
    ],
)
def test_rows_that_could_be_other_images_are_refused(images, embeddings, message):
    with pytest.raises(ValueError, match=message):
        uvl.Sorter(2).fit(images, embeddings=embeddings)


def test_a_pickle_is_not_opened(images):
    np.savez("own.npz", paths=list(map(Path, NAMES)), embeddings=ROWS)
    with pytest.raises(ValueError, match=r"plain numbers and strings.*str\(path\)"):
        uvl.Sorter(2).fit(images, embeddings="own.npz")
