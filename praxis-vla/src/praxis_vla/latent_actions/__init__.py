"""MVP-LAM: action tokens that are learned from video alone. They supervise, and never act."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from praxis_contracts import Contract, PraxisError
from praxis_contracts.errors import choose
from praxis_vla.axis import Axis
from praxis_vla.codecs import Properties
from praxis_vla.data.config import Sources
from praxis_vla.dino import DinoConfig
from praxis_vla.layers import SmallModelConfig
from praxis_vla.settings import OneOrMore

LATENT_ACTIONS = Axis("latent_action", optional=True)


class LatentActionsConfig(SmallModelConfig):
    cross: bool = True
    """Also predict each view's future from another view's tokens."""
    views: Annotated[tuple[str, ...], OneOrMore] = ()
    """The cameras to learn from; by default all. The first is the one that is labelled."""
    videos: Sources = ()
    """Datasets to learn from, which need no actions. By default the study's data."""
    gap: int | None = Field(None, ge=1, le=1024)
    """Steps between the two frames. By default the horizon."""
    dino: DinoConfig = DinoConfig(grid=16)
    layers: int = Field(4, ge=1, le=64)
    tokens: int = Field(4, ge=1, le=64)
    vocabulary: int = Field(16, ge=2, le=4096)
    code_width: int = Field(128, ge=2, le=1024)
    supervises: ClassVar[bool]

    def properties(self) -> Properties:
        return Properties(self.tokens, self.vocabulary)

    def model_settings(self) -> dict[str, Any]:
        own = set(LatentActionsConfig.model_fields) - {"name", "videos"}
        return {name: value for name, value in self.dump().items() if name in own}

    def facts(self) -> dict[str, Any]:
        then = "its tokens, in place of a codec's" if self.supervises else "backbone pretraining"
        return {"stages for latent actions": f"DINOv2 features; a latent action model; {then}"}

    def cameras(self, videos: Contract) -> list[int]:
        """The views' places among the cameras. Raises PraxisError if they are too few."""
        names = list(videos.cameras)
        views = dict.fromkeys(choose("camera", view, names) for view in self.views or names)
        if len(views) < 1 + self.cross:
            raise PraxisError(
                f"MVP-LAM's cross-view loss needs two views, and the data has {list(views)}. "
                "Set `cross: false`, or record more (MetaWorld: `settings: {cameras: [corner2, "
                "corner3]}`)."
            )
        return [names.index(view) for view in views]

    def smoke(self) -> Self:
        return super().smoke().replace(dino=self.dino.smoke())


class SuperviseConfig(LatentActionsConfig):
    supervises: ClassVar = True


class PretrainConfig(LatentActionsConfig):
    pretrain_steps: int | None = Field(None, ge=1)
    """By default `train.steps`."""
    supervises: ClassVar = False

    def smoke(self) -> Self:
        return super().smoke().replace(pretrain_steps=None)
