"""A policy that costs nothing and never succeeds, so that every episode runs to its limit."""

import numpy as np


class Still:
    def reset(self, episode_ids):
        pass

    def act(self, observations, *, action_spec, episode_ids):
        return np.zeros((len(observations), 10, action_spec.dim), np.float32)
