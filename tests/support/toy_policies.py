"""Policies for the toy environments."""

import numpy as np

from praxis_contracts import STATE, episode_seed


class Homing:
    """Stateful and noisy: each episode has its own stream."""

    identity = "homing"

    def __init__(self, horizon=4):
        self.horizon = horizon
        self.episodes = {}
        self.batches = []

    def reset(self, episode_ids):
        for name in episode_ids:
            self.episodes[name] = [np.random.default_rng(episode_seed(name)), np.zeros(2)]

    def act(self, observations, *, action_spec, episode_ids):
        self.batches.append(len(observations))
        chunks = []
        for observation, name in zip(observations, episode_ids, strict=True):
            state = self.episodes[name]
            state[1] = 0.5 * state[1] + state[0].normal(0, 0.4, (self.horizon, 2))
            chunks.append(np.clip(state[1] - 2 * observation[STATE][:2], -1, 1))
        return np.array(chunks)

    def end(self, episode_ids):
        for name in episode_ids:
            del self.episodes[name]


class Scripted:
    """Replies with `reply(observation, id)` for each row, and keeps what it saw."""

    identity = "scripted"

    def __init__(self, reply, spec=None):
        self.reply, self.spec, self.seen = reply, spec, []

    def reset(self, episode_ids):
        pass

    def act(self, observations, *, action_spec, episode_ids):
        self.seen += zip(episode_ids, observations, strict=True)
        return np.array([self.reply(o, n) for o, n in zip(observations, episode_ids, strict=True)])
