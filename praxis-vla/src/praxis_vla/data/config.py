"""The `data` section of a study."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt

from praxis_vla.normalization import Method
from praxis_vla.settings import Acts, OneOrMore, Settings


class BenchmarkConfig(Settings):
    benchmark: str
    tasks: Annotated[tuple[str, ...], OneOrMore] = ()
    """Tasks or groups. By default the benchmark's usual set."""
    protocol: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    seed: int = Field(0, ge=0, lt=2**63)
    max_steps: int | None = Field(None, ge=1, le=100_000)
    workers: Annotated[int | None, Acts.ON_NO_RESULT] = Field(None, ge=1, le=1024)
    timeout: Annotated[float, Acts.ON_NO_RESULT] = Field(60.0, gt=0, le=86_400)


class CollectConfig(BenchmarkConfig):
    episodes: int = Field(20, ge=1, le=100_000)
    """Successful demonstrations for each task."""
    video: bool = False
    """Store compressed video in place of lossless images."""

    def smoke(self) -> Self:
        return self.replace(tasks=self.tasks[:1], episodes=1)


class Source(Settings):
    path: str
    """A folder or a Hub id."""
    revision: str | None = None
    episodes: Annotated[tuple[NonNegativeInt, ...], OneOrMore] = ()
    """Only these, by their index. By default all."""
    tasks: Annotated[tuple[str, ...], OneOrMore] = ()
    """Only episodes with these instructions."""
    cameras: dict[str, str] | None = None
    """From the dataset's names to the benchmark's. Only those listed are used."""
    weight: float | None = Field(None, gt=0)
    """Its share of the batches. Without weights, all frames are equally likely."""
    convention: str | None = None
    rate_hz: float | None = Field(None, gt=0)
    action_key: str | None = None
    state_key: str | None = None
    video_only: bool = False
    """Read neither actions nor states, as for learning latent actions."""


_AsSource = BeforeValidator(lambda value: {"path": value} if isinstance(value, str) else value)
Sources = Annotated[tuple[Annotated[Source, _AsSource], ...], OneOrMore]


class DataConfig(Settings):
    collect: CollectConfig | None = None
    dataset: Sources = ()
    stride: int = Field(1, ge=1, le=100_000)
    """A chunk starts at every so many frames, and only those frames' images are read."""
    validation: float = Field(0.05, ge=0, le=0.5)
    """The share of episodes that is held out."""
    normalization: Method = "quantile"
    tail: Literal["repeat", "drop"] = "repeat"
    """Near an episode's end: repeat its last action, or drop incomplete chunks."""
    clip: bool = False
    """Accept recorded actions beyond the benchmark's bounds. A cell's own are always clipped."""

    def model_post_init(self, context: Any) -> None:
        if (self.collect is None) == (not self.dataset):
            raise ValueError("give either `collect` or `dataset`.")
        if len({source.weight is None for source in self.dataset}) > 1:
            raise ValueError("give a weight to every dataset, or to none.")

    def smoke(self) -> Self:
        return self.replace(collect=self.collect and self.collect.smoke())
