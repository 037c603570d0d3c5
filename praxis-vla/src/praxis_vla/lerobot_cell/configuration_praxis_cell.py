"""The settings that LeRobot's commands take as `--policy.…`."""

from dataclasses import dataclass, field

from lerobot.configs.policies import PreTrainedConfig

from praxis_contracts import PraxisError


@PreTrainedConfig.register_subclass("praxis_cell")
@dataclass
class PraxisCellConfig(PreTrainedConfig):
    chunk_size: int = 1
    n_action_steps: int = 1
    push_to_hub: bool = False
    normalization_mapping: dict[str, str] = field(default_factory=dict)

    observation_delta_indices = action_delta_indices = reward_delta_indices = None

    def validate_features(self) -> None:
        if not 1 <= self.n_action_steps <= self.chunk_size:
            raise PraxisError(f"n_action_steps must be from 1 to {self.chunk_size}.")

    def get_optimizer_preset(self) -> None:
        raise PraxisError("LeRobot runs a cell, and does not train it. Use `praxis-vla train`.")

    def get_scheduler_preset(self) -> None:
        pass
