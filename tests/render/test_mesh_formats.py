"""Every format keeps its shape, colours and textures."""

import base64
import json
import struct
import sys

import DracoPy
import numpy as np
import pytest
import trimesh
from PIL import Image

from render.formats.assets import LARGEST_TEXTURE, texture_pixels
from render.reading import TextureWarning, read_mesh
from render.sources import MeshFile
from render.studio import Studio
from render.surfaces import prepare
from render.views import Light
from tests.meshes import SQUARE, write

pytestmark = pytest.mark.filterwarnings("error::render.reading.TextureWarning")

POINTS = np.float32([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
UV = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
FACES = np.uint32([[0, 1, 2], [0, 2, 3]])
XYZ = "float x", "float y", "float z"
INDICES, TEXCOORD = "list uchar int vertex_indices", "list uchar float texcoord"
RGB = "uchar red", "uchar green", "uchar blue"
ENCODINGS = "ascii", "binary_little_endian", "binary_big_endian"
RED, BLUE = [1, 0, 0, 1], [0, 0, 1, 1]


def read(path):
    return read_mesh("test", MeshFile(path, path.parent, path.parent))


def colours_of(path):
    """Return the colour of each face's first corner."""
    (piece,) = read(path)
    return (piece.colours[:, 0] * piece.material.colour).round(2).tolist()


@pytest.fixture(scope="module")
def look():
    studio = Studio(32)
    return lambda path: studio.shoot(prepare(read(path), "y"), np.eye(3)[None], [Light()])[0][0]


@pytest.fixture
def textured(tmp_path, look):
    """The view of a square OBJ whose texture has four greys."""
    greys = np.uint8([[0, 80], [160, 255]]).repeat(8, 0).repeat(8, 1)
    Image.fromarray(greys).save(tmp_path / "my board.png")
    write(tmp_path / "a.mtl", "newmtl a\nmap_Kd my board.png")
    view = look(write(tmp_path / "a.obj", f"mtllib a.mtl\n{SQUARE}usemtl a\nf 1/1 2/2 3/3 4/4"))
    assert 0 == view[11, 11] < view[11, 20] < view[20, 11] < view[20, 20] < 1
    return pytest.approx(view, abs=0.02)


def write_ply(path, encoding, vertex, face, textures=()):
    """Write a PLY file. `vertex` and `face` each hold their properties, and then their rows."""
    header = ["ply", f"format {encoding} 1.0", *(f"comment TextureFile {t}" for t in textures)]
    codes, order, body = {"uchar": "B", "int": "i", "float": "f"}, "<>"["big" in encoding], b""
    for name, (properties, rows) in {"vertex": vertex, "face": face}.items():
        header += f"element {name} {len(rows)}", *(f"property {text}" for text in properties)
        for row in rows:
            layout = ""
            for *kinds, _ in map(str.split, properties):
                code = codes[kinds[-1]]
                layout += f"B{code * row[len(layout)]}" if kinds[0] == "list" else code
            text = f"{' '.join(map(str, row))}\r\n".encode()
            body += text if encoding == "ascii" else struct.pack(order + layout, *row)
    path.write_bytes("\n".join([*header, "comment \xe9", "end_header\n"]).encode("latin-1") + body)
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_ply_keeps_its_texture(encoding, textured, look, tmp_path):
    mapped = (*XYZ, "float s", "float t"), np.hstack([POINTS, UV]).tolist()
    quad, path = ([INDICES], [[4, 0, 1, 2, 3]]), tmp_path / "a.ply"
    assert look(write_ply(path, encoding, mapped, quad, ["my board.png"])) == textured

    rows = [[3, *face, 6, *UV[face].ravel().tolist(), 1] for face in FACES.tolist()]
    rows.append([4, 0, 0, 0, 0, 0, -1])
    plain, faces = (XYZ, POINTS.tolist()), ([INDICES, TEXCOORD, "int texnumber"], rows)
    assert look(write_ply(path, encoding, plain, faces, ["unused.png", "my board.png"])) == textured

    with pytest.warns(TextureWarning, match="gone.png"):
        read(write_ply(path, encoding, mapped, quad, ["gone.png"]))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_ply_keeps_its_colours(encoding, tmp_path):
    def ply(properties, colour, faces=([INDICES], [[3, 0, 1, 2]])):
        vertex = (*XYZ, *properties), [[*point, *colour] for point in POINTS.tolist()]
        return write_ply(tmp_path / "a.ply", encoding, vertex, faces)

    floats, diffuse = (
        [name.replace("uchar ", to) for name in RGB] for to in ("float ", "uchar diffuse_")
    )
    assert colours_of(ply([*RGB, "float s", "float t"], [255, 0, 0, 0.5, 0.5])) == [RED]
    assert colours_of(ply([*RGB, "uchar alpha"], [255, 0, 0, 0])) == [RED]
    assert colours_of(ply(diffuse, [255, 0, 0])) == [RED]
    assert colours_of(ply(floats, [0.2, 0, 0])) == [[0.2, 0, 0, 1]]
    mixed = [INDICES, *RGB], [[3, 0, 1, 2, 255, 0, 0], [4, 0, 1, 2, 3, 0, 0, 255]]
    assert colours_of(ply(RGB, [255] * 3, mixed)) == [RED, BLUE, BLUE]

    for rows, colours in (mixed[1][::-1], [RED, BLUE, BLUE]), (mixed[1][:1] * 3, [RED] * 3):
        assert colours_of(ply(RGB, [255] * 3, (mixed[0], rows))) == colours

    path = ply(RGB, [255] * 3, mixed)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="cut short"):
        read(path)


@pytest.mark.parametrize(
    ("header", "vertex", "faces", "expected"),
    [
        ("COFF\n", "255 0 0 255", ("", ""), [RED] * 3),
        ("# mine\nCOFF ", "0.2 0 0", ("", ""), [[0.2, 0, 0, 1]] * 3),
        ("STCNOFF\n", "0 0 1 1.0 0 0 1.0 0.5 0.5", ("", ""), [RED] * 3),
        ("OFF", "", ("255 0 0", "0 0 1.0 1.0 # blue"), [RED, BLUE, BLUE]),
        ("NOFF\n\n", "0 0 1", ("", "0 0 255"), [[0.35, 0.35, 0.35, 1], BLUE, BLUE]),
    ],
)
def test_an_off_keeps_its_colours(header, vertex, faces, expected, tmp_path):
    points = "".join(f"{x} {y} {z} {vertex}\n" for x, y, z in POINTS)
    text = f"{header}4 2 0\n{points}3 0 1 2 {faces[0]}\n4 0 1 2 3 {faces[1]}\n"
    assert colours_of(write(tmp_path / "a.off", text)) == expected
    with pytest.raises(ValueError, match="fewer lines"):
        read(write(tmp_path / "a.off", text.replace("4 2 0", "4 3 0")))


@pytest.mark.parametrize("colour", ["0.2 0 0", "51 0 0"])
@pytest.mark.parametrize("face", ["f 1 2 3", "f 1/1 2/1 3/1", "usemtl a\nf 1 2 3"])
def test_an_obj_keeps_its_vertex_colours(colour, face, tmp_path):
    write(tmp_path / "a.mtl", "newmtl a\nKd 1 1 1")
    points = "".join(f"v {x} {y} {z} {colour}\n" for x, y, z in POINTS)
    mesh = write(tmp_path / "a.obj", f"mtllib a.mtl\n{points}vt 0 0\n{face}")
    assert colours_of(mesh) == [[0.2, 0, 0, 1]]


@pytest.mark.parametrize(
    ("header", "packed"), [(b"", (0xFC00, 0x801F)), (b"COLOR=\0\0\xff\xff", (0x001F, 0x8000))]
)
def test_an_stl_keeps_its_colours(header, packed, tmp_path):
    faces = (
        bytes(12) + POINTS[face].tobytes() + struct.pack("<H", colour)
        for face, colour in zip(FACES, packed, strict=True)
    )
    (tmp_path / "a.stl").write_bytes(header.ljust(80) + struct.pack("<I", 2) + b"".join(faces))
    assert colours_of(tmp_path / "a.stl") == [RED, BLUE]


def write_gltf(folder, uv=UV * [1, -1] + [0, 1], texture=None, change=lambda tree: None):
    """Write a square whose data and texture are files beside it. glTF's v runs downwards."""
    uv = uv if uv.dtype.kind == "u" else np.float32(uv)
    arrays = (POINTS, "VEC3"), (FACES.ravel(), "SCALAR"), (uv, "VEC2")
    types, data, views, accessors = {"float32": 5126, "uint32": 5125, "uint16": 5123}, b"", [], []
    for place, (array, kind) in enumerate(arrays):
        views.append({"buffer": 0, "byteOffset": len(data), "byteLength": array.nbytes})
        accessor = {"bufferView": place, "componentType": types[array.dtype.name], "type": kind}
        accessors.append(accessor | {"count": len(array), "normalized": array.itemsize == 2})
        data += array.tobytes()
    (folder / "my data.bin").write_bytes(data)
    texture = {"index": 0} | (texture or {})
    attributes = {"POSITION": 0, f"TEXCOORD_{texture.get('texCoord', 0)}": 2}
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": attributes, "indices": 1, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": texture}}],
        "textures": [{"source": 0}],
        "images": [{"uri": "my%20board.png"}],
        "buffers": [{"uri": "my%20data.bin", "byteLength": len(data)}],
        "bufferViews": views,
        "accessors": accessors,
    }
    change(tree)
    (folder / "a.gltf").write_text(json.dumps(tree), encoding="utf-8-sig")
    return folder / "a.gltf"


