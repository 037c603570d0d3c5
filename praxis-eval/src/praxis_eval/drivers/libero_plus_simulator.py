"""A LIBERO-Plus scene: LIBERO's, with sensor noise added to the pictures that are asked for."""

from collections.abc import Mapping, Sequence

import numpy as np
from libero.libero.envs import env_wrapper
from PIL import Image

from praxis_eval.drivers import Step
from praxis_eval.drivers.libero import CAMERAS
from praxis_eval.drivers.libero_simulator import LiberoSimulator
from praxis_eval.episodes import Episode

_NOISES = ("motion_blur", "gaussian_blur", "zoom_blur", "fog", "glass_blur")  # Ten levels each.


class LiberoPlusSimulator(LiberoSimulator):
    def reset(self, episode: Episode) -> str:
        self._moment = [episode.seed, 0]
        return super().reset(episode)

    def step(self, action: np.ndarray) -> Step:
        self._moment[1] += 1
        return super().step(action)

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        images = dict(super().images(cameras))
        if self._wrapper.noise and CAMERAS["image"] in map(CAMERAS.get, cameras):
            kind, level = divmod(self._wrapper.noise - 1, 10)
            np.random.seed(self._moment)  # So that a picture does not depend on those before it.
            raw = Image.fromarray(images["image"][::-1, ::-1])
            noisy = getattr(env_wrapper, _NOISES[kind])(raw, severity=level + 1)
            images["image"] = np.asarray(noisy).astype(np.uint8)[::-1, ::-1]
        return images
