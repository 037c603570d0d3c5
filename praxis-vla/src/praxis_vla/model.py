"""A cell's network: its members joined, between raw observations and raw actions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from praxis_contracts import Contract
from praxis_vla.backbones import BACKBONES, Backbone, Prefix
from praxis_vla.cell import CellConfig
from praxis_vla.codecs import CODECS, Codec
from praxis_vla.hardware import Hardware
from praxis_vla.noise import Noise
from praxis_vla.normalization import Normalizer
from praxis_vla.objectives import OBJECTIVES, Objective, Prediction, Targets


@dataclass
class Inputs:
    instructions: Sequence[str]
    state: Tensor  # (B, S), raw
    images: Sequence[Tensor] = ()  # For each of the contract's cameras: uint8 (B, height, width, 3)
    features: Tensor | None = None  # (B, C, T, any), in place of the images


def encode_cameras(backbone: Backbone, images: Sequence[Tensor]) -> Tensor:
    """(B, C, T, any). Cameras of one size pass through the tower together."""
    if len({camera.shape for camera in images}) > 1:
        return torch.stack([backbone.encode_images(camera) for camera in images], dim=1)
    stacked = torch.stack(list(images), dim=1)
    return backbone.encode_images(stacked.flatten(0, 1)).unflatten(0, stacked.shape[:2])


class Model(nn.Module):
    def __init__(
        self, cell: CellConfig, contract: Contract, sources: Mapping[str, str] | None = None
    ) -> None:
        """`contract` is the training data's, and `sources` pin the pretrained weights."""
        super().__init__()
        dim = contract.action.dim
        cell.facts(dim)
        self.cell, self.contract, self.sources = cell, contract, dict(sources or cell.sources())
        self.hardware = Hardware(torch.device("cpu"), "fp32")
        self.backbone: Backbone = BACKBONES.load(cell.backbone.name)(
            cell.backbone, contract.state_dim, self.sources["backbone"]
        )
        properties = cell.codec.properties(cell.horizon, dim) if cell.codec else None
        self.objective: Objective = OBJECTIVES.load(cell.objective.name)(
            cell.objective, self.backbone, properties, cell.horizon, dim
        )
        self.codec: Codec | None = None
        if cell.codec is not None:
            self.codec = CODECS.load(cell.codec.name)(cell.codec, cell.horizon, dim)
            self.codec.requires_grad_(False).eval()
        self.states, self.actions = Normalizer(contract.state_dim), Normalizer(dim)
        self._blank: Tensor | None = None

    def use(self, hardware: Hardware) -> "Model":
        self.hardware, self._blank = hardware, None
        for part in (self.backbone, self.objective):  # Codecs and scaling stay in fp32.
            hardware.place(part)
        return self.to(hardware.device)

    def train(self, mode: bool = True) -> "Model":
        super().train(mode)
        if self.codec is not None:
            self.codec.eval()
        return self

    def stored_state(self) -> dict[str, Tensor]:
        omitted = {f"backbone.{key}" for key in self.backbone.pretrained_keys()}
        return {key: value for key, value in self.state_dict().items() if key not in omitted}

    def features(self, inputs: Inputs) -> Tensor:
        batch, cameras = len(inputs.state), len(self.contract.cameras)
        if self.cell.blind or not cameras:
            if self._blank is None or self.cell.backbone.tune == "full":
                black = inputs.state.new_zeros((1, 8, 8, 3), dtype=torch.uint8)
                self._blank = self.backbone.encode_images(black)
            return self._blank.expand(batch, cameras, -1, -1)
        if inputs.features is not None:
            return inputs.features
        return encode_cameras(self.backbone, inputs.images)

    def prefix(self, inputs: Inputs) -> Prefix:
        state = self.states(inputs.state)
        return self.backbone.embed(self.features(inputs), inputs.instructions, state)

    @torch.no_grad()
    def targets(self, actions: Tensor, progress: float = 1.0) -> Targets:
        """From raw chunks (B, H, D)."""
        chunks = self.actions(actions)
        return Targets(chunks, self.codec.encode(chunks) if self.codec else None, progress)

    def forward(self, inputs: Inputs, targets: Targets, noise: Noise) -> dict[str, Tensor]:
        """Each sample's losses."""
        with self.hardware.autocast():
            return self.objective.losses(self.backbone, self.prefix(inputs), targets, noise)

    @torch.no_grad()
    def predict(self, inputs: Inputs, noise: Noise) -> Prediction:
        """Its chunks are normalized: `actions.invert` makes them raw."""
        with self.hardware.autocast():
            return self.objective.predict(self.backbone, self.prefix(inputs), self.codec, noise)
