"""`python -m render`, and the folder that it leaves."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from render.cli import main
from render.dataset import Meshes, load_meshes, render_dataset
from render.folder import DatasetFolder
from render.settings import Settings
from render.studio import Studio
from render.surfaces import prepare
from render.triangles import Material
from render.views import Light
from tests.helpers import REPOSITORY
from tests.meshes import TINY, shapenet_id, write, write_boxes, write_shapenet_model

COMMAND = [sys.executable, "-m", "render"]


def run(*arguments, **options):
    words = [*COMMAND, *map(str, arguments)]
    return subprocess.run(words, cwd=REPOSITORY, capture_output=True, text=True, **options)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_folder_holds_each_chair_evenly_and_no_rotation_twice(chairs_root):
    folder = DatasetFolder(chairs_root)
    manifest = json.loads(folder.manifest.read_text())
    assert (manifest["format_version"], manifest["origin"]) == (1, "built-in chairs")
    assert len(files_of(chairs_root)) == 8
    for split, views in ("train", 120), ("test", 20):
        images, labels = folder.map(split, "images"), folder.map(split, "labels")
        assert (images.shape, images.dtype) == ((10 * views, 32, 32), np.uint8)
        assert np.bincount(labels).tolist() == [views] * 10
        assert len(set(labels[:40])) > 7
        assert (images.max((1, 2)) == 255).all()
        assert (images.min((1, 2)) < 200).all()
    rotations = np.concatenate([folder.map(split, "rotations") for split in ("train", "test")])
    assert len(np.unique(rotations, axis=0)) == 1400
    assert np.asarray(Image.open(folder.sheet)).std() > 20


def test_a_stored_view_shows_its_labels_mesh_at_its_rotation(chairs_root):
    folder, chairs = DatasetFolder(chairs_root), list(load_meshes().named.values())
    studio = Studio(32)
    images, labels, rotations = (folder.map("test", k) for k in ("images", "labels", "rotations"))
    for place in range(0, 200, 40):
        surfaces = prepare(chairs[labels[place]], "y")
        alone = studio.shoot(surfaces, rotations[place : place + 1], [Light()])[0][0]
        assert abs(255 * alone - images[place]).mean() < 0.5


def test_after_a_kill_it_continues_to_the_same_bytes(tmp_path):
    flags = ["--meshes", write_boxes(tmp_path / "meshes", "a.obj", "b.ply"), "--size=16"]
    flags += ["--views=700", "--random_light", "--random_background", "--noise=.1", "--blur=1"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert run(*flags, "--out", whole, "--workers=2").returncode == 0

    progress = broken / "progress.part"
    words = [*COMMAND, *map(str, flags), "--out", str(broken), "--workers=1"]
    with subprocess.Popen(words, cwd=REPOSITORY, stderr=subprocess.PIPE) as process:
        while not (progress.exists() and progress.stat().st_size):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(SystemExit, match="another render is writing"):
                main(words[3:])
        finally:
            process.kill()
        process.communicate(timeout=60)  # the pipe closes only once the workers are gone too
    assert not [name for name in files_of(broken) if name.endswith(".npy") or "manifest" in name]

    continued = run(*flags, "--out", broken)
    assert " 0/1400" not in continued.stderr
    assert "1400/1400" in continued.stderr
    assert files_of(broken) == files_of(whole)


def test_shapenet_is_named_and_a_missing_texture_is_a_warning(tmp_path):
    for number in range(2):
        write_shapenet_model(tmp_path / "03001627", number)
    shutil.rmtree(tmp_path / "03001627" / shapenet_id(1) / "images")
    ids = f"{shapenet_id(1)},{shapenet_id(0)}"
    out = tmp_path / "my views"
    process = run("--meshes", tmp_path, "--ids", ids, "--out", out, "--views=7", "--up=-Z")
    assert process.returncode == 0, process.stderr
    assert process.stderr.startswith(f"warning: the mesh {shapenet_id(1)}")
    assert process.stdout.endswith(f"--data.root '{out}'\n")
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["origin"], manifest["settings"]["up"]) == ("ShapeNetCore.v2", "-z")
    assert ",".join(mesh["name"] for mesh in manifest["meshes"]) == ids


def test_one_material_takes_colour_away(tmp_path):
    chairs = load_meshes(count=2)
    black = {
        name: [replace(piece, material=Material((0, 0, 0, 1))) for piece in pieces]
        for name, pieces in chairs.named.items()
    }
    for name, meshes in ("painted", chairs), ("black", Meshes("test", black)):
        render_dataset(meshes, tmp_path / name, replace(TINY, one_material=True), workers=1)
    painted, black = (files_of(tmp_path / name) for name in ("painted", "black"))
    assert painted["train_images.npy"] == black["train_images.npy"]


def test_without_gl_it_gives_the_install_command_and_writes_nothing(tmp_path):
    no_driver = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    process = run("--out", tmp_path / "out", env=no_driver)
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    packages = process.stderr.split("apt-get install ")[1].strip()
    assert packages in (REPOSITORY / "docs/chairs.md").read_text()
    assert packages in (REPOSITORY / "tests/system-packages.sh").read_text()
    assert not (tmp_path / "out").exists()


def test_a_finished_data_set_is_left_alone(chairs_root, capsys):
    before, flags = files_of(chairs_root), [f"--out={chairs_root}", "--views=140", "--size=32"]
    main(flags)
    assert "already holds 120 training and 20 test views" in capsys.readouterr().out
    for other, message in ("--seed=1", "with --seed 0;"), ("--count=3", "with other meshes;"):
        with pytest.raises(SystemExit, match=message):
            main([*flags, other])
    assert files_of(chairs_root) == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out", "is a file"),
        ("out/thesis.tex", "already holds thesis.tex"),
        ("out/manifest.json", "not the manifest of a rendered data set"),
    ],
)
def test_an_out_that_holds_something_else_is_refused(tmp_path, name, message):
    mine = write(tmp_path / name, "{}")
    with pytest.raises(SystemExit, match=message):
        main([f"--out={tmp_path / 'out'}"])
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--views=1"], "--views must lie between 2 and"),
        (["--size=99999"], "--size must lie between"),
        (["--noise=nan"], "--noise must lie between"),
        (["--workers=0"], "--workers must be at least 1"),
        (["--views=1000000", "--size=1024"], r"needs 10,4\d\d,\d{3} MB"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(tmp_path, flags, message):
    with pytest.raises(SystemExit, match=message):
        main([f"--out={tmp_path / 'out'}", *flags])
    assert not (tmp_path / "out").exists()


def test_a_damaged_data_set_is_not_called_finished(chairs_root, tmp_path):
    folder = DatasetFolder(shutil.copytree(chairs_root, tmp_path / "copy"))
    os.truncate(folder.array("train", "images"), 5000)
    with pytest.raises(SystemExit, match="delete the folder"):
        main([f"--out={folder.path}", "--views=140", "--size=32"])


def test_shift_and_distance_move_a_mesh_as_far_as_they_say(tmp_path):
    meshes = load_meshes(write_boxes(tmp_path / "meshes", "a.obj", "b.ply"))
    areas, centres = {}, {}
    for name, flags in {"still": {}, "shift": {"shift": 0.1}, "far": {"distance": 0.2}}.items():
        render_dataset(meshes, tmp_path / name, Settings(70, 64, **flags), workers=1)
        covered = DatasetFolder(tmp_path / name).map("train", "images") < 250
        areas[name] = covered.sum((1, 2))
        centres[name] = (covered.sum(1) @ np.arange(64)) / areas[name] / 64
    moved, shrunk = centres["shift"] - centres["still"], areas["far"] / areas["still"]
    assert (moved.min(), moved.max()) == pytest.approx((-0.1, 0.1), abs=0.02)
    assert (shrunk.min(), shrunk.max()) == pytest.approx((1 / 1.2**2, 1), abs=0.06)


def test_a_set_from_before_a_flag_existed_is_the_same_set(chairs_root, tmp_path):
    folder = DatasetFolder(shutil.copytree(chairs_root, tmp_path / "earlier"))
    manifest = json.loads(folder.manifest.read_text())
    del manifest["settings"]["shift"]
    folder.manifest.write_text(json.dumps(manifest))
    assert not render_dataset(load_meshes(), folder.path, Settings(views=140, size=32))
    with pytest.raises(FileExistsError, match=r"--shift 0\.0"):
        render_dataset(load_meshes(), folder.path, Settings(views=140, size=32, shift=0.1))
