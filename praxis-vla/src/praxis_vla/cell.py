"""A cell is one point π(objective, codec, backbone). It describes a policy and loads nothing."""

import itertools
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError

from praxis_contracts import PraxisError
from praxis_vla.axis import Axis
from praxis_vla.backbones import BACKBONES, BackboneConfig
from praxis_vla.codecs import CODECS, CodecConfig
from praxis_vla.objectives import OBJECTIVES, ObjectiveConfig
from praxis_vla.settings import Acts, ImpossibleCell, Settings, first_problem

AXES: dict[str, Axis] = {"objective": OBJECTIVES, "codec": CODECS, "backbone": BACKBONES}


class CellConfig(Settings):
    objective: Annotated[ObjectiveConfig, BeforeValidator(OBJECTIVES.parse)]
    codec: Annotated[CodecConfig | None, BeforeValidator(CODECS.parse)] = None
    backbone: Annotated[BackboneConfig, BeforeValidator(BACKBONES.parse)] = Field(
        default_factory=lambda: BACKBONES.parse("smolvlm")
    )
    horizon: int = Field(32, ge=1, le=1024)
    """Steps in a chunk."""
    blind: bool = False
    """Blank the images: the control that shows whether vision matters."""

    @property
    def name(self) -> str:
        members = (self.objective, self.codec, self.backbone)
        return "-".join(member.name for member in members if member is not None)

    def facts(self, action_dim: int) -> dict[str, Any]:
        """What follows from the members. Raises ImpossibleCell if they cannot work together."""
        self.check_codec()
        codec = self.codec.properties(self.horizon, action_dim) if self.codec else None
        facts = self.objective.facts(codec, self.backbone) | self.backbone.facts()
        if codec is not None:
            tokens = (codec.stop_after or codec.tokens) if codec.total else "varies"
            facts |= {"tokens for a chunk": tokens, "action vocabulary": codec.vocabulary}
        return facts

    def check_codec(self) -> None:
        name = self.objective.name
        if self.objective.needs_codec and self.codec is None:
            options = ", ".join(CODECS.names())
            raise ImpossibleCell(
                f"{name} learns from tokens, so it needs a codec: one of {options}."
            )
        if not self.objective.needs_codec and self.codec is not None:
            raise ImpossibleCell(
                f"{name} predicts continuous actions and cannot use the codec {self.codec.name}. "
                "Set `codec: none`."
            )

    def sources(self) -> dict[str, str]:
        return {"backbone": self.backbone.source()}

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
        self.check_codec()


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
