"""The mixture of volumes: its geometry, its kernels against the plain forms, and whole runs."""

import math
import signal

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image, ImageDraw
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uvl
from datamodules.preparation import Preparation
from datamodules.sources import source_of
from lightning_modules.shared.posed import ENTRIES, ROTATIONS
from lightning_modules.volumes import (
    Volumes,
    ground,
    matching,
    poses,
    projection,
    shapes,
    viewpoints,
)
from lightning_modules.volumes.matching import Outline, silhouettes_of
from lightning_modules.volumes.population import is_missed
from lightning_modules.volumes.schedule import Schedule
from render.dataset import load_meshes, render_dataset
from render.folder import DatasetFolder
from render.rotation_error import median_error
from render.settings import Settings
from tests.helpers import REPOSITORY, clusters_of, results_of, rows_of, train
from tests.interruptions import assert_same_run, signal_flag
from tests.processes import as_torchrun, run, running, statuses
from tests.test_docs import run_snippets
from uvl.cli import predict

ONE = torch.ones(1)
SMALL = [
    "--config=volumes_shapenet", "--model.clusters=3", "--model.spare=2", "--data.size=32",
    "--trainer.accelerator=cpu",
]  # fmt: skip
BRIEF = [
    *SMALL, "--model.side=12", "--model.final_directions=30", "--model.schedule.directions=[9,20]",
    "--model.schedule.restart_interval=2", "--data.batch_size=16", "--data.shortest_epoch=0",
    "--data.train_size=128", "--trainer.max_steps=12", "--trainer.log_every_n_steps=1",
]  # fmt: skip


def densities(count, side):
    return torch.rand(count, side, side, side) * (projection.squared_radii(side, ONE) <= 1)


def ball(side, x, y, z, radius):
    line = projection.cell_centres(side, ONE)
    squares = (line[:, None, None] - z) ** 2 + (line[:, None] - y) ** 2 + (line - x) ** 2
    return (squares < radius**2).float()


def letter(side=64):
    drawn = torch.zeros(1, side, side)
    drawn[0, 16:48, 22:28] = drawn[0, 16:22, 22:44] = drawn[0, 30:35, 22:38] = 1
    return drawn


@pytest.mark.parametrize("perspective", [0, 0.4])
def test_a_point_is_seen_where_a_pinhole_camera_sees_it(perspective):
    point, rotation = torch.tensor([0.4, 0.2, -0.3]), poses.random_rotation(ONE)
    volume = ball(48, *point, radius=0.1)[None]
    view, fronts = projection.plain_depths(volume, rotation[None], torch.tensor(perspective))
    x, y, z = (rotation @ point).tolist()
    expected = torch.tensor([x, -y]) / (1 - perspective * z)
    torch.testing.assert_close(Outline.of(view).centre[0], expected, atol=0.02, rtol=0)
    assert fronts.flatten()[view.argmax()] == pytest.approx(z + 0.075, abs=0.03)


