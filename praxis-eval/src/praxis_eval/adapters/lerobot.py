"""`lerobot:PATH`: a LeRobot checkpoint, from a folder or the Hub."""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from praxis_contracts import (
    IMAGES,
    STATE,
    TASK,
    ActionSpec,
    Observation,
    PolicySpec,
    PraxisError,
    episode_seed,
)
from praxis_contracts.errors import describe
from praxis_contracts.fingerprints import files_fingerprint

_FUTURE_GRID = 8


class LeRobotPolicy:
    """It is asked for one chunk at a time, with no history. Its weights load at the first query."""

    def __init__(self, reference: str) -> None:
        name = reference.removeprefix("lerobot:")
        try:
            self._folder = Path(name).expanduser()
            if not self._folder.is_dir():
                from huggingface_hub import snapshot_download

                self._folder = Path(snapshot_download(name))
            config = json.loads((self._folder / "config.json").read_bytes())
            inputs, action = config["input_features"], config["output_features"]["action"]
        except Exception as error:
            raise PraxisError(
                f"{name!r} is no LeRobot checkpoint, here or on the Hub ({describe(error):.200}). "
                "Name the folder with its config.json, usually `pretrained_model`."
            ) from error
        if config.get("n_obs_steps", 1) > 1:
            raise PraxisError(
                f"{name} looks at {config['n_obs_steps']} observations at once, and this adapter "
                "shows it one. Wrap it in a policy of your own that keeps the history."
            )
        self._keys = {
            key.removeprefix("observation.").removeprefix("images."): key
            for key, feature in inputs.items()
            if feature["type"] == "VISUAL" and "empty_camera" not in key
        }
        state = inputs[STATE]["shape"][0] if STATE in inputs else None
        self.spec = PolicySpec(tuple(self._keys), state, action["shape"][0])
        files = [
            path for path in self._folder.glob("*") if path.suffix in (".json", ".safetensors")
        ]
        self.identity = f"lerobot:{config['type']}@{files_fingerprint(self._folder, files)}"
        self._extras: dict[str, np.ndarray] = {}

    @functools.cached_property
    def _parts(self) -> tuple[Any, Any, Any]:
        import torch
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import get_policy_class, make_pre_post_processors

        config = PreTrainedConfig.from_pretrained(self._folder)
        config.device = "cuda" if torch.cuda.is_available() else "cpu"
        if hasattr(config, "save_predicted_video"):
            config.save_predicted_video = True
        kind = get_policy_class(config.type)
        policy = kind.from_pretrained(self._folder, config=config, strict=True).eval()
        overrides = {"device_processor": {"device": config.device}}
        folder = str(self._folder)
        return policy, *make_pre_post_processors(config, folder, preprocessor_overrides=overrides)

    def reset(self, episode_ids: Sequence[str]) -> None:
        pass

    def extras(self) -> dict[str, np.ndarray]:
        return self._extras

    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        """One by one, because its noise comes from a global generator."""
        chunks, futures = zip(*map(self._chunk, observations, episode_ids), strict=True)
        self._extras = {} if futures[0] is None else {"future": np.stack(futures)}
        return np.stack(chunks)

    def _chunk(self, observation: Observation, episode_id: str) -> tuple[np.ndarray, Any]:
        import torch

        policy, before, after = self._parts
        batch = {TASK: [observation[TASK]], STATE: torch.tensor(observation[STATE])[None]}
        for camera, key in self._keys.items():
            batch[key] = torch.tensor(observation[IMAGES + camera]).permute(2, 0, 1)[None] / 255
        with torch.inference_mode(), torch.random.fork_rng():
            torch.manual_seed(
                (episode_seed(episode_id) + 7919 * observation.get("step", 0)) % 2**32
            )
            for part in self._parts:
                part.reset()
            output = after(policy.predict_action_chunk(before(batch)))
        chunk = (output["action"] if isinstance(output, Mapping) else output)[0].float().cpu()
        if (latents := getattr(policy, "last_predicted_latents", None)) is None:
            return chunk[: policy.config.n_action_steps].numpy(), None
        # A world model's clip is (1, channels, frames, height, width). This is its last frame.
        pooled = torch.nn.functional.adaptive_avg_pool2d(latents[0, :, -1].float(), _FUTURE_GRID)
        return chunk.numpy(), pooled.flatten(1).T.numpy()


def load(reference: str, config: object) -> LeRobotPolicy:
    return LeRobotPolicy(reference)
