"""Which files of a folder are listed, skipped with a reason, or passed over."""

import pytest

from datamodules.files.listing import list_images
from datamodules.sources import source_of

pytestmark = pytest.mark.filterwarnings("error")
TREE = [
    "#1/f.png",
    "a.png",
    "b.jpg",
    "raw/c.png",
    "raw/old/d.jpg",
    "sub/e\u0301.png",
    "sub/raw/e.png",
]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    ("patterns", "excluded"),
    [
        (["raw"], "raw/c.png raw/old/d.jpg sub/raw/e.png"),
        ("raw/", "raw/c.png raw/old/d.jpg sub/raw/e.png"),
        (["./raw"], "raw/c.png raw/old/d.jpg"),
        (["/raw"], "raw/c.png raw/old/d.jpg"),
        ([".\\raw\\old\\"], "raw/old/d.jpg"),
        (["{root}/sub/raw"], "sub/raw/e.png"),
        (["raw/*.png"], "raw/c.png"),
        (["raw/**/*.jpg"], "raw/old/d.jpg"),
        (["b.jpg", "*.jpg"], "b.jpg raw/old/d.jpg"),
        (["*.jpg", "!b.jpg"], "raw/old/d.jpg"),
        (["#1", "\u00e9.png"], "#1/f.png sub/e\u0301.png"),
    ],
)
def test_patterns_exclude_as_in_a_gitignore(patterns, excluded, tmp_path):
    if isinstance(patterns, list):
        patterns = [pattern.format(root=tmp_path) for pattern in patterns]
    source = source_of(touch(tmp_path, *TREE), exclude=patterns)
    assert (sorted(set(TREE) - set(source.names)), source.skipped) == (excluded.split(), [])


@pytest.mark.parametrize("pattern", ["rwa", "a.png/", "old/d.jpg", "./", "/"])
def test_a_pattern_that_matches_nothing_is_named(pattern, tmp_path):
    with pytest.warns(UserWarning, match=f"'{pattern}' excludes nothing"):
        assert list_images(touch(tmp_path, *TREE), exclude=[pattern]).names == TREE


def test_patterns_that_cannot_be_meant_get_a_message(tmp_path):
    with pytest.raises(FileNotFoundError, match="that are not excluded"):
        list_images(touch(tmp_path, *TREE), exclude=["*"])
    with pytest.raises(ValueError, match="is empty"):
        list_images(tmp_path, exclude=[""])
    with pytest.warns(UserWarning, match="not a folder"):
        source_of([tmp_path / "a.png"], exclude=["a.png"])


def test_bins_and_snapshots_are_passed_over_and_videos_are_skipped(tmp_path):
    bins = "#recycle", "#snapshot/monday", "@Recycle", "sub/@Recently-Snapshot/monday", "~snapshot"
    images, videos = ["recycle/a.png", "trash/a.png"], ["a.MOV", "trash/b.mp4"]
    touch(tmp_path, *images, *videos, *(f"{folder}/a.png" for folder in bins))
    names, skipped = list_images(tmp_path)
    assert (names, [name for name, reason in skipped if "video" in reason]) == (images, videos)


def test_hidden_and_system_files_are_passed_over(tmp_path):
    images = ["a.png", "deep/er/é 猫, 'x'.JPG"]
    others = [
        ".b.png",
        "._a.png",
        ".ipynb_checkpoints/a.png",
        "__MACOSX/a.png",
        "Thumbs.db",
        "a.txt",
    ]
    touch(tmp_path, *images, *others)
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == (images, [])


@pytest.mark.parametrize(
    "marks",
    [
        "results.json clusterer.npz",
        "clusters.csv embeddings.npy skipped.csv",
        "config.yaml checkpoints/last.ckpt",
        ".unfinished/lock",
        ".unfinished-x1/clusters.csv",
    ],
)
def test_a_result_of_ours_is_passed_over(marks, tmp_path):
    touch(tmp_path, "mine/clusters/a.png", "mine/results.json", "out/clusters/3/a.png")
    touch(tmp_path, *(f"out/{mark}" for mark in marks.split()))
    assert list_images(tmp_path) == (["mine/clusters/a.png"], [])
    assert list_images(tmp_path / "out/clusters/3").names == ["a.png"]
    touch(tmp_path, "out/mine/b.png")
    assert [name for name, _ in list_images(tmp_path).skipped] == ["out"]
    assert list_images(tmp_path / "out").names == ["mine/b.png"]
