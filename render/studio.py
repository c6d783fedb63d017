"""Draws views of a mesh through OpenGL. Many are drawn in one frame, as instances."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from render.surfaces import Surface
from render.triangles import Floats
from render.views import DISTANCE, FIELD_OF_VIEW, Light

GL_PACKAGES = "libegl1 libegl-mesa0 libgl1-mesa-dri libgl1 libglu1-mesa"
SAMPLES = 2  # along each side of a pixel, to smooth the edges
FRAME_SIDE, MOST_COLUMNS = 1024, 8


class Studio:
    """Draws square grey views of one size. It holds a GL context, so a process has only one."""

    def __init__(self, size: int) -> None:
        self.size, self.columns = size, min(MOST_COLUMNS, math.ceil(FRAME_SIDE / SAMPLES / size))
        try:
            from render import gl

            self.renderer = gl.open_renderer(SAMPLES * size * self.columns)
        except Exception as error:  # each missing library fails in a way of its own
            raise OSError(
                f"OpenGL cannot be reached through EGL ({error}). On Debian or Ubuntu, run:\n"
                f"  sudo apt-get install {GL_PACKAGES}"
            ) from error
        self.pyrender = gl.pyrender

    def shoot(
        self,
        surfaces: list[Surface],
        rotations: Floats,
        lights: list[Light],
        places: Floats | float = 0.0,
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return grey views on white, and the share of each pixel that the mesh covers."""
        materials = [self._material(surface) for surface in surfaces]
        views, step = self._instances(rotations, lights, places), self.columns**2
        frames = [
            self._frame(surfaces, materials, views[start : start + step])
            for start in range(0, len(views), step)
        ]
        grey, coverage = np.concatenate(frames, axis=1) / np.float32(255 * SAMPLES**2)
        return grey, coverage

    def _instances(self, rotations: Floats, lights: list[Light], places: Floats | float) -> Floats:
        """Pack each view into the matrix that `shaders/flat.vert` reads."""
        views = np.empty((len(rotations), 4, 4))
        row, column = np.divmod(np.arange(len(views)) % self.columns**2, self.columns)
        views[:, :3, :2], views[:, :3, 2] = rotations[:, :, :2], places
        views[:, 0, 3] = (2 * column + 1) / self.columns - 1
        views[:, 1, 3] = 1 - (2 * row + 1) / self.columns
        views[:, 2, 3] = 1 / self.columns
        for view, light in zip(views, lights, strict=True):
            lamp = light.strength * np.divide(light.direction, np.linalg.norm(light.direction))
            view[3] = *lamp, light.ambient
        return views

    def _frame(self, surfaces: list[Surface], materials: list[Any], views: Floats) -> np.ndarray:
        """Draw one frame. Return grey and coverage, (2, views, size, size), summed over samples."""
        pyrender, size, columns = self.pyrender, self.size, self.columns
        primitives = [
            pyrender.Primitive(indices=part.faces, material=paint, poses=views, **part.attributes)
            for part, paint in zip(surfaces, materials, strict=True)
        ]
        scene = pyrender.Scene(bg_color=[1.0, 1.0, 1.0, 0.0])  # whole numbers would mean 0 to 255
        scene.add(pyrender.Mesh(primitives))
        farthest = DISTANCE + 1.1 - views[:, 2, 2].min()
        camera = pyrender.PerspectiveCamera(FIELD_OF_VIEW, DISTANCE - 1.1, farthest, 1.0)
        scene.add_node(pyrender.Node(camera=camera, translation=[0, 0, DISTANCE]))
        frame = self.renderer.render(scene, pyrender.RenderFlags.FLAT)[::-1]
        sums = np.zeros((2, columns * size, columns * size), np.uint16)
        for total, channel in zip(sums, (0, 3), strict=True):
            for row, column in np.ndindex(SAMPLES, SAMPLES):
                total += frame[row::SAMPLES, column::SAMPLES, channel]
        cells = sums.reshape(2, columns, size, columns, size).swapaxes(2, 3)
        return cells.reshape(2, -1, size, size)[:, : len(views)]

    def _material(self, surface: Surface) -> Any:
        return self.pyrender.MetallicRoughnessMaterial(
            baseColorFactor=np.clip(surface.material.colour, 0.0, 1.0),
            baseColorTexture=surface.material.texture,
            alphaMode="BLEND" if surface.material.transparent else "OPAQUE",
        )
