"""The settings of one evaluation."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from praxis_contracts.errors import PraxisError, unknown

MAX_EPISODES = 1_000_000
MAX_STEPS = 100_000


class EvalConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    out: Path | None = None
    """The run's folder. By default a new one under `runs/`."""
    tasks: tuple[str, ...] = ()
    """Tasks or groups of tasks. By default the benchmark's usual set."""
    episodes: int | None = Field(None, ge=1, le=MAX_EPISODES)
    """For each task. By default the benchmark's usual number."""
    seed: int = Field(0, ge=0, lt=2**63)
    protocol: str | None = None
    settings: dict[str, Any] = {}
    """Overrides of the protocol's settings."""
    max_steps: int | None = Field(None, ge=1, le=MAX_STEPS)
    execute: int | None = Field(None, ge=1)
    """Steps played from each chunk. By default all."""
    clip: bool = False
    """Clip and count out-of-bounds actions. Otherwise they end the episode as an error."""
    batch_size: int | None = Field(None, ge=1)
    workers: int | None = Field(None, ge=1, le=1024)
    on: str = Field("local", pattern=r"^(local|ray(:.+)?)$")
    """Where the simulators run: `local`, `ray` or `ray:HOST:PORT`."""
    timeout: float = Field(60.0, gt=0, le=86_400)
    """Seconds for one simulator step or one policy call."""
    keys: Path | None = None
    """The CURVE keys for a policy server beyond loopback."""


def parse_settings(model: type[BaseModel], values: dict[str, Any], what: str) -> Any:
    """Validate `values`, with an error in the user's terms."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = first["loc"][0] if first["loc"] else what
        if first["type"] == "extra_forbidden":
            raise PraxisError(unknown(what, name, model.model_fields)) from None
        raise PraxisError(f"{what} {name}: {first['msg']}, not {first['input']!r}.") from None
