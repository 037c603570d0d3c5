"""A cell's network: its members joined, between raw observations and raw actions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from praxis_contracts import Contract
from praxis_vla.backbones import BACKBONES, Backbone, Prefix, States
from praxis_vla.cell import CellConfig
from praxis_vla.codecs import CODECS, Codec
from praxis_vla.dino import Dino
from praxis_vla.hardware import Hardware
from praxis_vla.heads import HEADS, Advisor, Head, Memory, Notes
from praxis_vla.noise import Noise
from praxis_vla.normalization import Normalizer
from praxis_vla.objectives import OBJECTIVES, Objective, Prediction, Steering, Targets
from praxis_vla.pretrained import TINY


@dataclass
class Inputs:
    instructions: Sequence[str]
    state: Tensor  # (B, S), raw
    images: Sequence[Tensor] = ()  # For each of the contract's cameras: uint8 (B, height, width, 3)
    features: Tensor | None = None  # (B, C, T, any), in place of the images
    notes: Notes = field(default_factory=dict)  # From the stages before training, or the advisor
    memories: Sequence[Memory] = ()  # In a rollout, each row's episode's


def encode_cameras(backbone: Backbone | Dino, images: Sequence[Tensor]) -> Tensor:
    """(B, C, T, any). Cameras of one size pass through the tower together."""
    if len({camera.shape for camera in images}) > 1:
        each = [backbone.encode_images(camera) for camera in images]
        with torch.autocast(each[0].device.type, enabled=False):  # It cannot stack halves.
            return torch.stack(each, dim=1)
    stacked = torch.stack(list(images), dim=1)
    return backbone.encode_images(stacked.flatten(0, 1)).unflatten(0, stacked.shape[:2])


class Model(nn.Module):
    acts = True

    def __init__(
        self, cell: CellConfig, contract: Contract, sources: Mapping[str, str] | None = None
    ) -> None:
        """`contract` is the training data's, and `sources` pin the pretrained weights."""
        super().__init__()
        dim = contract.action.dim
        cell.facts(dim)
        self.cell, self.contract = cell, contract
        self.sources = dict(sources or {k: part.source() for k, part in cell.sourced().items()})
        self.hardware = Hardware(torch.device("cpu"), "fp32")
        self.backbone: Backbone = BACKBONES.load(cell.backbone.name)(
            cell.backbone, contract.state_dim, self.sources["backbone"]
        )
        self.objective: Objective = OBJECTIVES.load(cell.objective.name)(
            cell.objective, self.backbone, cell.tokens(dim), cell.horizon, dim
        )
        self.codec: Codec | None = None
        if cell.codec is not None:
            self.codec = CODECS.load(cell.codec.name)(cell.codec, cell.horizon, dim)
            self.codec.requires_grad_(False).eval()
        self.states, self.actions = Normalizer(contract.state_dim), Normalizer(dim)
        self._blank: Tensor | None = None
        self.head: Head | None = None
        self.eyes: Dino | None = None
        self.advisor: Advisor | None = None
        if cell.head is not None:  # Last, so that all else starts as it would without it.
            self._add_head(cell.head)

    def _add_head(self, config: Any) -> None:
        kind = HEADS.load(config.name)
        self.head = kind(config, self.objective.geometry)
        if (advisor := kind.advisor_type(config)) is not None:
            shape: tuple[int, ...] = ()
            if eyes := config.eyes():
                self.eyes = Dino(eyes, self.sources["eyes"])
                shape = len(self.contract.cameras), eyes.grid**2, self.eyes.width
            made = advisor(config, self.contract, self.cell.horizon, shape, self.sources["head"])
            self.advisor = made.requires_grad_(False).eval()

    def use(self, hardware: Hardware) -> "Model":
        self.hardware, self._blank = hardware, None
        # Codecs, advisors and scaling stay in fp32.
        for part in filter(None, (self.backbone, self.objective, self.eyes)):
            hardware.place(part)
        return self.to(hardware.device)

    def train(self, mode: bool = True) -> "Model":
        super().train(mode)
        for frozen in filter(None, (self.codec, self.eyes, self.advisor)):
            frozen.eval()
        return self

    def stored_state(self) -> dict[str, Tensor]:
        omitted = {f"backbone.{key}" for key in self.backbone.pretrained_keys()}
        if self.eyes is not None and self.eyes.config.model != TINY:
            omitted |= set(self.eyes.state_dict(prefix="eyes."))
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

    def _steering(self, inputs: Inputs, lesson: tuple[Tensor, Noise] | None) -> dict[str, Any]:
        def steer(states: States) -> Steering:
            assert self.head is not None
            return self.head.steer(states, inputs.notes, self.advisor, inputs.memories, lesson)

        return {} if self.head is None else {"steer": steer}

    def forward(self, inputs: Inputs, targets: Targets, noise: Noise) -> dict[str, Tensor]:
        """Each sample's losses."""
        if self.cell.supervised_by_video:
            targets = Targets(targets.chunks, inputs.notes["latent_actions"], targets.progress)
        hooks = self._steering(inputs, (targets.chunks, noise))
        with self.hardware.autocast():
            return self.objective.losses(
                self.backbone, self.prefix(inputs), targets, noise, **hooks
            )

    @torch.no_grad()
    def predict(self, inputs: Inputs, noise: Noise) -> Prediction:
        """Its chunks are normalized: `actions.invert` makes them raw."""
        hooks = self._steering(inputs, None)
        with self.hardware.autocast():
            prefix = self.prefix(inputs)
            return self.objective.predict(self.backbone, prefix, self.codec, noise, **hooks)
