"""Both sides of a split have the same classes, give nothing away, and stay as they were."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets import ImageFolder

import uvl
from tests.folders import scene, write_scenes
from tests.helpers import PIXELS, exported_by, rows_of, sides_of, sort, write_answers


def parted(out, group_of):
    """The groups that lie on both sides."""
    sides = defaultdict(set)
    for path, side in sides_of(out).items():
        sides[group_of(path)].add(side)
    return {group for group in sides if len(sides[group]) > 1}


def write_shots(folder, names):
    folder.mkdir()
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        scene(seed, seed).save(folder / name)
    return folder


def test_a_class_of_one_image_is_left_out_and_named(tmp_path, capsys):
    kinds = write_scenes(tmp_path / "images", [10, 1, 10, 2])
    answers = {path: ("dress", "hat", "pants", "shoes")[kind] for path, kind in kinds.items()}
    flags = "--answers", write_answers(tmp_path / "a.csv", answers), "--split=0.2", "--files=link"
    sort(tmp_path / "images", tmp_path / "out", *PIXELS, *flags)
    for side in "train", "val":
        assert ImageFolder(tmp_path / "out/classes" / side).classes == ["dress", "pants", "shoes"]
    left_out = rows_of(tmp_path / "out/exports/left_out.csv")
    assert left_out == [{"path": "000-1.png", "reason": "class too small"}]
    assert "too small to split: 'hat'" in capsys.readouterr().out


@pytest.mark.parametrize(("clips", "frames"), [(8, 8), (4, 40), (5, 8)])
def test_no_clip_is_parted(clips, frames, tmp_path):
    """The fifth of five clips is a class of its own."""
    (images := tmp_path / "images").mkdir()
    answers = {}
    for clip, frame in np.ndindex(clips, frames):
        shot = scene(clip, 0, side=96)
        shot.paste(scene(9, clip, side=12), (4 + 70 * frame // frames, 40))
        shot.save(images / (name := f"{clip}_{frame}.png"))
        answers[name] = "c" if (clip, clips) == (4, 5) else "ab"[clip % 2]
    flags = "--answers", write_answers(tmp_path / "a.csv", answers), "--split=0.2", "--keep_all"
    sort(images, tmp_path / "out", *PIXELS, *flags)
    assert parted(tmp_path / "out", lambda path: path[0]) == set()
    assert parted(tmp_path / "out", answers.get) == {"a", "b"}
    assert len(sides_of(tmp_path / "out")) == clips // 2 * 2 * frames


@pytest.mark.parametrize(
    "layout", ["{camera}/{label}{shot}", "{label}/{camera}/{shot}", "all/{camera}/{label}/{shot}"]
)
def test_each_folder_stays_on_one_side(layout, tmp_path):
    shots = [
        (f"camera{n}", label, shot) for n in range(5) for label in ("cat", "dog") for shot in "12"
    ]
    of_path = {
        layout.format(camera=c, label=name, shot=s) + ".png": (c, name) for c, name, s in shots
    }
    answers = write_answers(tmp_path / "a.csv", {path: f"{of_path[path][1]}s" for path in of_path})
    flags = "--answers", answers, "--split=0.2", "--split_by=folder"
    sort(write_shots(tmp_path / "images", of_path), tmp_path / "out", *PIXELS, *flags)
    assert parted(tmp_path / "out", lambda path: of_path[path][0]) == set()
    assert Counter(sides_of(tmp_path / "out").values()) == {"train": 16, "val": 4}


def test_of_uneven_folders_the_one_nearest_to_the_share_is_taken(tmp_path):
    sizes = {"a": 14, "b": 12, "c": 9, "d": 3, "e": 2}
    names = [f"{folder}/{n}.png" for folder, size in sizes.items() for n in range(size)]
    answers = write_answers(tmp_path / "a.csv", dict.fromkeys(names, "all"))
    flags = "--answers", answers, "--split=0.22", "--split_by=folder"
    sort(write_shots(tmp_path / "images", names), tmp_path / "out", *PIXELS, *flags)
    assert {path[0] for path, side in sides_of(tmp_path / "out").items() if side == "val"} == {"c"}


def test_folders_that_are_only_classes_cannot_be_kept_on_one_side(tmp_path):
    images = write_shots(
        tmp_path / "images", [f"{name}/{n}.png" for name in "ab" for n in range(6)]
    )
    with pytest.raises(SystemExit, match="needs two subfolders or more"):
        sort(
            images,
            tmp_path / "out",
            *PIXELS,
            "--labels=folders",
            "--split=0.2",
            "--split_by=folder",
        )
    assert not (tmp_path / "out").exists()


def test_an_image_keeps_its_side_through_corrections_new_images_and_an_absence(tmp_path):
    kinds = write_scenes(images := tmp_path / "images", [20, 20])
    answers = write_answers(tmp_path / "a.csv", {path: "ab"[kind] for path, kind in kinds.items()})
    sort(images, tmp_path / "1", *PIXELS, "--answers", answers, "--split=0.2")
    first = sides_of(tmp_path / "1")
    val = [path for path in first if first[path] == "val" and not kinds[path]]
    (images / val[0]).rename(tmp_path / "away.png")
    new = {path: "ab"[kind] for path, kind in write_scenes(images, [15, 15], first=100).items()}
    write_answers(answers, new | {val[1]: "b"})
    sort(images, tmp_path / "2", "--from", tmp_path / "1", "--answers", answers)
    assert list(sides_of(tmp_path / "2").values()).count("val") == 14
    (tmp_path / "away.png").rename(images / val[0])
    sort(images, tmp_path / "3", "--from", tmp_path / "2", "--split=0.2")
    assert sides_of(tmp_path / "3") == first | sides_of(tmp_path / "2")
    sort(images, tmp_path / "4", "--from", tmp_path / "3", "--split=0.4")
    assert list(sides_of(tmp_path / "4").values()).count("val") == 28
    uvl.load(tmp_path / "4").rename({"a": "b"}).save(tmp_path / "5", split=0.4)
    assert sides_of(tmp_path / "5") == sides_of(tmp_path / "4")


def test_a_validation_image_that_turns_out_to_be_near_a_training_one_is_left_out(tmp_path):
    names = [f"camera{n}/{shot}.png" for n in range(5) for shot in range(4)]
    images = write_shots(tmp_path / "images", names)
    answers = write_answers(tmp_path / "a.csv", dict.fromkeys(names, "all"))
    sort(images, tmp_path / "1", *PIXELS, "--answers", answers, "--split=0.2", "--split_by=folder")
    path_on = {side: path for path, side in sides_of(tmp_path / "1").items()}
    moved = path_on["train"].replace(".png", "-moved.png")
    (images / path_on["val"]).rename(images / moved)
    sort(images, tmp_path / "2", "--from", tmp_path / "1")
    left_out = rows_of(tmp_path / "2/exports/left_out.csv")
    assert left_out == [{"path": moved, "reason": "like one in train"}]


@pytest.mark.parametrize("seed", range(3))
def test_tight_classes_are_no_clips_and_a_sorter_keeps_its_sides(seed, tmp_path):
    generator = np.random.default_rng(seed)
    kinds = np.repeat(np.arange(4), generator.integers(10, 60, 4))
    features = generator.normal(size=(4, 32))[kinds] + generator.normal(0, 0.1, (len(kinds), 32))
    sorter = (
        uvl.Sorter(4).fit(features).teach({row: "abcd"[kind] for row, kind in enumerate(kinds)})
    )
    sorter.save(tmp_path / "1", split=0.3)
    val = Counter(
        row["label"] for row in exported_by(tmp_path / "1").values() if row["split"] == "val"
    )
    assert val == {"abcd"[kind]: round(0.3 * size) for kind, size in enumerate(np.bincount(kinds))}
    sorter.rename({"a": "b"}).teach(dict.fromkeys(range(8), "c")).save(tmp_path / "2", split=0.3)
    assert sides_of(tmp_path / "2") == sides_of(tmp_path / "1")


def test_a_black_frame_in_every_folder_does_not_join_the_folders(tmp_path):
    names = [f"camera{n}/{shot}.png" for n in range(5) for shot in range(4)]
    images = write_shots(tmp_path / "images", names)
    for camera in images.iterdir():
        Image.new("RGB", (64, 64)).save(camera / "night.png")
    answers = write_answers(tmp_path / "a.csv", dict.fromkeys(names, "all"))
    sort(images, tmp_path / "out", *PIXELS, "--answers", answers, "--split=.2", "--split_by=folder")
    assert Counter(sides_of(tmp_path / "out").values()) == {"train": 16, "val": 4}


def test_a_selection_does_not_turn_tight_classes_into_clips(tmp_path):
    kinds = write_scenes(tmp_path / "images", [20, 20, 20])
    answers = write_answers(tmp_path / "a.csv", {path: "abc"[kind] for path, kind in kinds.items()})
    flags = "--answers", answers, "--split=0.2", "--select=15"
    sort(tmp_path / "images", tmp_path / "out", *PIXELS, *flags)
    assert len(sides_of(tmp_path / "out")) == 15
    assert parted(tmp_path / "out", kinds.get) == {0, 1, 2}
