"""The `train` section of a study."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field

from praxis_contracts import PraxisError
from praxis_vla.settings import Acts, OneOrMore, Settings


class TrainConfig(Settings):
    steps: int = Field(10_000, ge=1, le=10**8)
    batch_size: int = Field(32, ge=1, le=65536)
    """Samples in one update, over all devices and accumulation steps."""
    accumulation: int = Field(1, ge=1)
    """Split each device's share of a batch into so many passes, to save memory."""
    learning_rate: float = Field(1e-4, gt=0)
    backbone_learning_rate: float | None = Field(None, gt=0)
    """By default `learning_rate`."""
    warmup: float = Field(0.05, ge=0, lt=1)
    """As a share of the steps. A cosine decay follows."""
    weight_decay: float = Field(0.0, ge=0)
    max_grad_norm: float = Field(1.0, gt=0)
    augment: bool = False
    """Crop and jitter the images. Frozen features then cannot be cached."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    gradient_checkpointing: Annotated[bool, Acts.ON_NO_RESULT] = False
    save_every: Annotated[int, Acts.ON_NO_RESULT] = Field(500, ge=1)
    """Steps between validations, and between the states from which training resumes."""
    trackers: Annotated[
        tuple[Literal["tensorboard", "wandb", "mlflow", "comet_ml", "clearml", "trackio"], ...],
        OneOrMore,
        Acts.ON_NO_RESULT,
    ] = ()

    def model_post_init(self, context: Any) -> None:
        if self.batch_size % self.accumulation:
            raise ValueError(f"accumulation must divide batch_size, which is {self.batch_size}.")

    def check_processes(self, count: int) -> None:
        if self.batch_size % (parts := count * self.accumulation):
            raise PraxisError(f"batch_size must be a multiple of devices × accumulation, {parts}.")

    def smoke(self) -> Self:
        accumulation = min(self.accumulation, 2)
        return self.replace(steps=2, batch_size=4, accumulation=accumulation, trackers=())
