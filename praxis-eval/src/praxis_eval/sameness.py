"""Whether two plays of one episode came from the same policy."""

import numpy as np

EPISODES_CHECKED = 4
_ROUNDING = 1e-4


def departure(before: np.ndarray, now: np.ndarray) -> int | None:
    """The step at which two series of actions first differ, unless that is by rounding.

    Another batch rounds differently, and a simulator amplifies that: later steps prove nothing.
    """
    for step, (old, new) in enumerate(zip(before, now, strict=False)):
        if not np.array_equal(old, new):
            return None if np.allclose(old, new, rtol=_ROUNDING, atol=_ROUNDING) else step
    return None if len(before) == len(now) else min(len(before), len(now))
