"""A cell is one point π(objective, codec, backbone). It describes a policy and loads nothing."""

import itertools
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError

from praxis_contracts.errors import PraxisError, require
from praxis_vla.axis import Axis
from praxis_vla.backbones import BACKBONES, BackboneConfig
from praxis_vla.codecs import CODECS, CodecConfig, Properties
from praxis_vla.heads import HEADS, HeadConfig
from praxis_vla.latent_actions import LATENT_ACTIONS, LatentActionsConfig
from praxis_vla.objectives import OBJECTIVES, ObjectiveConfig
from praxis_vla.settings import Acts, ImpossibleCell, Settings, first_problem

AXES: dict[str, Axis] = {
    "objective": OBJECTIVES,
    "codec": CODECS,
    "backbone": BACKBONES,
    "head": HEADS,
    "latent_actions": LATENT_ACTIONS,
}


class CellConfig(Settings):
    objective: Annotated[ObjectiveConfig, BeforeValidator(OBJECTIVES.parse)]
    codec: Annotated[CodecConfig | None, BeforeValidator(CODECS.parse)] = None
    backbone: Annotated[BackboneConfig, BeforeValidator(BACKBONES.parse)] = Field(
        default_factory=lambda: BACKBONES.parse("smolvlm")
    )
    head: Annotated[HeadConfig | None, BeforeValidator(HEADS.parse)] = None
    latent_actions: Annotated[LatentActionsConfig | None, BeforeValidator(LATENT_ACTIONS.parse)] = (
        None
    )
    horizon: int = Field(32, ge=1, le=1024)
    """Steps in a chunk."""
    blind: bool = False
    """Blank the images: the control that shows whether vision matters."""
    quantize: Annotated[Literal["none", "int8"], Acts.AT_INFERENCE] = "none"
    """Round the weights of the language layers and of the objective, in rollouts."""
    compile: Annotated[bool, Acts.AT_INFERENCE] = False
    """In rollouts: an expert with torch.compile, and on a GPU each query as a CUDA graph."""

    def model_post_init(self, context: Any) -> None:
        if self.supervised_by_video and not self.objective.acts_on_tokens:
            vars(self)["codec"] = None  # The latent actions take its place.

    @property
    def name(self) -> str:
        members = "-".join(member.name for axis in AXES if (member := getattr(self, axis)))
        return members + f"-{self.quantize}" * (self.quantize != "none")

    @property
    def supervised_by_video(self) -> bool:
        return self.latent_actions is not None and self.latent_actions.supervises

    def tokens(self, action_dim: int) -> Properties | None:
        """What the objective's token lane learns."""
        if self.latent_actions is not None and self.supervised_by_video:
            return self.latent_actions.properties()
        return self.codec.properties(self.horizon, action_dim) if self.codec else None

    def facts(self, action_dim: int) -> dict[str, Any]:
        """What follows from the members. Raises ImpossibleCell if they cannot work together."""
        self.check_members()
        if self.quantize != "none":
            require("torchao", "praxis-vla", "quantize")
        codec = self.tokens(action_dim)
        if self.compile and self.objective.acts_on_tokens and codec and not codec.total:
            raise ImpossibleCell(
                "this codec's sequences vary in length, so `compile` cannot record their decoding. "
                "Leave it out."
            )
        facts = self.objective.facts(codec, self.backbone) | self.backbone.facts()
        for addition in (self.head, self.latent_actions):
            facts |= addition.facts() if addition else {}
        if codec is not None:
            tokens = (codec.stop_after or codec.tokens) if codec.total else "varies"
            facts |= {"tokens for a chunk": tokens, "action vocabulary": codec.vocabulary}
        return facts

    def check_members(self) -> None:
        name = self.objective.name
        if self.head and not self.objective.steerable:
            raise ImpossibleCell(
                f"the head {self.head.name} steers a flow-matching expert, and {name} has none. "
                "Use the objective fm or ki."
            )
        if self.head and self.blind:
            raise ImpossibleCell("a head has eyes of its own, so the cell would not be blind.")
        if self.latent_actions and self.backbone.tune == "frozen":
            raise ImpossibleCell("latent actions teach the backbone, so it cannot be frozen.")
        if self.supervised_by_video:
            if self.objective.acts_on_tokens or not self.objective.needs_codec:
                raise ImpossibleCell(
                    "latent actions decode to no action, so they can supervise only a token lane "
                    f"that never acts, as KI's. {name} has no such lane: use ki, or `pretrain`."
                )
        elif self.objective.needs_codec and self.codec is None:
            options = ", ".join(CODECS.names())
            raise ImpossibleCell(
                f"{name} learns from tokens, so it needs a codec: one of {options}."
            )
        if not self.objective.needs_codec and self.codec is not None:
            raise ImpossibleCell(
                f"{name} predicts continuous actions and cannot use the codec {self.codec.name}. "
                "Set `codec: none`."
            )

    def sourced(self) -> dict[str, Any]:
        """The settings that load something, each with a `source()`."""
        parts = {
            "backbone": self.backbone,
            "head": self.head,
            "eyes": self.head and self.head.eyes(),
        }
        return {name: part for name, part in parts.items() if part is not None}

    def as_trained(self) -> "CellConfig":
        """With the settings that act only at inference at their defaults."""
        return CellConfig.model_validate(self.dump(Acts.AT_INFERENCE))

    def smoke(self) -> Self:
        members = {axis: getattr(self, axis) for axis in AXES}
        return self.replace(**{axis: m.smoke() for axis, m in members.items() if m is not None})


class Cell(CellConfig):
    """`Cell("bar", "oat", "smolvlm")`. A member is a name, or a dict with `name` and settings."""

    def __init__(
        self, objective: Any, codec: Any = None, backbone: Any = "smolvlm", **settings: Any
    ) -> None:
        members = {"objective": objective, "codec": codec, "backbone": backbone}
        try:
            super().__init__(**members, **settings)
        except ValidationError as error:
            path, problem = first_problem(error)
            raise PraxisError(f"{'.'.join(map(str, path))}: {problem}") from None
        self.check_members()


def all_cells() -> list[Cell]:
    """Every pairing of the installed members that works at their default settings."""
    cells = []
    codecs = [*CODECS.names(), None]
    for members in itertools.product(OBJECTIVES.names(), codecs, BACKBONES.names()):
        try:
            (cell := Cell(*members)).facts(action_dim=1)
        except ImpossibleCell:
            continue
        cells.append(cell)
    return cells
