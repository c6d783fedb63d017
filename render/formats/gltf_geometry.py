"""Turns glTF's sparse accessors, morph targets, skins and instances into plain shapes.

A model is drawn as a viewer first shows it: with its default weights, and no animation.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from trimesh import transformations

from render.formats.assets import Unsupported

Json = dict[str, Any]
INSTANCING = "EXT_mesh_gpu_instancing"
MOST_INSTANCES = 100_000
NUMBER_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}


def as_floats(values: np.ndarray, normalized: bool) -> np.ndarray:
    if normalized and values.dtype.kind in "iu":
        values = np.maximum(values / np.iinfo(values.dtype).max, -1)
    return values.astype(np.float32)


def deformed(points: np.ndarray, primitive: Json, read: Callable[[int], np.ndarray]) -> np.ndarray:
    """Morph and then skin the points, by what `Geometry` has noted in `primitive`."""
    attributes, targets = primitive["attributes"], primitive.get("targets", [])
    for target, weight in zip(targets, primitive.get("weights", []), strict=False):
        if weight and "POSITION" in target:
            points = points + weight * read(target["POSITION"])
    sets = [name.removeprefix("JOINTS") for name in attributes if name.startswith("JOINTS_")]
    if "joints" not in primitive or not sets:
        return points
    joints = np.hstack([read(attributes[f"JOINTS{suffix}"]) for suffix in sets])
    weights = np.hstack([read(attributes[f"WEIGHTS{suffix}"]) for suffix in sets])
    matrices, moved = np.array(primitive["joints"]), np.zeros(points.shape)
    for joint, weight in zip(joints.astype(int).T, weights.T, strict=True):
        linear, shift = matrices[joint, :3, :3], matrices[joint, :3, 3]
        moved += weight[:, None] * (np.einsum("nij,nj->ni", linear, points) + shift)
    total = weights.sum(1, keepdims=True)
    return np.divide(moved, total, out=points.astype(float), where=total > 0)


class Geometry:
    """Rewrites a glTF tree and its buffers in place, so that trimesh finds every shape."""

    def __init__(self, tree: Json, buffers: list[bytes]) -> None:
        self.tree, self.buffers = tree, buffers
        self.nodes = tree.get("nodes", [])
        self.roots = tree.get("scenes", [{}])[tree.get("scene", 0)].get("nodes", [])

    def make_plain(self) -> None:
        for accessor in self.tree.get("accessors", []):
            if "sparse" in accessor:
                self._make_dense(accessor)
        places = self._world_matrices()
        for number in places:
            if "mesh" in (node := self.nodes[number]):
                self._note_deformation(node, places)
                if "skin" in node:  # its joints place it, and its own transform does not count
                    self.roots.append(self._added("nodes", {"mesh": node.pop("mesh")}))
                elif INSTANCING in node.get("extensions", {}):
                    self._place_instances(node)

    def _world_matrices(self) -> dict[int, np.ndarray]:
        """Return the matrix of each node of the scene, by its number."""
        waiting, places = [(root, np.eye(4)) for root in self.roots], {}
        while waiting:
            number, above = waiting.pop()
            if number not in places:
                places[number] = matrix = above @ _matrix(self.nodes[number])
                waiting += [(child, matrix) for child in self.nodes[number].get("children", [])]
        return places

    def _note_deformation(self, node: Json, places: dict[int, np.ndarray]) -> None:
        """Note a node's morph weights and joints in a copy of its mesh, which others may share.

        `deformed` applies them later, since Draco's points are not decoded yet.
        """
        mesh = self.tree["meshes"][node["mesh"]]
        noted = {}
        if any(weights := node.get("weights", mesh.get("weights", []))):
            noted["weights"] = weights
        if "skin" in node:
            skin = self.tree["skins"][node["skin"]]
            joints = np.stack([places.get(n, _matrix(self.nodes[n])) for n in skin["joints"]])
            if "inverseBindMatrices" in skin:
                unbound = self._floats(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
                joints = joints @ unbound[: len(joints)]
            noted["joints"] = joints.tolist()
        if noted:
            primitives = [copy.deepcopy(primitive) | noted for primitive in mesh["primitives"]]
            node["mesh"] = self._added("meshes", mesh | {"primitives": primitives})

    def _place_instances(self, node: Json) -> None:
        given = node["extensions"].pop(INSTANCING)["attributes"]
        parts = {name.lower(): given[name] for name in given if not name.startswith("_")}
        count = self.tree["accessors"][next(iter(given.values()))]["count"]
        if len(self.nodes) + count > MOST_INSTANCES:
            raise Unsupported(f"has more than {MOST_INSTANCES:,} instances; simplify it")
        columns = {name: self._floats(place).tolist() for name, place in parts.items()}
        mesh, children = node.pop("mesh"), node.setdefault("children", [])
        for row in range(count):
            placement = {name: column[row] for name, column in columns.items()}
            children.append(self._added("nodes", {"mesh": mesh, **placement}))

    def _make_dense(self, accessor: Json) -> None:
        sparse = accessor.pop("sparse")
        rows = self._read(sparse["indices"] | {"count": sparse["count"], "type": "SCALAR"})
        changed = {"byteOffset": 0, "count": sparse["count"]} | sparse["values"]
        values = self._read(accessor).copy()
        values[rows[:, 0]] = self._read(accessor | changed)
        view = {"buffer": len(self.buffers), "byteLength": values.nbytes}
        self.buffers.append(values.tobytes())
        accessor |= {"bufferView": self._added("bufferViews", view), "byteOffset": 0}

    def _floats(self, place: int) -> np.ndarray:
        accessor = self.tree["accessors"][place]
        return as_floats(self._read(accessor), accessor.get("normalized", False))

    def _read(self, accessor: Json) -> np.ndarray:
        kind = np.dtype(NUMBER_TYPES[accessor["componentType"]])
        shape = accessor["count"], WIDTHS[accessor["type"]]
        if "bufferView" not in accessor:
            return np.zeros(shape, kind)
        view = self.tree["bufferViews"][accessor["bufferView"]]
        start = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        strides = view.get("byteStride", shape[1] * kind.itemsize), kind.itemsize
        return np.ndarray(shape, kind, self.buffers[view["buffer"]], start, strides)

    def _added(self, kind: str, entry: Json) -> int:
        self.tree[kind].append(entry)
        return len(self.tree[kind]) - 1


def _matrix(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.reshape(node["matrix"], (4, 4)).T
    x, y, z, w = node.get("rotation", (0, 0, 0, 1))
    matrix = transformations.quaternion_matrix([w, x, y, z]) * [*node.get("scale", (1, 1, 1)), 1]
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
