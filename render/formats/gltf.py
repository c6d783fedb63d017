"""Loads glTF, text or binary, with the parts of the format that trimesh passes over in silence."""

import io
import json
import struct
from base64 import b64decode, b64encode
from urllib.parse import unquote

import numpy as np
import trimesh
from trimesh.exchange.gltf.extensions import register_handler

from render.formats.assets import Assets, Unsupported
from render.formats.gltf_geometry import Geometry, Json, as_floats, deformed
from render.formats.polygons import draco_decoder

DRACO = "KHR_draco_mesh_compression"
PLAIN_PRIMITIVE = "UVL_plain_primitive"  # an extension of our own, for trimesh to call us by
TRIANGLES, FAN = 4, 6
GLB_HEADER = struct.Struct("<4sIII4s")  # magic, version, length; the JSON's length and type
CHUNK_HEADER_BYTES = 8


def load_gltf(content: bytes, assets: Assets) -> trimesh.Scene:
    """Rewrite the file into the plain glTF that trimesh reads rightly, and let trimesh load it."""
    tree, binary = _unpack(content)
    for extension in tree.get("extensionsRequired", []):
        if "meshopt" in extension:
            raise Unsupported(f"needs {extension}, which is not read; export it without")
    buffers = [_content(buffer, binary, assets) for buffer in tree.get("buffers", [])]
    Geometry(tree, buffers).make_plain()
    primitives = [primitive for mesh in tree.get("meshes", []) for primitive in mesh["primitives"]]
    compressed = any(DRACO in primitive.get("extensions", {}) for primitive in primitives)
    if compressed and DRACO in tree.get("extensionsRequired", [DRACO]):
        draco_decoder()

    tree["buffers"] = [{"uri": f"data:;base64,{b64encode(data).decode()}"} for data in buffers]
    for image in tree.get("images", []):
        if not image.get("uri", "data:").startswith("data:"):
            image["uri"] = unquote(image["uri"])
    for number, material in enumerate(tree.get("materials", [])):
        material["name"] = str(number)
    for primitive in primitives:
        _mark(primitive, tree)

    scene = trimesh.load_scene(io.BytesIO(json.dumps(tree).encode()), "gltf", assets, process=False)
    for mesh in scene.geometry.values():
        if compressed and len(mesh.vertices) and not mesh.vertices.any():
            raise ValueError("its compressed data is damaged")
        material = getattr(getattr(mesh, "visual", None), "material", None)
        if material is not None and material.baseColorTexture is None:
            _note_lost_texture(tree["materials"][int(material.name)], tree, assets)
    return scene


def _unpack(content: bytes) -> tuple[Json, bytes]:
    if not content.startswith(b"glTF"):
        return json.loads(content), b""
    end = GLB_HEADER.size + GLB_HEADER.unpack_from(content)[3]
    text = content[GLB_HEADER.size : end].decode(errors="replace")
    return json.loads(text), content[end + CHUNK_HEADER_BYTES :]


def _content(buffer: Json, binary: bytes, assets: Assets) -> bytes:
    if "uri" not in buffer:
        return binary
    if buffer["uri"].startswith("data:"):
        return b64decode(buffer["uri"].partition(",")[2])
    return assets.buffer(unquote(buffer["uri"]))


def _base_texture(material: Json) -> Json:
    glossy = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    metallic = material.get("pbrMetallicRoughness", {})
    return glossy.get("diffuseTexture") or metallic.get("baseColorTexture", {})


def _note_lost_texture(material: Json, tree: Json, assets: Assets) -> None:
    if wanted := _base_texture(material):
        source = tree["textures"][wanted["index"]].get("source")
        uri = "data:" if source is None else tree["images"][source].get("uri", "data:")
        assets.lacking["an embedded texture" if uri.startswith("data:") else uri] = None


def _mark(primitive: Json, tree: Json) -> None:
    """Note in a primitive what `_make_plain` needs to know of the rest of the tree."""
    material = tree["materials"][primitive["material"]] if "material" in primitive else {}
    texture = _base_texture(material)
    transform = texture.get("extensions", {}).get("KHR_texture_transform", {})
    groups = primitive["attributes"], *primitive.get("targets", [])
    places = [place for group in groups for place in group.values()]
    primitive.setdefault("extensions", {})[PLAIN_PRIMITIVE] = {
        "uv": f"TEXCOORD_{transform.get('texCoord', texture.get('texCoord', 0))}",
        "transform": transform,
        "normalized": [place for place in places if tree["accessors"][place].get("normalized")],
    }


@register_handler(PLAIN_PRIMITIVE, scope="primitive_preprocess")
def _make_plain(context: Json) -> None:
    """Turn a primitive into triangles of floats, with its base texture mapped by `TEXCOORD_0`."""
    marks, primitive, accessors = context["data"], context["primitive"], context["accessors"]
    attributes = primitive["attributes"]

    def floats(place: int) -> np.ndarray:
        return as_floats(accessors[place], place in marks["normalized"])

    def added(values: np.ndarray) -> int:  # other primitives may share the old one
        accessors.append(values)
        return len(accessors) - 1

    points = floats(attributes["POSITION"])
    attributes["POSITION"] = added(np.full_like(points, np.nan))  # trimesh would hide an error here
    accessors[-1] = deformed(points, primitive, floats)
    if marks["uv"] in attributes:
        uv = _transformed(floats(attributes[marks["uv"]]), marks["transform"])
        attributes["TEXCOORD_0"] = added(uv)
    if primitive.get("mode") == FAN:
        listed = "indices" in primitive
        ring = accessors[primitive["indices"]].ravel() if listed else np.arange(len(points))
        faces = trimesh.util.triangle_fans_to_faces([ring])
        primitive |= {"mode": TRIANGLES, "indices": added(faces)}


def _transformed(uv: np.ndarray, transform: Json) -> np.ndarray:
    if not transform:
        return uv
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    return (uv * transform.get("scale", 1)) @ [[cos, -sin], [sin, cos]] + transform.get("offset", 0)
