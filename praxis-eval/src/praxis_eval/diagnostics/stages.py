"""How far a manipulation got, from the positions of hand, target and goal."""

from collections.abc import Mapping

import numpy as np

from praxis_eval.diagnostics.thresholds import Thresholds

STAGES = ("grasp", "lift", "transport", "place")
PHASES = ("approach", "grasp", "lift", "place")


def reached(trace: Mapping[str, np.ndarray], lines: Thresholds) -> dict[str, np.ndarray]:
    """For each stage that the trace can tell, whether it holds at each of the T + 1 moments."""
    if (target := trace.get("objects.target")) is None:
        return {}
    stages, hand = {}, trace.get("objects.hand")
    reaching = hand is not None and np.array_equal(hand, target)  # There is nothing to pick up.
    if not reaching:
        stages["lift"] = target[:, 2] - target[0, 2] > lines.lift
    if hand is not None and not reaching:
        moved = np.linalg.norm(target - target[0], axis=1) > lines.moved
        stages["grasp"] = moved & (np.linalg.norm(hand - target, axis=1) < lines.reach)
    if (goal := trace.get("objects.goal")) is not None:
        distance = np.linalg.norm(target - goal, axis=1)
        stages["transport"] = distance < (1 - lines.transport) * distance[0]
        # A button starts within a few centimetres of its goal, so nearness alone says nothing.
        stages["place"] = stages["transport"] & (distance < lines.place)
    return stages


def phases(trace: Mapping[str, np.ndarray], lines: Thresholds) -> np.ndarray | None:
    """The index in PHASES of each moment. A phase lasts until a later one begins."""
    if "grasp" not in (stages := reached(trace, lines)):
        return None
    carried = stages["lift"] | stages.get("transport", False)
    now = np.select([stages.get("place", False), carried, stages["grasp"]], [3, 2, 1], 0)
    return np.maximum.accumulate(now)
