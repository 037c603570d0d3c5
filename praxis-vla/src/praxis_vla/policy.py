"""A trained cell behind the reset/act contract."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from praxis_contracts import (
    EXECUTED_ACTIONS,
    IMAGES,
    STATE,
    TASK,
    ActionSpec,
    Contract,
    ContractError,
    Observation,
    PolicySpec,
    check_observation,
    check_policy,
    episode_seed,
)
from praxis_contracts.fingerprints import fingerprint
from praxis_vla.cell import CellConfig
from praxis_vla.checkpoint import load_model, read_about
from praxis_vla.deployment import deploy
from praxis_vla.hardware import Hardware
from praxis_vla.heads import Memory, Seen
from praxis_vla.hub import locate
from praxis_vla.model import Inputs, Model, encode_cameras
from praxis_vla.noise import Noise


def requirements(data: Contract, *, blind: bool = False) -> PolicySpec:
    """What a cell that is trained on data with this contract needs of a benchmark."""
    convention = None if data.action.convention == "unspecified" else data.action.convention
    cameras = () if blind else tuple(data.cameras)
    return PolicySpec(cameras, data.state_dim, data.action.dim, convention, data.rate_hz)


class CellPolicy:
    def __init__(self, model: Model, identity: str | None = None) -> None:
        self.model, self.identity = model.eval(), identity
        self.spec = requirements(model.contract, blind=model.cell.blind)
        if model.cell.head is not None:
            self.spec = replace(self.spec, execute=model.cell.head.pace(model.cell.horizon))
        self._queries: dict[str, int] = {}
        self._memories: dict[str, Memory] = {}
        self._extras: dict[str, np.ndarray] = {}

    def reset(self, episode_ids: Sequence[str]) -> None:
        self._queries.update(dict.fromkeys(episode_ids, 0))
        self._memories.update({name: {} for name in episode_ids})

    def end(self, episode_ids: Sequence[str]) -> None:
        for name in episode_ids:
            self._queries.pop(name, None)
            self._memories.pop(name, None)

    def extras(self) -> dict[str, np.ndarray]:
        return self._extras

    def prepare(self) -> None:
        """Compile before the first step's deadline runs."""
        contract, names = self.model.contract, ["first", "second"]
        seen: dict[str, Any] = {STATE: np.zeros(contract.state_dim, np.float32)}
        seen |= {IMAGES + c: np.zeros((*size, 3), np.uint8) for c, size in contract.cameras.items()}
        for count in (1, 2) if self.model.cell.compile else ():
            self.reset(ids := names[:count])
            each = seen | {TASK: "go on" * count}
            self.act([each] * count, action_spec=contract.action, episode_ids=ids)
            self.end(ids)

    @torch.inference_mode()
    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        """Chunks (B, H, A), clipped to the bounds. The extra `clipped` counts such values."""
        if len(episode_ids) != len(observations) or not self._queries.keys() >= set(episode_ids):
            raise ContractError("act needs one episode id for each observation, after its reset.")
        device = self.model.hardware.device
        keys = [(episode_seed(name), self._queries[name]) for name in episode_ids]
        inputs = self._inputs(observations, action_spec)
        inputs.memories = [self._memories[name] for name in episode_ids]
        self._advise(inputs, observations, keys)
        prediction = self.model.predict(inputs, Noise(keys, device))
        for name in episode_ids:
            self._queries[name] += 1
        chunks = self.model.actions.invert(prediction.chunks).cpu().numpy()
        if np.dtype(action_spec.dtype).kind != "f":
            chunks = chunks.round()
        # An infinity is a fault and not an action, so it is left for the evaluator to refuse.
        bounded = np.where(
            np.isinf(chunks), chunks, chunks.clip(action_spec.minimum, action_spec.maximum)
        )
        streams = {f"stream.{name}": value.float() for name, value in prediction.streams.items()}
        self._extras = {k: v.cpu().numpy() for k, v in (prediction.extras | streams).items()}
        self._extras["clipped"] = (bounded != chunks).sum((1, 2))
        if device.type == "cuda":
            self._extras["peak_memory"] = np.full(
                len(keys), torch.cuda.max_memory_allocated(device)
            )
        return bounded

    def _advise(
        self, inputs: Inputs, observations: Sequence[Observation], keys: Sequence[Sequence[int]]
    ) -> None:
        if (model := self.model).advisor is None:
            return
        with model.hardware.autocast():
            features = encode_cameras(model.eyes, inputs.images) if model.eyes else None
        dim, like = model.contract.action.dim, inputs.state
        played = (np.reshape(o.get(EXECUTED_ACTIONS, ()), (-1, dim)) for o in observations)
        executed = [model.actions(like.new_tensor(actions)) for actions in played]
        seen = Seen(observations, features, model.states(like), executed, keys, model.actions)
        inputs.notes = model.advisor.advise(seen, inputs.memories)

    def _inputs(self, observations: Sequence[Observation], action_spec: ActionSpec) -> Inputs:
        cameras = self.spec.cameras or ()
        sizes = {name: np.shape(observations[0].get(IMAGES + name, ()))[:2] for name in cameras}
        offered = Contract(sizes, self.model.contract.state_dim, action_spec)
        check_policy(self.spec, offered)
        for observation in observations:
            check_observation(observation, offered)

        def stack(key: str) -> torch.Tensor:
            values = np.stack([observation[key] for observation in observations])
            return torch.from_numpy(values).to(self.model.hardware.device)

        instructions = [observation[TASK] for observation in observations]
        return Inputs(instructions, stack(STATE), [stack(IMAGES + name) for name in cameras])


def load_policy(
    folder: Path | str,
    *,
    device: str | None = None,
    precision: str | None = None,
    **inference: Any,
) -> CellPolicy:
    """Load a checkpoint. It runs in bf16 only if it was trained so and the hardware has it."""
    about = read_about(folder := locate(folder))
    hardware = Hardware.find(precision or about["precision"].replace("bf16", "auto"), device)
    model = deploy(load_model(folder, **inference), hardware)
    return CellPolicy(model, f"{identify(about, model.cell)}/{hardware}")


def identify(about: Mapping[str, Any], cell: CellConfig) -> str:
    content = [about["weights"], about["sources"], about["contract"], cell.dump()]
    return f"{'smoke:' * about.get('smoke', False)}{cell.name}@{fingerprint(content)}"


def load_for_evaluator(reference: str, config: object) -> CellPolicy:
    return load_policy(reference.removeprefix("cell:"))