def as_fan(tree):
    (primitive,) = tree["meshes"][0]["primitives"]
    del primitive["indices"]
    primitive["mode"] = 6


TURNED = {"rotation": np.pi / 2, "scale": [0.5, 0.5], "offset": [0, 1]}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"texture": {"texCoord": 1}},
        {"uv": np.uint16(65535 * (UV * [1, -1] + [0, 1]))},
        {"uv": 2 * UV[:, ::-1], "texture": {"extensions": {"KHR_texture_transform": TURNED}}},
        {"change": as_fan},
    ],
    ids=["plain", "second coordinates", "quantised", "transformed", "fan"],
)
def test_a_text_gltf_keeps_its_texture(options, textured, look, tmp_path):
    assert look(write_gltf(tmp_path, **options)) == textured


def stored(tree, values, kind="VEC3", dtype="float32", **more):
    """Store values in a new accessor, and return its number."""
    values = np.asarray(values, dtype)
    uri = f"data:;base64,{base64.b64encode(values.tobytes()).decode()}"
    tree["buffers"].append({"uri": uri, "byteLength": values.nbytes})
    tree["bufferViews"].append({"buffer": len(tree["buffers"]) - 1, "byteLength": values.nbytes})
    view = {"bufferView": len(tree["bufferViews"]) - 1, "count": len(values), "type": kind}
    tree["accessors"].append(view | {"componentType": 5126 if dtype == "float32" else 5121} | more)
    return len(tree["accessors"]) - 1


QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]  # (x, y) -> (-y, x)
TURNED_POINTS = POINTS[:, [1, 0, 2]] * [-1, 1, 1]


def sparse(tree):
    rows, values = stored(tree, [2], "SCALAR", "uint8"), stored(tree, [[3, 4, 5]])
    indices = {"bufferView": rows, "componentType": 5121}
    tree["accessors"][0]["sparse"] = {
        "count": 1,
        "indices": indices,
        "values": {"bufferView": values},
    }
    return [np.vstack([POINTS[:2], [3, 4, 5], POINTS[3]])]


def morphed(tree):
    tree["meshes"][0]["primitives"][0]["targets"] = [{"POSITION": stored(tree, POINTS)}]
    tree["meshes"][0]["weights"] = [0.5]
    tree["nodes"].append({"mesh": 0, "weights": [2]})
    tree["scenes"][0]["nodes"].append(1)
    return [1.5 * POINTS, 3 * POINTS]


def skinned(tree):
    tree["meshes"][0]["primitives"][0]["attributes"] |= {
        "JOINTS_0": stored(tree, [[0, 1, 0, 0]] * 4, "VEC4", "uint8"),
        "WEIGHTS_0": stored(tree, [[51, 204, 0, 0]] * 4, "VEC4", "uint8", normalized=True),
    }
    unbound = [np.eye(4), trimesh.transformations.translation_matrix([1, 0, 0]).T]
    tree["skins"] = [{"joints": [1, 2], "inverseBindMatrices": stored(tree, unbound, "MAT4")}]
    tree["nodes"][0] |= {"skin": 0, "scale": [9, 9, 9]}
    tree["nodes"] += [{"translation": [0, 0, 2], "children": [2]}, {"rotation": QUARTER_TURN}]
    tree["scenes"][0]["nodes"].append(1)
    return [0.2 * POINTS + 0.8 * TURNED_POINTS + [0, 0.8, 2]]


