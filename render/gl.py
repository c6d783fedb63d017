"""Opens pyrender on EGL, with a renderer cut down to what grey, matt views need.

On a CPU, pyrender's multisampling and its physically based shader take most of a view's time.
This overrides private methods, so `setup.cfg` pins pyrender's version.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

os.environ["PYOPENGL_PLATFORM"] = "egl"  # read on import
os.environ.setdefault("LP_NUM_THREADS", "0")  # processes use the cores better than Mesa's threads

import pyrender
from OpenGL import GL, plugins
from pyrender.shader_program import ShaderProgramCache

# Python 3.12 moved this type, and pyrender's PyOpenGL 3.1.0 then fails in `glGenTextures`.
plugins.FormatHandler(
    "moved ctypesparameter",
    "OpenGL.arrays.ctypesparameters.CtypesParameterHandler",
    ["_ctypes.CArgObject"],
    isOutput=True,
)


def open_renderer(side: int) -> pyrender.OffscreenRenderer:
    """Open a renderer. With the FLAT flag it uses `shaders/`, and gives RGBA, bottom row first."""
    offscreen = pyrender.OffscreenRenderer(side, side)
    offscreen._renderer = _Renderer(side, side)
    offscreen._renderer._program_cache = ShaderProgramCache(str(Path(__file__).parent / "shaders"))
    return offscreen


class _Renderer(pyrender.Renderer):
    def _configure_forward_pass_viewport(self, flags: int) -> None:
        super()._configure_forward_pass_viewport(flags)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._main_fb)  # the one without multisampling

    def _read_main_framebuffer(self, scene: Any, flags: int) -> NDArray[np.uint8]:
        side = self.viewport_width
        pixels = GL.glReadPixels(0, 0, side, side, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE)
        return np.frombuffer(pixels, np.uint8).reshape(side, side, 4)
