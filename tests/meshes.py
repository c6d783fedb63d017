"""Small meshes, saved the ways that users have them."""

import numpy as np
import trimesh
from PIL import Image

from render.settings import Settings

TINY = Settings(views=14, size=16)
SQUARE = "v -1 -1 0\nv 1 -1 0\nv 1 1 0\nv -1 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
FRONT, BACK = "f 1/1 2/2 3/3\nf 1/1 3/3 4/4\n", "f 3/3 2/2 1/1\nf 4/4 3/3 1/1\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def shapenet_id(number):
    return f"{number:x}".rjust(32, "a")


def write_shapenet_model(synset, number, version=2, texture_mode="RGB"):
    """Write a doubled square. Its front is black above and white below, and its back is grey."""
    model = synset / shapenet_id(number)
    stem, images = (
        ("models/model_normalized", "../images") if version == 2 else ("model", "./images")
    )
    mesh = model / f"{stem}.obj"
    write(mesh, f"mtllib {mesh.stem}.mtl\n{SQUARE}usemtl front\n{FRONT}usemtl back\n{BACK}")
    write(
        mesh.with_suffix(".mtl"),
        f"newmtl front\nKd 0 0 0\nmap_Kd {images}/texture0.png\nnewmtl back\nKd 0.1 0.1 0.1\n",
    )
    (model / "images").mkdir()
    halves = np.repeat(np.uint8([0, 255]), 128).reshape(16, 16)
    Image.fromarray(halves).convert(texture_mode).save(model / "images/texture0.png")
    return mesh


def write_boxes(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box([1, 2 + number, 0.5]).export(folder / name)
    return folder
