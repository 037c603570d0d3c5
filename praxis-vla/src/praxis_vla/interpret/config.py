"""The `interpret` section of a study, and the options of the command."""

from typing import Any

from pydantic import Field

from praxis_vla.settings import Settings


class InterpretConfig(Settings):
    features: int = Field(1024, ge=2, le=2**18)
    active: int = Field(16, ge=1, le=1024)
    """The k of TopK."""
    epochs: int = Field(40, ge=1)
    horizon: int = Field(4, ge=1, le=256)
    """The queries ahead that FCS and HS look."""
    seeds: int = Field(2, ge=2, le=16)
    """The first autoencoder is analysed, and the others say whether its features recur."""
    labels: str | None = None
    """A CSV file of features that you have labelled."""

    def model_post_init(self, context: Any) -> None:
        if self.active > self.features:
            raise ValueError(f"`active` cannot exceed `features`, which is {self.features}.")
