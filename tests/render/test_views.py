"""What the pictures show. Every test here really renders."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from render import surfaces as preparation
from render.chairs import built_in_chairs
from render.reading import read_mesh
from render.settings import Settings
from render.sources import MeshFile
from render.studio import Studio
from render.surfaces import prepare
from render.triangles import PLAIN, Material, Triangles
from render.views import DISTANCE, FIELD_OF_VIEW, Light, add_effects, draw_rotations
from tests.meshes import FRONT, SQUARE, write, write_shapenet_model

SIZE = 32
AHEAD, BEHIND = np.eye(3), np.diag([-1.0, 1, -1])
ABOVE, BELOW = (11, 16), (20, 16)  # pixels inside the square's halves
ANY = draw_rotations("so3", 70, np.random.default_rng(0))  # more than one frame holds


@pytest.fixture(scope="module")
def studio():
    return Studio(SIZE)


def shoot(studio, pieces, rotations, up="y"):
    return studio.shoot(prepare(pieces, up), np.array(rotations), [Light()] * len(rotations))


def read(path, folder=None):
    return read_mesh("test", MeshFile(path, folder or path.parent, path.parent))


def lit(albedo, light=Light()):
    """The grey of a matt face that looks at the camera."""
    cosine = light.direction[2] / np.linalg.norm(light.direction)
    return pytest.approx(
        (albedo * (light.ambient + light.strength * cosine)) ** (1 / 2.2), abs=0.01
    )


@pytest.mark.parametrize(("version", "mode"), [(2, "RGB"), (1, "LA"), (2, "P"), (2, "L")])
def test_each_side_of_a_doubled_face_shows_its_own_material(studio, tmp_path, version, mode):
    pieces = read(write_shapenet_model(tmp_path, 0, version, mode), tmp_path)
    front, back = shoot(studio, pieces, [AHEAD, BEHIND])[0]
    assert (front[ABOVE], front[BELOW], front[0, 0]) == (0, lit(1), 1)
    assert back[11:21, 11:21].ravel().tolist() == [lit(0.1)] * 100


def test_a_face_shows_from_behind_and_a_texture_without_coordinates_is_dropped(studio, tmp_path):
    mesh = write_shapenet_model(tmp_path, 0)
    mesh.write_text(f"mtllib {mesh.stem}.mtl\n{SQUARE}usemtl front\nf 1 2 3 4\n")
    mesh.with_suffix(".mtl").write_text("newmtl front\nKd .5 .5 .5\nmap_Kd ../images/texture0.png")
    views = shoot(studio, read(mesh, tmp_path), [AHEAD, BEHIND])[0]
    assert [view[ABOVE] for view in views] == [lit(0.5)] * 2


def test_colours_turn_grey_by_their_luma_and_glass_lets_the_ground_through(studio, tmp_path):
    mesh = write(tmp_path / "a.obj", f"mtllib a.mtl\n{SQUARE}usemtl a\n{FRONT}")
    greys = []
    for material in "Kd 1 0 0", "Kd 0 1 0", "Kd 0 0 0\nd 0.25":
        write(tmp_path / "a.mtl", f"newmtl a\n{material}\n")
        greys.append(shoot(studio, read(mesh), [AHEAD])[0][0][ABOVE])
    assert greys == [lit(0.299**2.2), lit(0.587**2.2), pytest.approx(0.75, abs=0.01)]


@pytest.mark.parametrize(
    "name", ["vertex.ply", "face.ply", "vertex.glb", "material.glb", "both.glb"]
)
def test_colours_are_read_from_other_formats(studio, tmp_path, name):
    box, colour = trimesh.creation.box(), [51, 51, 51, 255]
    if name.startswith("material"):
        material = trimesh.visual.material.PBRMaterial(baseColorFactor=colour)
        box.visual = trimesh.visual.TextureVisuals(material=material)
    elif name.startswith("both"):
        box.visual = trimesh.visual.TextureVisuals(material=trimesh.visual.material.PBRMaterial())
        box.visual.vertex_attributes["color"] = np.uint8([colour] * 8)
    else:
        setattr(box.visual, f"{name.split('.')[0]}_colors", colour)
    box.export(tmp_path / name)
    assert shoot(studio, read(tmp_path / name), [AHEAD])[0][0][ABOVE] == lit(0.2)


def test_winding_and_doubling_change_no_picture(studio):
    ball = trimesh.creation.icosphere(2).triangles * [1, 0.6, 0.8]
    mixed = np.where(np.arange(len(ball))[:, None, None] % 3, ball, ball[:, ::-1])
    clean = shoot(studio, [Triangles(ball, PLAIN)], ANY[:8])[0]
    for corners in ball[:, ::-1], mixed, np.concatenate([ball, ball[:, ::-1], ball]):
        views = shoot(studio, [Triangles(corners, PLAIN)], ANY[:8])[0]
        np.testing.assert_allclose(views, clean, atol=0.01)


def test_leaving_out_the_insides_of_closed_shells_changes_no_picture(studio, monkeypatch):
    chair = built_in_chairs()["office"]
    fast, faces = shoot(studio, chair, ANY)[0], len(prepare(chair, "y")[0].faces)
    monkeypatch.setattr(preparation, "_on_closed_shells", lambda points, _, glass: glass & False)
    assert len(prepare(chair, "y")[0].faces) > faces
    assert (abs(shoot(studio, chair, ANY)[0] - fast) > 0.01).mean() < 1e-3


def test_a_view_is_the_pinhole_picture_of_its_rotation(studio):
    def ball(radius, centre, albedo):
        corners = trimesh.creation.icosphere(2, radius).triangles + centre
        return Triangles(corners, Material((0, 0, 0, albedo)))

    centre = np.array([0.5, -0.3, 0.4])
    pieces = [
        ball(1, 0, 0.0),
        ball(0.12, centre, 1.0),
    ]  # the first is invisible, and sets the scale
    darkness = 1 - shoot(studio, pieces, ANY)[0]
    x, y, z = (ANY @ centre).T
    expected = SIZE / 2 * (1 + np.stack([-y, x]) / (DISTANCE - z) / np.tan(FIELD_OF_VIEW / 2))
    found = [(darkness * (place + 0.5)).sum((1, 2)) for place in np.indices((SIZE, SIZE))]
    np.testing.assert_allclose(found / darkness.sum((1, 2)), expected, atol=0.25)


def test_no_rotation_clips_a_mesh_of_any_size_or_place(studio):
    rod = trimesh.creation.box([900, 60, 60]).triangles + 5000
    coverage = shoot(studio, [Triangles(rod, PLAIN)], ANY)[1]
    assert coverage[:, [0, -1]].max() < 1
    assert coverage[:, :, [0, -1]].max() < 1
    assert coverage.max(0).any(0).sum() >= SIZE - 2  # and it does fill the picture


@pytest.mark.parametrize("up", ["x", "z", "-z", "-y"])
def test_up_names_the_axis_that_ends_upright(studio, up):
    cone = trimesh.creation.cone(0.5, 2).triangles  # its tip is towards +z
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    turned = cone @ Rotation.align_vectors([axis], [[0, 0, 1]])[0].as_matrix().T
    widths = shoot(studio, [Triangles(turned, PLAIN)], [AHEAD], up)[1][0].sum(1)
    assert 0 < widths[8] < widths[16] < widths[24]


def test_each_view_has_its_own_light(studio, tmp_path):
    square = prepare(read(write(tmp_path / "a.obj", SQUARE + "f 1 2 3 4\n")), "y")
    random = np.random.default_rng(0)
    lights = [Light.draw(random) for _ in range(5)]
    views = studio.shoot(square, np.array([AHEAD] * 5), lights)[0]
    assert [view[ABOVE] for view in views] == [lit(PLAIN.colour[0], light) for light in lights]


def test_the_built_in_chairs_differ_in_outline(studio):
    turned = draw_rotations("orbit", 8, np.random.default_rng(0))
    masks = [shoot(studio, chair, turned)[1] for chair in built_in_chairs().values()]
    overlaps = [[np.minimum(a, b).sum() / np.maximum(a, b).sum() for a in masks] for b in masks]
    assert len(masks) == 10
    assert np.triu(overlaps, 1).max() < 0.6


def test_orbit_keeps_meshes_upright_and_so3_is_uniform():
    orbit, so3 = (draw_rotations(kind, 5000, np.random.default_rng(0)) for kind in ("orbit", "so3"))
    np.testing.assert_allclose(orbit[:, 0, 1], 0, atol=1e-12)
    elevations = np.degrees(np.arcsin(orbit[:, 2, 1]))  # the mesh's top leans to the camera
    assert (elevations.min(), elevations.max()) == pytest.approx((-30, 60), abs=0.2)
    np.testing.assert_allclose(orbit[:, 0].mean(0), 0, atol=0.04)
    np.testing.assert_allclose(so3.mean(0), 0, atol=0.04)
    np.testing.assert_allclose((so3**2).mean(0), 1 / 3, atol=0.02)


def test_half_an_orbit_shows_the_front_for_training_and_the_back_for_the_test():
    for split, sign in ("train", 1), ("test", -1):
        turned = draw_rotations("half_orbit", 500, np.random.default_rng(0), split)
        assert (sign * turned[:, 2, 2] > 0).all()
        assert np.ptp(turned[:, 0, 2]) > 1.99


def test_backgrounds_blur_and_noise(studio):
    grey, coverage = shoot(studio, built_in_chairs()["club"], ANY)

    def developed(**options):
        settings = replace(Settings(size=SIZE), **options)
        return add_effects(grey, coverage, settings, np.random.default_rng(0)) / 255

    plain, clouded, inside = developed(), developed(random_background=True), coverage == 1
    assert (plain[coverage == 0] == 1).all()
    assert (clouded[inside] == plain[inside]).all()
    assert clouded[:, 0, 0].std() > 0.1
    assert (developed(noise=0.05) - plain)[inside].std() == pytest.approx(0.05, rel=0.05)
    assert (np.diff(developed(blur=2)) ** 2).mean() < 0.6 * (np.diff(plain) ** 2).mean()
