"""MuJoCo's fixed cameras, with taking a picture (cheap) apart from drawing it (costly)."""

import functools
import gc
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from praxis_contracts import PraxisError
from praxis_contracts.errors import describe


@functools.cache
def _context() -> Any:
    """One OpenGL context for the life of the process."""
    try:
        import mujoco

        context = mujoco.GLContext(64, 64)
        context.make_current()
    except Exception as error:
        raise PraxisError(
            f"MuJoCo cannot render with MUJOCO_GL={os.environ.get('MUJOCO_GL')} "
            f"({describe(error)}). Install headless OpenGL; on Debian and Ubuntu: "
            "`sudo apt-get install libegl1 libgl1 libopengl0 libgl1-mesa-dri`."
        ) from error
    return context


def renderer() -> str:
    _context()
    from OpenGL import GL

    return b", ".join(map(GL.glGetString, (GL.GL_RENDERER, GL.GL_VERSION))).decode()


class Cameras:
    def __init__(self, model: Any, names: Sequence[str], size: int, *, draft: bool = False) -> None:
        """A draft has no shadows, reflections or multisampling."""
        import mujoco

        self._mujoco, self._model, self._size = mujoco, model, size
        self._buffers: Any = None
        self._views = {}
        self.options = mujoco.MjvOption()
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        if draft:
            model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        if not model.light_castshadow.any():
            model.vis.quality.shadowsize = 0
        for name in names:
            camera, scene = mujoco.MjvCamera(), mujoco.MjvScene(model, maxgeom=1000)
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(name).id
            if draft:
                scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
                scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
            self._views[name] = camera, scene

    def capture(self, model: Any, data: Any, name: str) -> None:
        camera, scene = self._views[name]
        everything = self._mujoco.mjtCatBit.mjCAT_ALL
        self._mujoco.mjv_updateScene(model, data, self.options, None, camera, everything, scene)

    def draw(self, name: str) -> np.ndarray:
        """The last capture, bottom row first as OpenGL gives it."""
        mujoco = self._mujoco
        if self._buffers is None:
            # A simulator's discarded renderer would later free its buffers' numbers, as ours.
            gc.collect()
        _context().make_current()
        if self._buffers is None:
            self._buffers = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
        viewport = mujoco.MjrRect(0, 0, self._size, self._size)
        image = np.empty((self._size, self._size, 3), np.uint8)
        mujoco.mjr_render(viewport, self._views[name][1], self._buffers)
        mujoco.mjr_readPixels(image, None, viewport, self._buffers)
        return image

    def close(self) -> None:
        if self._buffers is not None:
            _context().make_current()
            self._buffers.free()
            self._buffers = None
