"""What `--meshes` takes, and what it refuses."""

import codecs
import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

from render.cli import main
from render.dataset import load_meshes
from render.reading import TextureWarning
from render.sources import LeftOutWarning
from render.surfaces import fingerprint
from tests.meshes import FRONT, SQUARE, shapenet_id, write, write_boxes, write_shapenet_model


def fingerprints(meshes):
    return {name: fingerprint(pieces) for name, pieces in meshes.named.items()}


def zipped(folder):
    shutil.make_archive(folder, "zip", folder.parent, folder.name)
    shutil.rmtree(folder)
    return folder.with_suffix(".zip")


@pytest.fixture
def shapenet(tmp_path, request):
    """Twelve chairs, one model with no mesh, and a table."""
    root, version = tmp_path / "ShapeNetCore", getattr(request, "param", 2)
    for number in range(12):
        write_shapenet_model(root / "03001627", number, version)
    write_shapenet_model(root / "03001627", 12, version).unlink()
    write_shapenet_model(root / "04379243", 13, version)
    return root


@pytest.mark.parametrize(("shapenet", "version"), [(1, 1), (2, 2)], indirect=["shapenet"])
def test_shapenet_gives_the_same_ten_chairs_however_it_is_packed(shapenet, version):
    whole = load_meshes(shapenet)
    assert (whole.origin, whole.shapenet) == (f"ShapeNetCore.v{version}", True)
    assert len(whole.named) == 10
    assert set(whole.named) < {shapenet_id(number) for number in range(12)}
    assert set(load_meshes(shapenet, seed=1).named) != set(whole.named)

    all_zipped = shutil.make_archive(shapenet, "zip", shapenet.parent, shapenet.name)
    assert fingerprints(load_meshes(shapenet / "03001627")) == fingerprints(whole)
    for packed in shapenet.parent / all_zipped, zipped(shapenet / "03001627"), shapenet:
        assert fingerprints(load_meshes(packed)) == fingerprints(whole)


def test_ids_choose_the_meshes_and_their_labels(shapenet):
    ids = [shapenet_id(7), shapenet_id(2)]
    assert list(load_meshes(shapenet, ids).named) == ids


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"ids": [shapenet_id(12), shapenet_id(0)]}, f"has no mesh {shapenet_id(12)}"),
        ({"ids": [shapenet_id(1)] * 2}, "twice"),
        ({"ids": [shapenet_id(1)]}, "two meshes or more"),
        ({"count": 13}, "only 12 of 13 meshes"),
    ],
)
def test_an_impossible_choice_is_refused(shapenet, choice, message):
    with pytest.raises(ValueError, match=message):
        load_meshes(shapenet, **choice)


@pytest.mark.parametrize("pack", [lambda folder: folder, zipped], ids=["folder", "zip"])
def test_any_folder_of_meshes_or_of_their_folders(tmp_path, pack):
    files = "a.obj", "a.stl", "B é.GLB", "c/model.obj", "d/deep/mesh.ply", "e.off", "f.v2.stl"
    folder = write_boxes(tmp_path / "my meshes", *files)
    for junk in "._a.obj", "__MACOSX/c.obj", ".git/x.obj", "notes.txt":
        write(folder / junk, "junk")
    write(folder / "g.FBX", "")
    write(folder / "c/scene.gltf", "")
    with pytest.warns(LeftOutWarning) as caught:
        meshes = load_meshes(pack(folder))
    assert [str(warning.message).split(":")[0] for warning in caught] == [
        "left out my meshes/g.FBX",
        "left out my meshes/a.stl, my meshes/c/scene.gltf",
    ]
    assert list(meshes.named) == ["B é", "a", "c", "d", "e", "f.v2"]
    assert not meshes.shapenet
    assert {len(pieces[0].corners) for pieces in meshes.named.values()} == {12}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("bad.obj", "", "mesh bad .* has no faces"),
        ("bad.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "mesh bad .* has no faces"),
        ("bad.obj", "v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n", "mesh bad .* not a number"),
        ("bad.obj", "v 0 0 0\nf 1 2 9\n", "mesh bad .* cannot be read"),
        ("bad.glb", "<html>", "mesh bad .* cannot be read"),
        ("b/leg.obj", "", "folder b holds several meshes"),
    ],
)
def test_a_bad_mesh_is_named(tmp_path, name, text, message):
    write(write_boxes(tmp_path, "a.obj", "b/seat.obj") / name, text)
    with pytest.raises(ValueError, match=message):
        load_meshes(tmp_path)


@pytest.fixture
def modelnet(tmp_path):
    """Twelve chairs and three desks, tall along z, with no line break after `OFF`."""
    text = trimesh.creation.box([1, 1, 6]).export(file_type="off").replace("OFF\n", "OFF")
    for category, count in ("chair", 12), ("desk", 3):
        for number in range(count):
            split = "train" if number % 3 else "test"
            write(tmp_path / f"ModelNet10/{category}/{split}/{category}_{number:04}.off", text)
    return tmp_path / "ModelNet10"


