"""A backbone that learns to name the latent action, before it ever sees a real one."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from praxis_contracts import ActionSpec, Contract
from praxis_vla.cell import CellConfig
from praxis_vla.model import Inputs, Model
from praxis_vla.noise import Noise
from praxis_vla.objectives import Targets


def pretraining_cell(cell: CellConfig) -> CellConfig:
    """All of a cell that its pretraining depends on, so that objectives and heads can share it."""
    assert cell.latent_actions is not None
    lane = {"name": "bin", "bins": cell.latent_actions.vocabulary}
    return CellConfig.model_validate(
        {
            "objective": "bar",
            "codec": lane,
            "backbone": cell.backbone,
            "horizon": cell.latent_actions.tokens,
            "blind": cell.blind,
        }
    )


class Pretraining(Model):
    """A token-wise lane of the latent actions' size. Video has no state, so that is blank."""

    acts = False

    def __init__(self, cell: CellConfig, contract: Contract, sources: Mapping[str, str]) -> None:
        super().__init__(pretraining_cell(cell), replace(contract, action=ActionSpec([1])), sources)

    def targets(self, actions: Tensor, progress: float = 1.0) -> Targets:
        return Targets(actions, None, progress)

    def forward(self, inputs: Inputs, targets: Targets, noise: Noise) -> dict[str, Tensor]:
        blank = inputs.state.new_zeros(len(inputs.state), self.contract.state_dim)
        named = replace(targets, tokens=inputs.notes["latent_actions"])
        return super().forward(replace(inputs, state=blank), named, noise)