@pytest.mark.parametrize(
    ("count", "side", "perspective"), [(3, 9, 0), (19, 14, 0.45), (2, 12, -0.1)]
)
def test_the_fused_projection_and_its_gradient_are_the_plain_ones(count, side, perspective):
    cameras = poses.even_directions(7, ONE) @ poses.random_rotation(ONE)
    density, weights = densities(count, side), torch.randn(7, count, side, side)
    results = []
    for render in projection.fused_depths, projection.plain_depths:
        depths, fronts = render(
            leaf := density.clone().requires_grad_(), cameras, torch.tensor(perspective)
        )
        (depths * weights).sum().backward()
        results.append((depths, fronts * depths.clamp_max(1), leaf.grad * (density > 0)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("images", "layers"), [(1, 1), (16, 4), (37, 2)])
def test_the_fused_search_is_the_plain_one(images, layers):
    spectra = [Outline.of(torch.rand(count, layers, 20, 20) ** 4).spectra for count in (images, 5)]
    torch.testing.assert_close(matching.fused_overlaps(*spectra), matching.plain_overlaps(*spectra))


def test_an_outline_matches_itself_at_any_turn_place_and_size_and_not_its_mirror_image():
    view = letter()[None]
    moved = torch.nn.functional.pad(view.rot90(-1, (2, 3)), [0, 30, 22, 8])
    image, own, mirrored = map(Outline.of, (moved, view, view.flip(3)))
    assert matching.errors_by_turn(image, own, 360).argmin() == pytest.approx(90, abs=1)
    shares = [matching.plain_overlaps(image.spectra, other.spectra) for other in (own, mirrored)]
    assert shares[0] / image.energy == pytest.approx(1, abs=0.02)
    assert shares[1] / image.energy < 0.85
    turned = matching.turned(own.spectra, torch.tensor([math.pi / 2]))
    assert matching.upright_overlaps(image.spectra, turned) / image.energy == pytest.approx(
        1, abs=0.02
    )


def test_cameras_are_upright_unless_the_images_are_turned():
    images = torch.stack(
        [
            letter().roll(n % 5, 2) * letter().roll(n % 7, 1).clamp_min(0.1 * (n % 9))
            for n in range(40)
        ]
    )
    turned = Outline.of(images)
    assert viewpoints.are_upright(turned)
    assert not viewpoints.are_upright(
        turned._replace(spectra=matching.turned(turned.spectra, 2 * math.pi * torch.rand(40)))
    )


@pytest.mark.parametrize("level", [0.0, 0.55, 1.0])
def test_a_silhouette_does_not_depend_on_the_ground(level):
    images = torch.where(letter() > 0, 0.3, level)[:, None] + 0.01 * torch.randn(1, 3, 64, 64)
    seen, true = silhouettes_of(ground.plain_masks(images, 64)), letter()[:, ::2, ::2]
    assert seen[true > 0].min() > 0.7
    assert seen.sum() < 1.5 * true.sum()


def test_the_schedule_narrows_and_ends_with_no_spare_volume():
    schedule = Schedule()
    assert schedule.at(0) == (0.25, 1.2, 100, True, False)
    assert schedule.at(1) == pytest.approx((0.1, 0.5, 400, False, True))
    assert [schedule.spare_at(progress, 6) for progress in (0, 0.6, 0.7, 0.8, 1)] == [6, 6, 3, 0, 0]


@pytest.mark.parametrize(
    ("own_rise", "hosts_rise", "missed"), [(0.3, 0.1, False), (1.0, 0, True), (0.3, 0.6, True)]
)
def test_a_volume_is_missed_by_its_images_and_its_hosts_alone(own_rise, hosts_rise, missed):
    group = torch.arange(120) // 30  # displaced, their host's, and those of two other volumes
    errors = torch.full((120, 3), 9.0)
    rises = torch.tensor([own_rise, hosts_rise, 0.5, 0.5])
    errors[torch.arange(120), (group - 1).clamp_min(0)] = 0.1 * rises[group].exp()
    assert is_missed(errors, torch.full([120], 0.1), group == 0) is missed


def test_a_mesh_lies_where_its_density_does_and_faces_outward():
    mesh = trimesh.Trimesh(*shapes.surface(5 * ball(32, 0.3, -0.1, 0, radius=0.5))[:2])
    np.testing.assert_allclose(mesh.center_mass, [0.3, -0.1, 0], atol=0.02)
    assert mesh.volume == pytest.approx(4 / 3 * math.pi * 0.5**3, rel=0.25)


@pytest.mark.parametrize("setting", [{"clusters": 1}, {"spare": -1}, {"side": 4}])
def test_an_impossible_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"model.{next(iter(setting))}"):
        Volumes((1, 32, 32), **setting)


@pytest.mark.real_report
def test_it_finds_shapes_and_poses_from_any_side(tmp_path):
    meshes, data = load_meshes(count=3), DatasetFolder(tmp_path / "data")
    settings = Settings(280, 48, "so3", one_material=True, shift=0.05, distance=0.1)
    render_dataset(meshes, data.path, settings, workers=1)
    folder = tmp_path / "run"
    train(
        *SMALL, f"--data.root={data.path}", f"--run_dir={folder}", "--model.side=24",
        "--model.final_directions=500", "--model.schedule.directions=[60,200]", "--data.size=48",
        "--data.batch_size=128", "--data.shortest_epoch=16000", "--trainer.max_steps=250",
    )  # fmt: skip
    assert results_of(folder)["accuracy"] > 0.9
    assert results_of(folder)["rotation_error"]["median"] < 20

    assert all(trimesh.load(folder / f"shapes/{cluster}.ply").volume > 0.01 for cluster in range(3))
    posed = rows_of(folder / ROTATIONS)
    assert len(posed) == 3 * 280
    assert [int(row["cluster"]) for row in posed if row["split"] == "test"] == clusters_of(folder)
    assert (folder / "report.html").read_text().count('class="shape" src="data:image/webp') == 3
    assert any("turning" in tag for tag in EventAccumulator(str(folder)).Reload().Tags()["images"])

    (files := tmp_path / "files").mkdir()
    for place, image in enumerate(data.map("test", "images")):
        Image.fromarray(image).save(files / f"{place:03}.png")
    assert uvl.load(folder).sort(files).clusters.tolist() == clusters_of(folder)


