"""Where behavior metrics draw their lines. The paper gives none, so each driver chooses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """Distances are in metres."""

    low_motion: float = 0.01
    """A failure with a smaller mean change of action barely moved."""
    window: int = 5
    reversal: float = 0.002
    """The target falls back from its goal by more than this in one step."""
    reach: float = 0.08
    """The hand is this near the target while it moves it."""
    moved: float = 0.01
    lift: float = 0.03
    transport: float = 0.5
    """The share of the way to the goal that is covered."""
    place: float = 0.05
