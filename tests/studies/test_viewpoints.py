"""The study of viewpoints, and its measure of rotations."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from render.rotation_error import DEPTH_REVERSED, aligned_errors
from render.surfaces import prepare
from render.symmetries import symmetries
from render.triangles import PLAIN, Triangles
from studies.viewpoints.choices import METHODS
from tests.helpers import contents_of, rows_of
from tests.meshes import write_boxes
from tests.studies.test_sweep import rows_in, study, train_in_this_process

NO_SYMMETRY, MIRROR = np.eye(3)[None], np.stack([np.eye(3), np.diag([-1.0, 1, 1])])


def off_by(degrees, count=200):
    axes = Rotation.random(count, 1).apply([1, 0, 0])
    return Rotation.from_rotvec(degrees * axes, degrees=True).as_matrix()


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_known_error_is_found_whatever_the_shapes_own_axes(mirrored):
    true, axes = Rotation.random(200, 0).as_matrix(), Rotation.random(None, 5).as_matrix()
    found = off_by(7) @ (DEPTH_REVERSED @ true @ -axes if mirrored else true @ axes)
    assert np.median(aligned_errors(found, true, NO_SYMMETRY)) == pytest.approx(7, abs=0.5)


def test_only_a_symmetry_that_the_mesh_has_is_forgiven():
    true = Rotation.random(200, 0).as_matrix()
    found = true.copy()
    found[::3] = DEPTH_REVERSED @ true[::3] @ MIRROR[1]
    assert aligned_errors(found, true, MIRROR).max() < 0.01
    assert np.median(aligned_errors(found, true, NO_SYMMETRY)[::3]) > 60
    assert np.median(aligned_errors(Rotation.random(200, 9).as_matrix(), true, MIRROR)) > 60


@pytest.mark.parametrize(("knob", "count"), [(None, 8), ([0, 0.6, 0.5], 2), ([0.5, 0.6, 0.5], 1)])
def test_symmetries_come_from_the_surface(knob, count):
    corners = trimesh.creation.box([1, 1.7, 0.6]).triangles
    if knob:
        corners = np.concatenate([corners, trimesh.creation.box([0.6] * 3).triangles + knob])
    turned = corners @ Rotation.random(None, 2).as_matrix()
    assert len(symmetries(prepare([Triangles(turned, PLAIN)], "y"))) == count


def test_it_renders_trains_and_tabulates_and_a_second_time_only_tabulates(tmp_path, monkeypatch):
    started = train_in_this_process(monkeypatch)
    meshes, out = write_boxes(tmp_path / "meshes", "a.obj", "b.ply"), tmp_path / "out"
    words = [
        "viewpoints", "--out", out, "--meshes", meshes, "--views", 70, "--seeds", 0,
        "--rotations", "half_orbit", "--methods", "kmeans", "volumes", "--trainer.max_steps=2",
        "--data.batch_size=16",
    ]  # fmt: skip
    assert study(*words) is None
    header, _, kmeans, volumes = rows_in(out / "viewpoints.md")
    kmeans, volumes = (dict(zip(header, row, strict=True)) for row in (kmeans, volumes))
    assert (kmeans["method"], kmeans["rotation's error"]) == ("kmeans", "")
    assert 0 < float(volumes["rotation's error"]) <= 180
    row = rows_of(out / "viewpoints.csv")[0]
    assert (row["assignment"], row["clusters"]) == ("matched", "2")
    assert kmeans["k-NN probe"] == f"{float(row['supervised_knn_accuracy']):.4f}"
    assert (out / "viewpoints.png").stat().st_size > 10_000

    data = contents_of(out / "data")
    assert study(*words) is None
    assert (len(started), contents_of(out / "data")) == (2, data)


def test_every_method_has_a_plan_and_nothing_is_rendered_for_it(tmp_path, capsys):
    words = "--views", 35, "--rotations", "so3", "--seeds", 0, "--dry_run"
    assert study("viewpoints", "--out", tmp_path / "out", *words) is None
    assert capsys.readouterr().out.count("python train.py") == len(METHODS)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--views", 1], "--views must"), (["--views", 9, 9], "twice"), (["--data.root=x"], "varies")],
)
def test_a_mistake_is_named(words, cause, tmp_path):
    assert cause in study("viewpoints", "--out", tmp_path, *words)
