"""A cell as LeRobot's commands call it: float pictures in, and one action a step out."""

from pathlib import Path
from typing import Any

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.pretrained import PreTrainedPolicy
from torch import Tensor

from praxis_contracts import IMAGES, STATE, TASK, ContractError, Observation, PraxisError
from praxis_contracts.playback import Stepper
from praxis_vla import hub
from praxis_vla.lerobot_cell.configuration_praxis_cell import PraxisCellConfig
from praxis_vla.lerobot_cell.processor_praxis_cell import make_praxis_cell_pre_post_processors
from praxis_vla.policy import CellPolicy, load_policy


class PraxisCellPolicy(PreTrainedPolicy):
    config_class = PraxisCellConfig
    name = "praxis_cell"

    def __init__(self, config: PraxisCellConfig, **unused: Any) -> None:
        super().__init__(config)
        config.validate_features()
        if not config.pretrained_path:
            raise PraxisError("name a cell with --policy.path, after `praxis-vla export`.")
        source = str(config.pretrained_path)
        if not Path(source).is_dir():
            source = f"{hub.SCHEME}{source}@{config.pretrained_revision or ''}"
        self.cell = load_policy(source, device=config.device)
        self.network = self.cell.model
        self._stepper: Stepper | None = None
        self._rounds = 0

    @classmethod
    def from_pretrained(
        cls, pretrained_name_or_path: str | Path, *, config: Any = None, **options: Any
    ) -> "PraxisCellPolicy":
        revision = options.get("revision")
        config = config or PraxisCellConfig.from_pretrained(
            pretrained_name_or_path, revision=revision
        )
        config.pretrained_path, config.pretrained_revision = pretrained_name_or_path, revision
        return cls(config).eval()

    def reset(self) -> None:
        if self._stepper is not None:
            self._stepper.close()
        self._stepper = None

    def _playing(self, batch: dict[str, Any]) -> Stepper:
        if self._stepper is None:
            rows = len(next(value for value in batch.values() if isinstance(value, Tensor)))
            names = [f"lerobot/{self._rounds}/{row}" for row in range(rows)]
            spec = self.network.contract.action
            self._stepper = Stepper(self.cell, spec, names, self.config.n_action_steps)
            self._action_queue, self._rounds = self._stepper.queue, self._rounds + 1
        return self._stepper

    def _observations(self, batch: dict[str, Any]) -> list[Observation]:
        keys = [IMAGES + camera for camera in self.cell.spec.cameras or ()]
        if lacking := [key for key in (*keys, STATE, TASK) if key not in batch]:
            raise ContractError(
                f"the cell needs {lacking[0]!r}, and LeRobot gives {list(batch)}. Use --rename_map."
            )
        columns = {STATE: batch[STATE].float().cpu().numpy()}
        for key in keys:
            pixels = batch[key] * 255 if batch[key].is_floating_point() else batch[key]
            columns[key] = pixels.round().byte().permute(0, 2, 3, 1).cpu().numpy()
        rows = range(len(batch[STATE]))
        tasks = [batch[TASK]] * len(rows) if isinstance(batch[TASK], str) else batch[TASK]
        return [{TASK: tasks[i]} | {key: value[i] for key, value in columns.items()} for i in rows]

    def select_action(self, batch: dict[str, Any], **unused: Any) -> Tensor:
        return torch.tensor(self._playing(batch).step(lambda: self._observations(batch)))

    def predict_action_chunk(self, batch: dict[str, Any], **unused: Any) -> Tensor:
        return torch.tensor(self._playing(batch).chunks(self._observations(batch)))

    def get_optim_params(self) -> None:
        self.config.get_optimizer_preset()

    def forward(self, batch: dict[str, Any]) -> None:
        self.config.get_optimizer_preset()


def write_lerobot_files(cell: CellPolicy, folder: Path) -> None:
    contract, horizon = cell.model.contract, cell.model.cell.horizon
    inputs = {STATE: PolicyFeature(FeatureType.STATE, (contract.state_dim,))}
    for camera in cell.spec.cameras or ():
        inputs[IMAGES + camera] = PolicyFeature(FeatureType.VISUAL, (3, *contract.cameras[camera]))
    settings: dict[str, Any] = {
        "input_features": inputs,
        "output_features": {"action": PolicyFeature(FeatureType.ACTION, contract.action.shape)},
        "device": "cpu",
    }
    config = PraxisCellConfig(
        **settings, chunk_size=horizon, n_action_steps=cell.spec.execute or horizon
    )
    for part in make_praxis_cell_pre_post_processors(config):
        part.save_pretrained(folder)
    config.device = None  # Wherever it is loaded, the best that is there.
    config.save_pretrained(folder)
