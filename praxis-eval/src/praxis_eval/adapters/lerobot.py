"""`lerobot:PATH`: a LeRobot checkpoint, from a folder or the Hub."""

import copy
import functools
import itertools
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from praxis_contracts import (
    IMAGES,
    STATE,
    STEP,
    TASK,
    ActionSpec,
    Observation,
    PolicySpec,
    PraxisError,
    episode_seed,
)
from praxis_contracts.errors import choose, describe, require
from praxis_contracts.fingerprints import files_fingerprint, fingerprint
from praxis_eval.adapters.options import Options

logger = logging.getLogger(__name__)

_FUTURE_GRID = 8


class LeRobotPolicy:
    """Its weights load only when they are needed, so that a mismatch is refused at once."""

    def __init__(self, reference: str) -> None:
        options = Options.of(reference, ["convention"])
        require("lerobot", "praxis-eval", "lerobot")
        try:
            self._folder = Path(options.target).expanduser()
            if not self._folder.is_dir():
                from huggingface_hub import snapshot_download

                self._folder = Path(snapshot_download(options.target))
            config = json.loads((self._folder / "config.json").read_bytes())
            inputs, action = config["input_features"], config["output_features"]["action"]
            steps = json.loads((self._folder / "policy_preprocessor.json").read_bytes())["steps"]
        except Exception as error:
            raise PraxisError(
                f"{options.target!r} is no LeRobot checkpoint, here or on the Hub "
                f"({describe(error):.200}). Name the folder with its config.json, usually "
                "`pretrained_model`."
            ) from error
        known = _cameras(inputs, steps)
        names = {choose("camera", own, known): new for own, new in options.cameras.items()}
        self._cameras = {key: names.get(own, own) for own, key in known.items()}
        if (convention := options.values.get("convention")) is None:
            logger.warning(
                "Note: %s declares no action convention, so it is taken to be the benchmark's. "
                "Check that, and add ?convention=NAME.",
                options.target,
            )
        state = inputs[STATE]["shape"][0] if STATE in inputs else None
        self.spec = PolicySpec(tuple(self._cameras.values()), state, action["shape"][0], convention)
        files = [p for p in self._folder.glob("*") if p.suffix in (".json", ".safetensors")]
        content = [files_fingerprint(self._folder, files), self._cameras]
        self.identity = f"lerobot:{config['type']}@{fingerprint(content)}"
        self._episodes: dict[str, tuple[Any, Any, Any]] = {}
        self._extras: dict[str, np.ndarray] = {}

    @functools.cached_property
    def _parts(self) -> tuple[Any, Any, Any]:
        import torch
        from lerobot.policies.factory import get_policy_class, make_pre_post_processors

        config = read_config(self._folder)
        config.device = "cuda" if torch.cuda.is_available() else "cpu"
        if hasattr(config, "save_predicted_video"):
            config.save_predicted_video = True
        kind = get_policy_class(config.type)
        policy = kind.from_pretrained(self._folder, config=config, strict=True).eval()
        overrides = {"device_processor": {"device": config.device}}
        folder = str(self._folder)
        return policy, *make_pre_post_processors(config, folder, preprocessor_overrides=overrides)

    @functools.cached_property
    def _has_history(self) -> bool:
        policy = self._parts[0]
        if hasattr(policy.config, "save_predicted_video"):  # Its future comes with a whole chunk.
            return False
        try:
            policy.chunk_inference_spec()
        except ValueError:
            return True
        return False

    def prepare(self) -> None:
        try:
            _ = self._has_history
        except Exception as error:
            raise PraxisError(f"LeRobot cannot load {self._folder}: {describe(error)}") from error

    def reset(self, episode_ids: Sequence[str]) -> None:
        policy = self._parts[0]
        for name in episode_ids if self._has_history else ():
            # Each episode has its own queues, around the same weights.
            shared = {id(t): t for t in itertools.chain(policy.parameters(), policy.buffers())}
            self._episodes[name] = copy.deepcopy(self._parts, shared)
            for part in self._episodes[name]:
                part.reset()

    def end(self, episode_ids: Sequence[str]) -> None:
        for name in episode_ids:
            self._episodes.pop(name, None)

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

        batch = {TASK: [observation[TASK]], STATE: torch.tensor(observation[STATE])[None]}
        for key, camera in self._cameras.items():
            batch[key] = torch.tensor(observation[IMAGES + camera]).permute(2, 0, 1)[None] / 255
        self.prepare()  # Loading draws random numbers too.
        with torch.inference_mode(), torch.random.fork_rng():
            torch.manual_seed((episode_seed(episode_id) + 7919 * observation.get(STEP, 0)) % 2**32)
            if self._has_history:
                policy, before, after = self._episodes[episode_id]
                return _actions(after(policy.select_action(before(batch)))), None
            policy, before, after = self._parts
            for part in self._parts:
                part.reset()
            chunk = _actions(after(policy.predict_action_chunk(before(batch))))[0]
        if (latents := getattr(policy, "last_predicted_latents", None)) is None:
            return chunk[: policy.config.n_action_steps], None
        # A world model's clip is (1, channels, frames, height, width). This is its last frame.
        pooled = torch.nn.functional.adaptive_avg_pool2d(latents[0, :, -1].float(), _FUTURE_GRID)
        return chunk, pooled.flatten(1).T.cpu().numpy()


def read_config(folder: Path) -> Any:
    """As LeRobot's `from_pretrained`, but with no argument parser: its own fails on Python 3.14."""
    import draccus
    from lerobot.configs.policies import PreTrainedConfig
    from lerobot.utils.import_utils import register_third_party_plugins

    register_third_party_plugins()
    stored = json.loads((folder / "config.json").read_bytes())
    kind = PreTrainedConfig.get_choice_class(stored.pop("type"))
    # A checkpoint must not give itself leave to run code.
    fixed = {"trust_remote_code": False, "pretrained_path": str(folder)}
    return draccus.decode(kind, stored | fixed | {"pretrained_revision": None})


def _actions(output: Any) -> np.ndarray:
    return (output["action"] if isinstance(output, Mapping) else output).float().cpu().numpy()


def _cameras(inputs: Mapping[str, Any], steps: Sequence[Any]) -> dict[str, str]:
    """From each camera's short name to its key. A fine-tuned checkpoint may rename its data's
    cameras to those of its base, and then it was trained with those alone."""
    keys = [k for k, about in inputs.items() if about["type"] == "VISUAL" and "empty_cam" not in k]
    maps = [step.get("config", {}).get("rename_map") or {} for step in steps]
    renamed = {new: old for each in maps for old, new in each.items() if new in keys}
    return {
        key.removeprefix("observation.").removeprefix("images."): key
        for key in renamed.values() or keys
    }


def load(reference: str, config: object) -> LeRobotPolicy:
    return LeRobotPolicy(reference)
