"""python -m benchmarks.render MESHES: the renderer against a plain pyrender loop."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from render.dataset import load_meshes, render_dataset
from render.rotations import draw_rotations
from render.settings import Settings
from render.sources import find_meshes
from render.studio import DISTANCE, FIELD_OF_VIEW

OUR_SETTINGS, PEER_VIEWS = Settings(views=700), 50


def plain_loop(meshes: Path) -> float:
    """Views a second, on Mesa's own threads. Loading and each mesh's first view are not timed."""
    os.environ["PYOPENGL_PLATFORM"] = "egl"
    import pyrender

    renderer = pyrender.OffscreenRenderer(OUR_SETTINGS.size, OUR_SETTINGS.size)
    with find_meshes(meshes, (), None, 0) as found:
        models = [trimesh.load_scene(file.path) for file in found.meshes.values()]
    seconds = 0.0
    for model in models:
        scene = pyrender.Scene(bg_color=[1.0, 1.0, 1.0], ambient_light=[0.15] * 3)
        camera = pyrender.PerspectiveCamera(FIELD_OF_VIEW, 0.1, 10)
        scene.add_node(pyrender.Node(camera=camera, translation=[0, 0, DISTANCE]))
        scene.add(pyrender.DirectionalLight(intensity=2))
        centre, parts = model.bounds.mean(0), model.dump()
        radius = max(np.linalg.norm(part.vertices - centre, axis=1).max() for part in parts)
        for part in parts:
            part.apply_translation(-centre).apply_scale(1 / radius)
            if getattr(part.visual, "uv", None) is None:  # pyrender fails on an unmapped texture
                part.visual = trimesh.visual.ColorVisuals()
        node, pose = scene.add(pyrender.Mesh.from_trimesh(parts)), np.eye(4)
        renderer.render(scene)
        started = time.perf_counter()
        for pose[:3, :3] in draw_rotations("orbit", PEER_VIEWS, np.random.default_rng(0)):
            scene.set_pose(node, pose)
            renderer.render(scene)[0].mean(2).astype(np.uint8)
        seconds += time.perf_counter() - started
    return len(models) * PEER_VIEWS / seconds


def ours(meshes: Path) -> float:
    """Views a second, with loading, the workers' start and writing."""
    started, loaded = time.perf_counter(), load_meshes(meshes)
    with tempfile.TemporaryDirectory() as out:
        render_dataset(loaded, Path(out), OUR_SETTINGS)
    return len(loaded.named) * OUR_SETTINGS.views / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="A folder of meshes.")
    meshes = parser.parse_args().meshes
    our_rate, peer_rate = ours(meshes), plain_loop(meshes)
    print(f"{our_rate:.0f} views a second against {peer_rate:.0f}, {our_rate / peer_rate:.1f}x")


if __name__ == "__main__":
    main()