def instanced(tree):
    attributes = {
        "TRANSLATION": stored(tree, [[0, 0, 0], [0, 0, 1]]),
        "ROTATION": stored(tree, [[0, 0, 0, 1], QUARTER_TURN], "VEC4"),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    tree["nodes"][0] |= {"extensions": extensions, "scale": [2, 2, 2]}
    tree["extensionsRequired"] = list(extensions)
    return [2 * POINTS, 2 * TURNED_POINTS + [0, 0, 2]]


@pytest.mark.parametrize("form", [sparse, morphed, skinned, instanced])
def test_a_gltf_has_the_shape_that_a_viewer_shows(form, tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "my board.png")
    squares = []
    pieces = read(write_gltf(tmp_path, change=lambda tree: squares.extend(form(tree))))
    expected = [square[FACES] for square in squares]
    np.testing.assert_allclose([piece.corners for piece in pieces], expected, atol=1e-5)


def test_a_gltf_names_what_it_lacks(textured, tmp_path):
    def changed(**parts):
        return write_gltf(tmp_path, change=lambda tree: tree.update(parts))

    junk = f"data:image/ktx2;base64,{base64.b64encode(b'junk').decode()}"
    for uri, name in ("gone.png", "gone.png"), (junk, "an embedded texture"):
        with pytest.warns(TextureWarning, match=f"names {name},") as caught:
            read(changed(images=[{"uri": uri}]))
        assert len(caught) == 1
    with pytest.raises(ValueError, match=r"keeps its data in gone\.bin"):
        read(changed(buffers=[{"uri": "gone.bin"}]))
    with pytest.raises(ValueError, match="needs EXT_meshopt_compression"):
        read(changed(extensionsRequired=["EXT_meshopt_compression"]))


def test_draco_is_read_or_its_package_is_named(textured, look, tmp_path, monkeypatch):
    material = trimesh.visual.material.PBRMaterial(
        baseColorTexture=Image.open(tmp_path / "my board.png")
    )
    square = trimesh.Trimesh(POINTS, FACES, visual=trimesh.visual.TextureVisuals(UV, material))
    glb, drc, damaged = (tmp_path / name for name in ("a.glb", "a.drc", "damaged.glb"))
    square.export(glb)
    assert look(glb) == textured
    square.export(glb, extension_draco=True)
    assert look(glb) == textured
    drc.write_bytes(DracoPy.encode(POINTS, FACES, colors=np.uint8([[255, 0, 0]] * 4)))
    assert colours_of(drc) == [RED] * 2
    damaged.write_bytes(glb.read_bytes().replace(b"DRACO", b"?????"))
    with pytest.raises(ValueError, match="compressed data is damaged"):
        read(damaged)

    monkeypatch.setitem(sys.modules, "DracoPy", None)
    for path in glb, drc:
        with pytest.raises(ValueError, match="pip install DracoPy"):
            read(path)


def test_a_long_ramp_of_colours_keeps_its_row():
    assert texture_pixels(Image.new("RGB", (8192, 1))).shape == (1, LARGEST_TEXTURE, 4)
