"""robosuite's pictures, drawn only on demand.

It looks through its cameras at one substep inside `step`. So does this sensor, which notes what
they see and leaves the drawing until somebody asks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from praxis_eval.drivers.mujoco_cameras import Cameras


class Shutter:
    def __init__(self, env: Any, names: Sequence[str], size: int, *, same_meshes: bool) -> None:
        """Add it before a reset. With `same_meshes`, what is uploaded once serves every reset."""
        from robosuite.utils.observables import Observable, sensor

        self._env, self._names, self._size, self._same_meshes = env, names, size, same_meshes
        self._model = env.sim.model._model
        self._cameras = self._mount()
        release = sensor(modality="shutter")(lambda cache: self._release())
        env.add_observable(Observable("shutter", release, sampling_rate=env.control_freq))
        if not env.has_offscreen_renderer:
            # Making robosuite's renderer runs the solver once more, and the solver starts from
            # its own last answer. Without this, contacts differ in their last digits.
            reset = env._reset_internal
            env._reset_internal = lambda: (env.sim.forward(), reset())

    def _mount(self) -> Cameras:
        cameras = Cameras(self._model, self._names, self._size)
        cameras.options.geomgroup[:2] = (0, 1)  # Visual meshes, not those for collisions.
        return cameras

    def _release(self) -> float:
        model, data = self._env.sim.model._model, self._env.sim.data._data
        if model is not self._model and not self._same_meshes:
            self._cameras.close()
            self._model = model
            self._cameras = self._mount()
        for name in self._names:
            self._cameras.capture(model, data, name)
        return 0.0

    def draw(self, name: str) -> np.ndarray:
        """Bottom row first, as robosuite gives it."""
        return self._cameras.draw(name)

    def close(self) -> None:
        self._cameras.close()
