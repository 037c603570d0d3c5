"""Make streams of any torch policy's modules."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import nn

from praxis_contracts import ActionSpec, Observation
from praxis_contracts.errors import ContractError, choose


class Recorded:
    """`Recorded(policy, network, {"current": "encoder.norm"})` is the same policy, whose runs also
    hold that module's last output for each query, averaged over all axes but the first and last."""

    def __init__(self, policy: Any, network: nn.Module, streams: Mapping[str, str]) -> None:
        self._policy, self._streams = policy, list(streams)
        self._latest: dict[str, np.ndarray] = {}
        modules = dict(network.named_modules())
        for stream, path in streams.items():
            hook = functools.partial(self._note, stream)
            modules[choose("module", path, modules)].register_forward_hook(hook)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)

    def _note(self, stream: str, module: nn.Module, inputs: Any, output: Any) -> None:
        values = (output[0] if isinstance(output, tuple) else output).detach().float()
        rows = values.reshape(len(values), -1, values.shape[-1]).mean(1)
        self._latest[f"stream.{stream}"] = rows.cpu().numpy()

    def reset(self, episode_ids: Sequence[str]) -> None:
        self._policy.reset(episode_ids)

    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        self._latest = {}
        actions = self._policy.act(observations, action_spec=action_spec, episode_ids=episode_ids)
        if silent := [name for name in self._streams if f"stream.{name}" not in self._latest]:
            raise ContractError(
                f"the module of the stream {silent[0]!r} was not called. Name another."
            )
        return actions

    def extras(self) -> dict[str, np.ndarray]:
        return {**getattr(self._policy, "extras", dict)(), **self._latest}