@pytest.mark.filterwarnings("error")
def test_modelnet_gives_ten_chairs_of_both_splits_however_it_is_packed(modelnet):
    whole = load_meshes(modelnet)
    assert (whole.origin, whole.up, whole.shapenet) == ("ModelNet", "z", False)
    assert len(whole.named) == 10
    assert set(whole.named) < {f"chair_{number:04}" for number in range(12)}
    assert list(load_meshes(modelnet / "desk").named) == ["desk_0000", "desk_0001", "desk_0002"]
    assert fingerprints(load_meshes(modelnet / "chair")) == fingerprints(whole)
    assert fingerprints(load_meshes(zipped(modelnet))) == fingerprints(whole)


def test_no_mesh_is_lost_to_modelnets_layout(modelnet):
    shutil.copy(modelnet / "desk/test/desk_0000.off", modelnet / "desk/train")
    write_boxes(modelnet, "desk/mine.obj")
    with pytest.warns(LeftOutWarning, match="desk/mine.obj: outside the layout of ModelNet"):
        names = list(load_meshes(modelnet / "desk").named)
    assert names == ["desk/test/desk_0000", "desk/train/desk_0000", "desk_0001", "desk_0002"]


def test_modelnet_stands_upright_unless_told_otherwise(modelnet, tmp_path):
    flags = [f"--meshes={modelnet}", "--count=2", "--views=7", "--size=32", "--workers=1"]
    main([*flags, f"--out={tmp_path / 'out'}"])
    assert json.loads((tmp_path / "out/manifest.json").read_text())["settings"]["up"] == "z"
    covered = np.load(tmp_path / "out/train_images.npy") < 255
    assert (covered.any(2).sum(1) > 1.5 * covered.any(1).sum(1)).all()
    with pytest.raises(SystemExit, match="holds a data set with --up z"):
        main([*flags, f"--out={tmp_path / 'out'}", "--up=y"])


def test_a_path_with_no_meshes_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        load_meshes(tmp_path / "absent")
    with pytest.raises(ValueError, match="holds no mesh"):
        load_meshes(tmp_path)
    with pytest.raises(ValueError, match="cannot be read as a zip"):
        load_meshes(write(tmp_path / "03001627.zip", "half a download"))


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("?")])
def test_a_missing_or_broken_texture_is_named(shapenet, damage):
    damage(shapenet / "03001627" / shapenet_id(1) / "images/texture0.png")
    with pytest.warns(TextureWarning, match=rf"{shapenet_id(1)}.* \.\./images/texture0\.png"):
        assert len(load_meshes(shapenet, [shapenet_id(0), shapenet_id(1)]).named) == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b" ", b"\t").replace(b"\n", b"\n  "),
        lambda text: "# modèle\n".encode("latin-1") + text,
        lambda text: text.replace(b"../images/texture0.png", rb"C:\My Work\Texture0.PNG"),
        lambda text: text.replace(b"map_Kd ../images/", b"map_Kd -s 1 1 1 "),
        lambda text: text.replace(b"1/1", b"-4/-4") + b"v 9 9 9\nvt 1 1\n",
        lambda text: text.replace(b"f 1/1 2/2", b"f 1 2/2"),
        lambda text: text.replace(b"Kd 0.1 0.1 0.1", b"Kd 0.1\nKs 0.5\nd 1.0 # opaque"),
        lambda text: text.replace(b"back", b"Material #2"),
    ],
    ids=[
        "windows",
        "tabs",
        "latin-1",
        "foreign path",
        "options",
        "relative",
        "a corner unmapped",
        "short",
        "hash",
    ],
)
def test_a_mesh_as_exporters_save_it_is_the_clean_mesh(shapenet, resave):
    for path in (shapenet / "03001627" / shapenet_id(1) / "models").iterdir():
        path.write_bytes(resave(path.read_bytes()))
    clean, resaved = fingerprints(load_meshes(shapenet, [shapenet_id(0), shapenet_id(1)])).values()
    assert resaved == clean


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pack", [lambda folder: folder, zipped], ids=["folder", "zip"])
def test_several_libraries_and_a_shared_folder_of_deep_textures(tmp_path, pack):
    folder = write_boxes(tmp_path / "set", "meshes/a.ply")
    write(folder / "meshes/b.obj", f"mtllib x.mtl\nmtllib y.mtl\n{SQUARE}usemtl y\n{FRONT}")
    write(folder / "meshes/x.mtl", "newmtl x\nKd 1 0 0")
    write(folder / "meshes/y.mtl", "newmtl y\nmap_Kd ../grey.png")
    Image.fromarray(np.full((2, 2), 0x4000, np.uint16)).save(folder / "grey.png")
    (piece,) = load_meshes(pack(folder)).named["b"]
    assert piece.material.texture[0, 0].tolist() == [64, 64, 64, 255]


def test_an_invisible_mesh_is_refused(tmp_path):
    write(write_boxes(tmp_path, "a.ply") / "b.obj", f"mtllib b.mtl\n{SQUARE}usemtl b\n{FRONT}")
    write(tmp_path / "b.mtl", "newmtl b\nd 0")
    with pytest.raises(ValueError, match="wholly transparent"):
        load_meshes(tmp_path)