def photograph_boxes(folder, faces_of, views):
    """Boxes of one outline on a mottled cloth. Returns each image's name, box and rotation."""
    folder.mkdir()
    random, taken = np.random.default_rng(0), []
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    for number in range(views * len(faces_of)):
        camera = poses.upright_directions(200, ONE)[random.integers(60, 170)].numpy()
        cloth = Image.fromarray(
            random.integers([20, 20, 110], [70, 70, 220], (6, 6, 3), np.uint8)
        ).resize((96, 96))
        for face, colour in enumerate(faces_of[box := number % len(faces_of)]):
            axis, side = face // 2, face % 2 * 2 - 1
            if side * camera[2, axis] > 0:
                x, y, _ = camera @ (np.insert(corners, axis, side, 1) * [24, 14, 10]).T
                ImageDraw.Draw(cloth).polygon(list(zip(48 + x, 48 - y, strict=True)), colour)
        cloth.save(folder / (name := f"{number:03}.png"))
        taken.append((name, box, camera))
    return taken


@pytest.mark.real_report
def test_it_tells_objects_of_one_outline_apart_on_a_cloth_and_poses_new_photographs(
    tmp_path, monkeypatch
):
    faces_of = (
        ["red", "yellow", "white", "orange", "red", "lime"],
        ["white", "white", "lime", "red", "red", "yellow"],
    )
    names, boxes, cameras = map(
        np.array, zip(*photograph_boxes(tmp_path / "more images", faces_of, 50), strict=True)
    )
    folder = tmp_path / "runs/objects"
    train(
        "--config=volumes_folder", f"--data.root={tmp_path}/more images", f"--run_dir={folder}",
        "--model.clusters=auto", "--model.most_clusters=4", "--model.side=14",
        "--model.ground_steps=80", "--model.final_directions=200", "--model.encoder_steps=100",
        "--model.schedule.directions=[40,60]", "--model.optimisation.learning_rate=0.3",
        "--trainer.max_steps=200", "--trainer.accelerator=cpu", "--trainer.limit_val_batches=0",
    )  # fmt: skip
    assert results_of(folder)["method_details"] == dict.fromkeys(
        ["colours", "learned_ground", "upright", "auto_clusters"], True
    )
    assert results_of(folder)["clusters"] == 2
    assert np.ptp(trimesh.load(folder / "shapes/0.ply").visual.vertex_colors, axis=0).max() > 100

    predict.main(
        [f"--run_dir={folder}", f"--images={tmp_path}/more images", f"--out={tmp_path}/new"]
    )
    rows = rows_of(tmp_path / "new/rotations.csv")
    assert [row["path"] for row in rows] == names.tolist()
    clusters = np.array([int(row["cluster"]) for row in rows])
    rotations = np.array([[float(row[entry]) for entry in ENTRIES] for row in rows]).reshape(
        -1, 3, 3
    )
    assert abs((clusters == boxes).mean() - 0.5) > 0.45
    assert median_error(clusters, rotations, boxes, cameras, [np.eye(3)[None]] * 2) < 20
    for report in folder / "report.html", tmp_path / "new/report.html":
        assert 'class="rendering"' in report.read_text()

    monkeypatch.chdir(tmp_path)
    assert run_snippets(REPOSITORY / "docs/volumes.md")["picture"].shape == (3, 128, 128)
    volumes = Volumes.load_from_checkpoint(folder / "checkpoints/last.ckpt", use_encoder=True)
    pixels = np.stack(
        [Image.open(tmp_path / "more images" / name).resize((64, 64)) for name in names]
    ).transpose(0, 3, 1, 2)
    assert (volumes.estimate_poses(pixels).clusters.numpy() == clusters).mean() > 0.95
    top = volumes.draw(int(clusters[0]), volumes.rotation_at(int(clusters[0]), 0, 90))
    assert top[:, 32, 32].argmax() == 1  # the first box is green above
    assert volumes.estimate_poses(pixels).warning is None
    clutter = torch.nn.functional.interpolate(torch.rand(20, 3, 8, 8), 64)
    assert "explain only" in volumes.estimate_poses(clutter).warning


def test_a_padded_photograph_keeps_its_proportions():
    wide = np.zeros((40, 80, 3), np.uint8)
    wide[10:30, 30:50] = 255
    [pixels] = source_of([wide]).read(Preparation((3, 32, 32), pad=True), progress=False)
    assert np.ptp((pixels[0] > 127).nonzero(), axis=1).tolist() == [7, 7]


def test_two_devices_continue_to_the_same_volumes(chairs_root, tmp_path):
    flags = [*BRIEF, f"--data.root={chairs_root}", "--trainer.devices=2", "--ckpt_path=last"]
    flags += "--model.ground=learned", "--model.ground_steps=2", "--model.encoder_steps=2"
    flags += "--model.appearance.side=4", "--model.upright=auto"
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    run([*flags, "--run_dir", unbroken], as_torchrun(2))
    with running([*flags, "--run_dir", broken, signal_flag("SIGTERM", 8)], as_torchrun(2)) as ranks:
        assert statuses(ranks) == [128 + signal.SIGTERM] * 2
    run([*flags, "--run_dir", broken], as_torchrun(2))
    assert_same_run(broken, unbroken)
